"""`drqn check-env`: what drqn makes of an environment, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from ..common.networks.network import first_network
from ..common.notices import figure
from ..common.records import Profile
from .machine import fit
from .memory import replay_step_bytes
from .resolve import Request
from .suiting import problems

SLOW = 200  # steps a second


@dataclass(frozen=True, slots=True)
class Checkup:
    facts: dict[str, str]
    problems: list[str]  # that would spoil a run
    doubts: list[str]

    def __str__(self) -> str:
        lines = [*self.facts.items(), *(("WRONG", problem) for problem in self.problems)]
        lines += [("note", doubt) for doubt in self.doubts]
        lines += [] if self.problems else [("verdict", "ready to train")]
        return "\n".join(f"{name:13} {text}" for name, text in lines)


def check_env(request: Request) -> Checkup:
    """It raises whatever would keep a run from starting."""
    settings, found, spaces = request.settings, request.profile, request.profile.spaces
    network = first_network(found, fit(request).settings)
    weights = sum(weight.numel() for weight in network.parameters())
    seen = (
        f"{'an image' if spaces.is_image else 'a vector'} of {'×'.join(map(str, spaces.obs_shape))}"
    )
    facts = {
        "observations": f"{found.declared[0]}, read as {seen}",
        "actions": f"{found.declared[1]}: {spaces.num_actions:,} to choose from"
        + (", masked" if settings.action_masks else ""),
        **_episodes(found),
        "rewards": f"from {found.rewards.min():g} to {found.rewards.max():g}, in "
        f"{np.count_nonzero(found.rewards):,} of {len(found.rewards):,} random steps",
        "speed": f"{1 / found.step_seconds:,.0f} steps/s, one copy with no network",
        "replay": f"{replay_step_bytes(found, settings):,.0f} bytes a step",
        "network": f"{settings.encoder} encoder, {settings.core} core, "
        f"{settings.hidden_size} units, {weights:,} weights",
    }
    return Checkup(facts, list(problems(found)), list(_doubts(found, settings.trace_length)))


def _episodes(found: Profile) -> dict[str, str]:
    if not (lengths := found.lengths):
        return {"episodes": f"none ended in {len(found.rewards):,} random steps"}
    ends = sum(found.terminated)
    return {
        "episodes": f"{min(lengths):,} to {max(lengths):,} steps, median {median(lengths):,.0f}; "
        f"random play scores {figure(fmean(found.returns))}",
        "endings": f"{ends:,} terminated, {len(lengths) - ends:,} cut by a time limit",
    }


def _doubts(found: Profile, trace_length: int) -> Iterator[str]:
    if not any(found.rewards):
        yield "Random play met no reward, so learning may never begin; see --shaping."
    if not found.lengths:
        yield "While no episode ends, training shows the reward a step in place of a score."
    elif median(found.lengths) > 4 * trace_length:
        yield f"To learn to remember for over {trace_length} steps, raise --trace-length."
    if found.clash:
        yield f"Each copy gets a process of its own, since {found.clash}."
    if found.step_seconds * SLOW > 1:
        yield "It is slow, so more actors will help; see --num-actors."
