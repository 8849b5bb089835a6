import numpy as np
import pytest
import torch
from rig import opinionated_network, small
from safetensors.torch import save_file
from torch.nn.functional import conv2d
from torchvision.models import resnet18

import drqn
from drqn.actors.agent import Agent
from drqn.common.networks.accelerated.stepped_lstm import SteppedLstm
from drqn.common.networks.build import initial_network
from drqn.common.networks.encoders.nature import patches
from drqn.common.networks.encoders.pretrained import read_weights
from drqn.common.networks.network import CPU, Network
from drqn.common.networks.precision import computing_in, has_bf16
from drqn.common.types import NO_ACTION, AgentInput, Spaces

NO_SAMPLE = np.zeros((0, 1), np.uint8)


def frames(count, *shape):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, *shape), dtype=torch.uint8, generator=generator)


@pytest.mark.parametrize("shape", [(84, 84, 1), (42, 39, 3)])
def test_a_2x2_convolution_on_patches_is_the_8x8_one_of_stride_4(shape):
    images, channels = frames(2, *shape), shape[-1]
    kernel = torch.randn(5, channels, 8, 8, dtype=torch.float64)
    on_patches = kernel.view(5, channels, 2, 4, 2, 4).permute(0, 3, 5, 1, 2, 4).flatten(1, 3)
    torch.testing.assert_close(
        conv2d(patches(images).double(), on_patches),
        conv2d(images.permute(0, 3, 1, 2).double(), kernel, stride=4),
    )


def test_the_nature_encoder_subtracts_the_median_frame():
    sample = np.full((5, 36, 36, 1), 80, np.uint8)
    sample[0, 3, 3] = 144
    network = initial_network(Spaces((36, 36, 1), 2), small(encoder="nature"), sample)
    features = network.features(torch.from_numpy(sample))
    assert features.abs().sum((1, 2, 3)).tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("channels", "layers", "pool", "mean", "deviation"),
    [
        (1, 2, False, [0.449] * 3, [0.226] * 3),
        (3, 4, True, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ],
)
def test_the_folded_trunk_is_torchvisions_imagenet_resnet(channels, layers, pool, mean, deviation):
    settings = small(encoder="resnet18", resnet_layers=layers, resnet_pool=pool)
    network = initial_network(Spaces((84, 84, channels), 2), settings, NO_SAMPLE)
    plain = resnet18().eval()
    plain.load_state_dict(read_weights(settings.resnet_weights))
    images = frames(2, 84, 84, channels)
    x = ((images / 255 - torch.tensor(mean)) / torch.tensor(deviation)).permute(0, 3, 1, 2)
    expected = torch.nn.Sequential(*list(plain.children())[: 4 + layers + pool])(x)
    torch.testing.assert_close(
        network.features(images), expected.permute(0, 2, 3, 1).flatten(1), atol=1e-3, rtol=1e-3
    )


def test_resnet_weights_come_from_a_local_file():
    weights = {name: torch.zeros_like(value) for name, value in resnet18().state_dict().items()}
    save_file(weights, "zeros.safetensors")
    settings = small(encoder="resnet18", resnet_weights="zeros.safetensors")
    network = initial_network(Spaces((84, 84, 1), 2), settings, NO_SAMPLE)
    assert not network.features(frames(1, 84, 84, 1)).any()


def q_values(network, images):
    """[T, B, ...] -> [T, B, A], with every frame encoded on its own account."""
    shape = images.shape[:2]
    embedding = network.embed(network.features(images.flatten(0, 1))).unflatten(0, shape)
    state = torch.zeros(shape[1], network.core.state_size)
    output, _ = network(embedding, torch.zeros(shape, dtype=int), torch.zeros(shape), state)
    return output.action_values


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_windows_q_values_do_not_depend_on_its_neighbours(fine_tune):
    settings = small(env="toy_envs:Noise-v0", encoder="resnet18", fine_tune=fine_tune)
    network = opinionated_network(settings).train()
    batch = frames(3, 4, 40, 44, 3)
    other = batch.clone()
    other[:, 1:] //= 8
    torch.testing.assert_close(q_values(network, batch)[:, 0], q_values(network, other)[:, 0])


