"""The QMDP core, given a POMDP's true model, against plain Bayes and plain value iteration."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rig import small

from drqn.common.networks.cores.qmdp import Qmdp
from drqn.common.types import NO_ACTION, Spaces

# The tiger is behind the left or the right door. Actions: listen, open left, open right.
TIGER = {
    "first_belief": [0.5, 0.5],
    "transition": [np.eye(2), np.full((2, 2), 0.5), np.full((2, 2), 0.5)],
    "emission": [[0.85, 0.15], [0.15, 0.85]],
    "reward": [[-1, -100, 10], [-1, 10, -100]],
}


def core_of(model, first_values=0.0, **changes):
    model = {name: torch.tensor(np.array(table)).float() for name, table in model.items()}
    (states, actions), observations = model["reward"].shape, model["emission"].shape[1]
    sizes = {"latent_states": states, "latent_observations": observations}
    settings = small(core="qmdp", hidden_size=observations, **sizes, **changes)
    core = Qmdp(Spaces((observations,), actions), settings)
    core.load_state_dict(
        {name: table if name == "reward" else table.log() for name, table in model.items()}
        | {
            "planner_transition": model["transition"].log(),
            "first_values": torch.zeros(states) + torch.tensor(first_values),
            "classifier.weight": 100 * torch.eye(observations),
            "classifier.bias": torch.zeros(observations),
        }
    )
    return core


def planned(core):
    return core.plan(core.emission.softmax(-1))


@torch.no_grad()
def run(core, observations, actions):
    """The values at each step, and the last belief."""
    inputs = torch.eye(core.classifier.in_features)[observations][:, None]
    prev_action = torch.tensor([NO_ACTION, *actions])[:, None]
    q, belief = core(inputs, prev_action, core.initial_state()[None])
    return q[:, 0].numpy(), belief[0].numpy()


def test_the_tigers_beliefs_and_values_by_hand():
    core = core_of(TIGER, planner_steps=400, planner_discount=0.95)
    # Seeing the tiger is worth 10 a step for ever, which is 200.
    assert planned(core)[0].tolist() == pytest.approx([189, 90, 200], rel=1e-4)
    q, belief = run(core, [0, 0], [0])
    sure = 0.85**2 / (0.85**2 + 0.15**2)
    assert belief == pytest.approx([sure, 1 - sure])
    assert q[0] == pytest.approx([189, 106.5, 183.5], rel=1e-4)  # heard once: listen again
    assert q[1] == pytest.approx([189, 200 - 110 * sure, 90 + 110 * sure], rel=1e-4)  # twice: open
    assert run(core, [0, 0, 1], [0, 2])[1] == pytest.approx([0.15, 0.85])  # a door resets the game


def test_the_informed_bound_by_hand():
    # After a door the state is a coin's toss, and an observation of it leaves listening (−1) better
    # than the likelier door (0.85 × 10 − 0.15 × 100). After listening, the state is still known.
    q = planned(core_of(TIGER, planner="fib", planner_steps=2))
    assert q[0].tolist() == pytest.approx([-1 + 10, -100 - 1, 10 - 1])


def random_model(seed):
    rng = np.random.default_rng(seed)
    return {
        "first_belief": rng.dirichlet(np.ones(4)),
        "transition": rng.dirichlet(np.ones(4), (3, 4)),
        "emission": rng.dirichlet(np.ones(5), 4),
        "reward": rng.normal(size=(4, 3)),
    }


@given(
    st.integers(0, 1000),
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=30),
    st.integers(1, 30),
)
def test_the_core_is_the_exact_bayes_filter_over_value_iteration(seed, history, rounds):
    model, first_values = random_model(seed), [0.0, 1.0, -2.0, 3.0]
    moves, values = model["transition"], first_values
    for _ in range(rounds):
        table = [[model["reward"][s, a] + moves[a, s] @ values for a in range(3)] for s in range(4)]
        values = np.max(table, axis=1)
    belief, expected = model["first_belief"], []
    for observation, action in history:
        seen = belief * model["emission"][:, observation]
        seen /= seen.sum()
        expected.append(seen @ table)
        belief = seen @ moves[action]
    observations, actions = map(list, zip(*history, strict=True))
    q, last = run(core_of(model, first_values, planner_steps=rounds), observations, actions[:-1])
    assert last == pytest.approx(seen, abs=1e-5)
    assert q == pytest.approx(np.array(expected), abs=1e-3)


@given(st.integers(0, 1000))
def test_the_informed_bound_is_below_qmdps_and_equals_it_when_states_are_seen(seed):
    def plan(model, planner):
        return planned(core_of(model, planner=planner, planner_steps=5))

    hidden = random_model(seed)
    seen = hidden | {"emission": np.eye(4)}
    assert (plan(hidden, "fib") <= plan(hidden, "qmdp") + 1e-5).all()
    assert torch.allclose(plan(seen, "fib"), plan(seen, "qmdp"), atol=1e-5)


@pytest.mark.parametrize("learn_model", [True, False])
def test_a_fixed_model_stays_as_it_began(make_rig, learn_model):
    rig = make_rig(core="qmdp", learn_model=learn_model)
    changed = rig.changed_by_learning()
    model = {"first_belief", "transition", "emission", "planner_transition", "reward"}
    assert "core.classifier.weight" in changed
    assert {f"core.{name}" in changed for name in [*model, "first_values"]} == {learn_model}
