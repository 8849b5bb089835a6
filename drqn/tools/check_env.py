"""`drqn check-env`: what drqn makes of an environment, and what is wrong with it."""

from collections.abc import Iterator
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from ..common.log import format_score
from ..common.networks.build import first_network
from ..common.types import Profile
from ..training.compatibility import problems
from ..training.memory import replay_step_bytes
from ..training.resolve import ResolvedConfig
from ..training.resources import allocate

SLOW = 200  # steps a second


class EnvReport(NamedTuple):
    """What `drqn check-env` prints."""

    facts: dict[str, str]
    problems: list[str]  # that would spoil a run
    doubts: list[str]

    def __str__(self) -> str:
        lines = [*self.facts.items(), *(("WRONG", problem) for problem in self.problems)]
        lines += [("note", doubt) for doubt in self.doubts]
        lines += [] if self.problems else [("verdict", "ready to train")]
        return "\n".join(f"{name:13} {text}" for name, text in lines)


def check_env(resolved: ResolvedConfig) -> EnvReport:
    """The report on an environment. It raises whatever would keep a run from starting."""
    settings, profile, spaces = resolved.settings, resolved.profile, resolved.profile.spaces
    network = first_network(profile, allocate(resolved).settings)
    weights = sum(weight.numel() for weight in network.parameters())
    shape = "×".join(map(str, spaces.obs_shape))
    seen = f"{'an image' if spaces.is_image else 'a vector'} of {shape}"
    facts = {
        "observations": f"{profile.declared[0]}, read as {seen}",
        "actions": f"{profile.declared[1]}: {spaces.num_actions:,} to choose from"
        + (", masked" if settings.action_masks else ""),
        **_episodes(profile),
        "rewards": f"from {profile.rewards.min():g} to {profile.rewards.max():g}, in "
        f"{np.count_nonzero(profile.rewards):,} of {len(profile.rewards):,} random steps",
        "speed": f"{1 / profile.step_seconds:,.0f} steps/s, one copy with no network",
        "replay": f"{replay_step_bytes(profile, settings):,.0f} bytes a step",
        "network": f"{settings.encoder} encoder, {settings.core} core, "
        f"{settings.hidden_size} units, {weights:,} weights",
    }
    return EnvReport(facts, list(problems(profile)), list(_doubts(profile, settings.trace_length)))


def _episodes(profile: Profile) -> dict[str, str]:
    if not (lengths := profile.lengths):
        return {"episodes": f"none ended in {len(profile.rewards):,} random steps"}
    ends = sum(profile.terminated)
    return {
        "episodes": f"{min(lengths):,} to {max(lengths):,} steps, median {median(lengths):,.0f}; "
        f"random play scores {format_score(fmean(profile.returns))}",
        "endings": f"{ends:,} terminated, {len(lengths) - ends:,} cut by a time limit",
    }


def _doubts(profile: Profile, trace_length: int) -> Iterator[str]:
    if not any(profile.rewards):
        yield "Random play met no reward, so learning may never begin; see --shaping."
    if not profile.lengths:
        yield "While no episode ends, training shows the reward a step in place of a score."
    elif median(profile.lengths) > 4 * trace_length:
        yield f"To learn to remember for over {trace_length} steps, raise --trace-length."
    if profile.clash:
        yield f"Each copy gets a process of its own, since {profile.clash}."
    if profile.step_seconds * SLOW > 1:
        yield "It is slow, so more actors will help; see --num-actors."
