"""The cores that work on all steps at once: their forms agree, and their states stay bounded."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rig import small

from drqn import DrqnError
from drqn.common.config.settings import parse_settings
from drqn.common.networks.cores.base import Packing
from drqn.common.networks.cores.build import make_core
from drqn.common.networks.scan import scan
from drqn.common.types import NO_ACTION, Spaces

CORES = [
    "lru",
    "phases",
    "attention(cache=5, heads=3, size=2)",
    "taken",
    "lru(units=3)+phases+taken,attention(cache=4)",
    "gru,own_parts:Leaky+lstm",
]
WIDTH, ACTIONS = 8, 3


def core_of(name):
    torch.manual_seed(0)
    core = make_core(Spaces((1,), ACTIONS), small(core=name, hidden_size=WIDTH))
    for weight_name, weight in core.named_parameters():
        if weight_name.endswith("lag_bias"):  # which begins at zero
            torch.nn.init.normal_(weight, std=0.05)
    return core


def episodes(steps, count):
    actions = torch.randint(ACTIONS, (steps, count))
    actions[0] = NO_ACTION
    return torch.randn(steps, count, WIDTH, requires_grad=True), actions


def in_pieces(core, inputs, actions, state, length):
    outputs = []
    for piece in zip(inputs.split(length), actions.split(length), strict=True):
        output, state = core(*piece, state)
        outputs.append(output)
    return torch.cat(outputs), state


def later_state(core, count):
    with torch.no_grad():
        return core(*episodes(3, count), core.initial_state().expand(count, -1))[1]


def with_gradients(core, inputs, outputs):
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(1))
    loss = (outputs * weights).sum() + 0 * inputs.sum()
    return [outputs, *torch.autograd.grad(loss, [inputs, *core.parameters()])]


@given(steps=st.integers(1, 40), seed=st.integers(0, 99))
def test_the_scan_is_the_recurrence_in_values_and_gradients(steps, seed):
    torch.manual_seed(seed)
    u, weights = torch.randn(2, steps, 3, 4, dtype=torch.double)
    a, u = (0.7 * torch.randn(4, dtype=torch.double)).requires_grad_(), u.requires_grad_()
    factor, terms = (torch.view_as_complex(x.unflatten(-1, (2, 2))) for x in (a, u))
    goes_on, h = torch.rand(steps, 3, 1) < 0.8, 0
    rows = [h := factor * on * h + term for on, term in zip(goes_on, terms, strict=True)]
    slow = torch.view_as_real(torch.stack(rows)).flatten(-2)
    results = [
        [form, *torch.autograd.grad((form * weights).sum(), [a, u])]
        for form in (scan(a, goes_on, u), slow)
    ]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("name", CORES)
@pytest.mark.parametrize("steps", [2, 5, 23])
def test_stepping_and_the_parallel_form_agree_in_values_and_gradients(name, steps):
    core = core_of(name)
    (inputs, actions), state = episodes(steps, 3), later_state(core, 3)
    stepped, whole = (in_pieces(core, inputs, actions, state, size) for size in (1, steps))
    torch.testing.assert_close(stepped[1], whole[1], atol=1e-5, rtol=1e-4)
    forms = (with_gradients(core, inputs, outputs) for outputs, _ in (stepped, whole))
    torch.testing.assert_close(*forms, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", [*CORES, "lstm"])
@pytest.mark.parametrize("lengths", [[9], [1, 1], [4, 43, 1, 6]], ids=str)
@pytest.mark.parametrize("resumed", [False, True])
def test_packed_windows_are_each_what_they_would_be_alone(name, lengths, resumed):
    core, sizes = core_of(name), torch.tensor(lengths)
    (inputs, actions), states = episodes(sum(lengths), 1), later_state(core, len(lengths))
    window, first = torch.arange(len(lengths)).repeat_interleave(sizes), sizes.cumsum(0) - sizes
    rows = (first + torch.arange(max(lengths))[:, None]).clamp(max=len(window) - 1)
    states, resumes = states * resumed, torch.ones(len(lengths) * resumed, dtype=torch.bool)
    packing = Packing(window, torch.arange(len(window)) - first[window], rows, resumes)
    packed = core.packed(inputs[:, 0], actions[:, 0], states, packing)
    pieces = zip(inputs.split(lengths), actions.split(lengths), states.split(1), strict=True)
    alone = torch.cat([core(*piece)[0] for piece in pieces])[:, 0]
    forms = (with_gradients(core, inputs, outputs) for outputs in (packed, alone))
    torch.testing.assert_close(*forms, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("name", CORES[:4])
@torch.no_grad()
def test_a_state_stays_small_and_fit_for_replay_over_a_hundred_thousand_steps(name):
    core = core_of(name)
    (inputs, actions), first = episodes(100_000, 1), core.initial_state()[None]
    inputs += torch.randn(WIDTH)  # a steady part, which a plain sum would pile up
    (short, state), (long, _) = (in_pieces(core, inputs, actions, first, n) for n in (100, 4096))
    assert (short - long).abs().max() < 5e-3
    assert state.abs().max() < 50
    stored = torch.from_numpy(state.numpy().astype(core.stored_as).astype(np.float32))
    exact, rounded = (core(inputs[:50], actions[1:51], each)[0] for each in (state, stored))
    assert (exact - rounded).abs().max() < 1e-2


def test_attention_reaches_as_far_back_as_its_cache_and_no_further():
    core, (inputs, actions) = core_of("attention(cache=5)"), episodes(20, 1)
    outputs, _ = core(inputs, actions, core.initial_state()[None])
    (gradient,) = torch.autograd.grad(outputs[12].square().sum(), inputs)
    assert gradient.any(-1).flatten().nonzero().flatten().tolist() == list(range(7, 13))


def test_taken_marks_each_action_from_the_step_after_it():
    core, actions = core_of("taken"), torch.tensor([[NO_ACTION], [2], [2], [0]])
    outputs, _ = core(torch.zeros(4, 1, WIDTH), actions, core.initial_state()[None])
    assert outputs[:, 0, WIDTH:].tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 1], [1, 0, 1]]


def test_a_core_has_one_spelling():
    written = " LRU( units = 8, longest=1e+3 ) + Phases() , mine.py:Net(2)"
    spelled = "lru(units=8, longest=1000.0)+phases,mine:Net(2)"
    assert parse_settings({"core": written}) == {"core": spelled}


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("lru+", "--core must be one of"),
        ("lru,qmdp", "--core must be one of"),
        ("taken(2)", "--core must be one of"),
        ("lru(units=print(1))", "--core must be one of"),
        ("+".join(33 * ["lru"]), "--core must be one of"),
        ("lru(size=3)", "lru takes units, shortest, longest"),
        ("gru(3)", "gru takes no arguments"),
        ("lru(shortest=9, longest=3)", "longest must be a number from 9"),
        ("attention(cache=1e9)", "cache must be a whole number from 1 to 4,096"),
    ],
)
def test_a_bad_core_is_named(name, said):
    with pytest.raises(DrqnError, match=said):
        core_of(parse_settings({"core": name})["core"])
