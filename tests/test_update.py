import pytest
import torch
from rig import online_tensors, small

from drqn.common.networks.weights import acting_weights
from drqn.learner.average import WeightAverage, policy_weights
from drqn.learner.batch import Rows
from drqn.learner.checkpoint import part
from drqn.learner.optimizers import learning_rate, make_optimizer
from drqn.learner.unroll import frozen_features, unroll
from drqn.learner.update import Update

IMAGES = {"env": "toy_envs:Noise-v0", "flicker": 0.5, "burn_in": 2}
LONG = {"env_kwargs": {"lengths": [30], "rewards": [0, 1, -1]}}


def new_update(rig, tensors=None):
    update = Update(rig.network.spaces, rig.settings, torch.device("cpu"))
    update.restore(tensors or online_tensors(rig.network))
    return update


@pytest.mark.parametrize("algorithm", ["q-learning", "ppo"])
def test_garbage_in_the_padding_changes_no_loss_gradient_or_priority(make_rig, algorithm):
    rig = make_rig(env_kwargs={"lengths": [3]}, algorithm=algorithm, shaping="toy_envs:steps_left")
    rig.play()
    batch = rig.batch()
    trace, size = batch.trace, rig.settings.batch_size

    def padded(tensor, real_rows, garbage):
        extra = torch.full((real_rows + 5, size), garbage, dtype=tensor.dtype)
        extra[:real_rows] = tensor[:real_rows]
        return extra

    dirty = batch._replace(
        trace=Rows(
            torch.cat([trace.frames, torch.full((1, 3), 1e9)]),
            padded(trace.frame_index, 4, len(trace.frames)),
            padded(trace.prev_action, 4, 77),
            padded(trace.prev_reward, 4, 1e9),
        ),
        valid=padded(batch.valid, 3, False),
        terminated=padded(batch.terminated, 3, True),
        extras={name: padded(values, 3, -1e9) for name, values in batch.extras.items()},
    )
    one, other = new_update(rig), new_update(rig)
    torch.testing.assert_close(one(batch), other(dirty))
    for (name, a), b in zip(one.online.named_parameters(), other.online.parameters(), strict=True):
        assert a.grad.any() or name.startswith(
            "head.baseline.0"
        )  # behind a layer that starts at zero
        torch.testing.assert_close(a.grad, b.grad)


@pytest.mark.parametrize("optimizer", ["adam", "muon"])
def test_a_restored_update_continues_exactly(make_rig, optimizer):
    rig = make_rig(encoder="nature", optimizer=optimizer, **IMAGES, **LONG)
    rig.play()
    original = new_update(rig)
    original(rig.batch())
    original.copy_to_target()
    original(rig.batch())
    restored = new_update(rig, original.tensors())
    for batch in (rig.batch(), rig.batch()):
        assert torch.equal(original(batch), restored(batch))
    torch.testing.assert_close(original.tensors(), restored.tensors(), rtol=0, atol=0)


def test_the_target_network_changes_only_when_copied(make_rig):
    rig = make_rig()
    rig.play()
    update = new_update(rig)
    before = part(update.tensors(), "target")
    update(rig.batch())
    torch.testing.assert_close(part(update.tensors(), "target"), before, rtol=0, atol=0)
    update.copy_to_target()
    after = update.tensors()
    torch.testing.assert_close(part(after, "target"), part(after, "online"), rtol=0, atol=0)
    assert not torch.equal(after["target/head.output.weight"], before["head.output.weight"])


