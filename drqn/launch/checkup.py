"""`drqn check-env`: what drqn makes of an environment, and what is wrong with it."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from ..actors.environments.actions import env_actions, find_mask, legal_actions
from ..actors.environments.observations import ObservationReader
from ..actors.exploration import random_actions
from ..actors.survey import Survey, survey
from ..common.errors import DrqnError, blaming
from ..common.networks.network import Network
from ..common.records import Array
from ..replay_server.index import CHUNK_OVERHEAD
from .resolve import Request

STEPS, SECONDS = 20_000, 2
REPLAYED_STEPS = 100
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
    settings, probe, spaces = request.settings, request.probe, request.probe.spaces
    found = survey(request.task, settings, STEPS, SECONDS)
    weights = sum(weight.numel() for weight in Network(spaces, settings).parameters())
    seen = (
        f"{'an image' if spaces.is_image else 'a vector'} of {'×'.join(map(str, spaces.obs_shape))}"
    )
    declared, problems = ("the screen", "the game's own"), []
    if not request.task.is_atari:
        with blaming(f"Checking {settings.env}"), closing(request.task.make(settings)) as env:
            declared = " ".join(str(env.observation_space).split())[:200], str(env.action_space)
            problems = list(_problems(request, min(REPLAYED_STEPS, len(found.rewards) // 4 + 1)))
    facts = {
        "observations": f"{declared[0]}, read as {seen}",
        "actions": f"{declared[1]}: {spaces.num_actions:,} to choose from"
        + (", masked" if settings.action_masks else ""),
        **_episodes(found),
        "rewards": f"from {min(found.rewards):g} to {max(found.rewards):g}, in "
        f"{np.count_nonzero(found.rewards):,} of {len(found.rewards):,} random steps",
        "speed": f"{len(found.rewards) / found.seconds:,.0f} steps/s, one copy with no network",
        "replay": f"{probe.step_bytes + CHUNK_OVERHEAD * probe.step_chunks:,.0f} bytes a step",
        "network": f"{settings.encoder} encoder, {settings.core} core, "
        f"{settings.hidden_size} units, {weights:,} weights",
    }
    if not found.varies:
        problems.append("The observation never changed.")
    return Checkup(facts, problems, list(_doubts(found, settings.trace_length)))


def _episodes(found: Survey) -> dict[str, str]:
    if not (lengths := found.lengths):
        return {"episodes": f"none ended in {len(found.rewards):,} random steps"}
    ends = sum(found.terminated)
    return {
        "episodes": f"{min(lengths):,} to {max(lengths):,} steps, median {median(lengths):,.0f}; "
        f"random play scores {fmean(found.returns):.3g}",
        "endings": f"{ends:,} terminated, {len(lengths) - ends:,} cut by a time limit",
    }


def _doubts(found: Survey, trace_length: int) -> Iterator[str]:
    if not any(found.rewards):
        yield "Random play met no reward, so learning may never begin; see --shaping."
    if not found.lengths:
        yield "While no episode ends, training shows no score; evaluation cuts at --eval-max-steps."
    elif median(found.lengths) > 4 * trace_length:
        yield f"To learn to remember for over {trace_length} steps, raise --trace-length."
    if len(found.rewards) < SLOW * found.seconds:
        yield "It is slow, so more actors will help; see --num-actors."


def _problems(request: Request, steps: int) -> Iterator[str]:
    try:
        one, other = (np.array(list(_replay(request, steps))) for _ in range(2))
    except DrqnError as error:
        yield str(error)
        return
    if not np.array_equal(one, other):
        yield (
            "The same seed and actions gave other observations, so runs cannot be repeated; "
            "call super().reset(seed=seed), and draw from self.np_random."
        )


def _replay(request: Request, steps: int) -> Iterator[Array]:
    """Observations of seeded play, as the environment gives them, checked against its space."""
    spaces, rng = request.probe.spaces, np.random.default_rng(0)
    read = ObservationReader(spaces)
    with closing(request.task.make(request.settings)) as env:
        obs, info = env.reset(seed=0)
        for _ in range(steps):
            if not env.observation_space.contains(obs):
                kind = getattr(obs, "dtype", type(obs).__name__)
                shown = " ".join(str(obs).split())[:120]
                raise DrqnError(f"The observation {shown} ({kind}) is outside its space.")
            yield read(obs)
            legal = legal_actions(spaces, find_mask(env, obs, info))[None]
            action = env_actions(spaces, random_actions(1, spaces.num_actions, rng, legal))[0]
            obs, _, terminated, truncated, info = env.step(action if action.ndim else action.item())
            if terminated or truncated:
                obs, info = env.reset()
