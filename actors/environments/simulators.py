"""Batches of environments that reset by themselves, within the step that ends an episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv

from ...common.errors import DrqnError
from ...common.records import Array, Spaces
from .observations import ObservationReader, read_spaces

FRAME_SKIP = 4
ATARI_STEP_LIMIT = 27_000  # half an hour of play


@dataclass(frozen=True, slots=True)
class Outcome:
    obs: Array  # [N, ...]; the next episode's first where one has ended
    reward: Array  # [N]
    terminated: Array  # [N]
    truncated: Array  # [N]
    final_obs: Array  # [ended, ...], in the order of the environments


class Simulator(Protocol):
    spaces: Spaces

    def reset(self, seeds: Array) -> Array: ...

    def step(self, actions: Array) -> Outcome: ...

    def close(self) -> None: ...


class AtariSimulator:
    """One 84×84 grey frame a step, raw rewards, and whole games with all their lives."""

    def __init__(
        self, game: str, count: int, sticky: float, threads: int, max_steps: int | None
    ) -> None:
        # Every option is spelled out: ALE's defaults stack frames, clip rewards and press FIRE.
        self._envs = AtariVectorEnv(
            game,
            count,
            num_threads=threads,
            max_num_frames_per_episode=FRAME_SKIP
            * min(max_steps or ATARI_STEP_LIMIT, ATARI_STEP_LIMIT),
            repeat_action_probability=sticky,
            full_action_space=False,
            autoreset_mode="SameStep",
            img_height=84,
            img_width=84,
            grayscale=True,
            stack_num=1,
            frameskip=FRAME_SKIP,
            maxpool=True,
            noop_max=30,
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=False,
        )
        envs = self._envs
        self.spaces = read_spaces(envs.single_observation_space, envs.single_action_space)

    def reset(self, seeds: Array) -> Array:
        obs: Array = self._envs.reset(seed=seeds)[0]
        return obs[:, 0, :, :, None]

    def step(self, actions: Array) -> Outcome:
        obs, reward, terminated, truncated, info = self._envs.step(actions)
        final_obs = info.get("final_obs", obs)[terminated | truncated]
        return Outcome(
            obs[:, 0, :, :, None], reward, terminated, truncated, final_obs[:, 0, :, :, None]
        )

    def close(self) -> None:
        self._envs.close()


class GymSimulator:
    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]], count: int) -> None:
        self._envs = [make() for _ in range(count)]
        self.spaces = read_spaces(self._envs[0].observation_space, self._envs[0].action_space)
        self._read = ObservationReader(self.spaces)

    def reset(self, seeds: Array) -> Array:
        pairs = zip(self._envs, seeds.tolist(), strict=True)
        return np.array([self._read(env.reset(seed=seed)[0]) for env, seed in pairs])

    def step(self, actions: Array) -> Outcome:
        results = []
        numbered = (actions + self.spaces.first_action).tolist()
        for env, action in zip(self._envs, numbered, strict=True):
            raw, reward, terminated, truncated, _ = env.step(action)
            seen = self._read(raw)
            following = self._read(env.reset()[0]) if terminated or truncated else seen
            results.append((following, float(reward), bool(terminated), bool(truncated), seen))
        obs, rewards, ends, cuts, last = map(np.array, zip(*results, strict=True))
        if not all(np.isfinite(numbers).all() for numbers in (obs, rewards, last)):
            raise DrqnError("The environment gave a reward or observation that is not finite.")
        return Outcome(obs, rewards, ends, cuts, last[ends | cuts])

    def close(self) -> None:
        for env in self._envs:
            env.close()