@pytest.mark.parametrize("fine_tune", [False, True])
def test_the_resnet_trains_and_is_published_only_when_fine_tuned(make_rig, fine_tune):
    rig = make_rig(encoder="resnet18", fine_tune=fine_tune, **IMAGES, **LONG)
    rig.play()
    update = new_update(rig)
    update(rig.batch())
    pairs = zip(update.online.encoder.parameters(), rig.network.encoder.parameters(), strict=True)
    assert {not torch.equal(a, b) for a, b in pairs} == {fine_tune}
    published = acting_weights(update.online, trained=True)
    assert any(name.startswith("encoder") for name in published) == fine_tune


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (("step", 0.005, 25, 0.8), {0: 0.005, 24: 0.005, 25: 0.004, 50: 0.0032}),
        (("linear", 0.01, 1, 0.2), {0: 0.01, 50: 0.006, 100: 0.002, 101: 0.002}),
        (("cosine", 0.002, 10, 0.5), {0: 0.002, 5: 0.0015, 9: 0.00102447, 10: 0.002, 25: 0.0015}),
    ],
)
def test_the_reports_learning_rates_by_hand(schedule, rates):
    names = ("lr_schedule", "learning_rate", "lr_period", "lr_factor")
    settings = small(**dict(zip(names, schedule, strict=True)))
    for episodes, expected in rates.items():
        assert learning_rate(settings, episodes / 100, episodes) == pytest.approx(
            expected, rel=1e-5
        )


@pytest.mark.parametrize("name", ["adam", "adadelta"])
def test_the_optimisers_have_their_documented_constants(name):
    ours, theirs = (torch.tensor([1.0, -2.0], requires_grad=True) for _ in range(2))
    optimizer = make_optimizer({"w": ours}, small(optimizer=name), torch.tensor(0.1))
    twin = torch.optim.Adam([theirs], 0.1, eps=1e-5)
    if name == "adadelta":
        twin = torch.optim.Adadelta([theirs], 0.1, rho=0.95)
    for _ in range(5):
        optimizer.zero_grad()
        twin.zero_grad()
        (ours**4 + theirs**4).sum().backward()
        optimizer.step()
        twin.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(16, 16), (20, 50), (50, 20)], ids=str)
def test_muon_moves_hidden_matrices_as_torchs_does_and_output_layers_as_adam_does(shape):
    generator, names = torch.manual_seed(0), ["core.weight", "head.output.weight"]
    ours, theirs = ({n: torch.zeros(shape, requires_grad=True) for n in names} for _ in range(2))
    hidden, output = theirs.values()
    optimizers = [
        make_optimizer(ours, small(optimizer="muon"), torch.tensor(0.1)),
        torch.optim.Muon([hidden], 0.1, 0, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([output], 0.1, eps=1e-5),
    ]
    for _ in range(4):
        for name in names:
            ours[name].grad = torch.randn(shape, generator=generator)
            theirs[name].grad = ours[name].grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[names[0]] - hidden).norm() < 0.03 * hidden.norm()  # torch's is in bf16
    torch.testing.assert_close(ours[names[1]], output)


@pytest.mark.parametrize("optimizer", ["adam", "muon", "adadelta"])
def test_the_schedule_reaches_the_optimiser(make_rig, optimizer):
    stops = {"optimizer": optimizer, "lr_schedule": "step", "lr_factor": 0.0}
    assert make_rig(**stops, lr_period=10**6).changed_by_learning()
    assert not make_rig(**stops, lr_period=1).changed_by_learning()


@pytest.mark.parametrize("flows", [True, False])
def test_gradients_reach_the_burn_in_only_when_asked(make_rig, flows):
    rig = make_rig(env_kwargs={"lengths": [60]}, burn_in=4, burn_in_gradient=flows)
    rig.play()
    batch = rig.batch()
    features = frozen_features(rig.network, batch)
    features.burn_in.requires_grad_()
    unroll(rig.network, batch, features, None).action_values.sum().backward()
    assert (features.burn_in.grad is not None and bool(features.burn_in.grad.any())) == flows


def test_the_average_of_the_weights_by_hand():
    weight = torch.tensor([0.0])
    average = WeightAverage({"w": weight}, horizon=4)
    weight += 8
    average.follow(updates=10)  # so early, it reaches back two updates
    assert average.tensors()["average/w"] == 4
    average.follow(updates=1000)
    saved = {"online/w": weight, "online/frozen": weight} | average.tensors()
    assert policy_weights(saved) == {"w": 5, "frozen": 8}