@pytest.mark.parametrize("encoder", ["nature", "resnet18", "mlp"])
def test_an_actor_that_skips_blank_frames_gets_the_same_q_values(encoder):
    network = opinionated_network(small(env="toy_envs:Noise-v0", encoder=encoder))
    agent = Agent(opinionated_network(small(env="toy_envs:Noise-v0", encoder=encoder, seed=1)), 2)
    agent.load(network.state_dict())  # which must renew the blank frame's embedding
    images = frames(4, 2, 40, 44, 3)
    images[1, 0] = images[2] = 0
    inputs = [AgentInput(obs, np.zeros(2, int), np.zeros(2, np.float32)) for obs in images.numpy()]
    fast = torch.tensor(np.array([agent.q_values(row)[0] for row in inputs]))
    torch.testing.assert_close(fast, q_values(network, images), atol=1e-4, rtol=1e-4)


def test_no_action_is_not_action_zero_and_the_reward_is_an_input():
    network = opinionated_network(small())
    obs = np.ones((3, 3), np.float32)
    inputs = AgentInput(obs, np.array([NO_ACTION, 0, 0]), np.array([0, 0, 1], np.float32))
    q, _ = Agent(network, 3).q_values(inputs)
    assert len(np.unique(q.round(5), axis=0)) == 3


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("bf16", 0.02)])
def test_a_wide_lstm_has_the_outputs_and_gradients_of_torchs(precision, tolerance):
    if precision == "bf16" and not has_bf16(CPU):
        pytest.skip("this processor has no bf16")
    torch.manual_seed(0)
    core = SteppedLstm(None, small(hidden_size=24, head="plain", core_size=512))
    distinct, state = torch.randn(7, 24), torch.randn(3, 1024)
    index, sources = torch.randint(7, (5, 3)), [distinct, state, *core.parameters()]
    distinct.requires_grad_(), state.requires_grad_()
    outputs, after = core.rnn(
        distinct[index], tuple(h.contiguous() for h in state[None].chunk(2, -1))
    )
    plain = outputs, torch.cat(after, -1)[0]
    with computing_in(torch.bfloat16 if precision == "bf16" else torch.float32, CPU):
        stepped = core(distinct[index], None, state)
    directions = [torch.randn_like(part) for part in plain]
    ours, theirs = ([*r, *torch.autograd.grad(r, sources, directions)] for r in (stepped, plain))
    for got, expected in zip(ours, theirs, strict=True):
        assert (got - expected).norm() < tolerance * expected.norm()


def test_dueling_q_values_average_to_the_value():
    network = opinionated_network(small())
    with torch.no_grad():
        network.head.output.weight[0], network.head.output.bias[0] = 0, 5
    q = q_values(network, torch.rand(2, 2, 3))
    torch.testing.assert_close(q.mean(-1), torch.full((2, 2), 5.0))
    assert q.std(-1).min() > 0


@pytest.mark.parametrize("length", [1, 3, 16])
def test_a_rolling_window_equals_running_each_window_afresh(length):
    settings = small(core_window=length)
    core = Network(Spaces((3,), 2), settings).core
    inputs = torch.randn(20, 2, 16, generator=torch.Generator().manual_seed(0))
    first, state = core(inputs[:7], None, torch.zeros(2, core.state_size))
    rolled = torch.cat([first, core(inputs[7:], None, state)[0]])
    padded = torch.cat([torch.zeros(length - 1, 2, 16), inputs])
    afresh = torch.stack([core.core.rnn(padded[t : t + length])[0][-1] for t in range(20)])
    assert torch.allclose(rolled, afresh, atol=1e-6)


@pytest.mark.parametrize(
    ("told", "hears"),
    [("action-reward", (True, True)), ("action", (True, False)), ("none", (False, False))],
)
def test_the_core_is_told_only_what_is_asked(told, hears):
    network = opinionated_network(small(core_inputs=told))

    def q(action, reward):
        step = torch.ones(1, 1, 16), torch.tensor([[action]]), torch.tensor([[reward]])
        return network(*step, torch.zeros(1, 32))[0].action_values.tolist()

    assert (q(1, 0.0) != q(0, 0.0), q(0, 1.0) != q(0, 0.0)) == hears


@pytest.mark.parametrize("encoder", ["resnet18", "nature"])
def test_an_image_encoder_learns_to_find_a_spot(encoder):
    brief = {"total_steps": 2000, "learning_starts": 500, "eval_episodes": 200, "serial": True}
    result = drqn.train(env="toy_envs:Spot-v0", encoder=encoder, replay_ratio=4, **brief)
    assert result.eval_return_mean > 0.95  # chance is 0.5
