"""Batches of environments that reset by themselves, within the step that ends an episode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from gymnasium.wrappers import TimeLimit

from ...common.errors import DrqnError
from ...common.records import Array, Spaces
from ...common.settings import Settings
from .actions import env_actions, find_mask, legal_actions
from .observations import ObservationReader, read_spaces

MOST_NO_OPS = 30  # frames
ATARI_FRAME_LIMIT = 108_000  # half an hour of play


@dataclass(frozen=True, slots=True)
class Outcome:
    obs: Array  # [N, ...]; the next episode's first where one has ended
    reward: Array  # [N]
    terminated: Array  # [N]
    truncated: Array  # [N]
    final_obs: Array  # [ended, ...], in the order of the environments
    final_legal: Array | None = None  # [ended, A]


class Simulator(Protocol):
    spaces: Spaces
    legal: Array | None = None  # [N, A], for the latest observations, if actions are masked

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        """Unless it must be `repeatable`, a simulator may choose its own seeds."""

    def step(self, actions: Array) -> Outcome: ...

    def close(self) -> None: ...


class AtariSimulator(Simulator):
    """One frame a step, raw rewards, and whole games with all their lives."""

    def __init__(
        self, game: str, count: int, settings: Settings, threads: int, max_steps: int
    ) -> None:
        rgb = settings.atari_view == "rgb"
        height, width = (210, 160) if rgb else (84, 84)
        # Every option is spelled out: ALE's defaults stack frames, clip rewards and press FIRE.
        self._envs = AtariVectorEnv(
            game,
            count,
            num_threads=threads,
            max_num_frames_per_episode=settings.frame_skip * max_steps,
            repeat_action_probability=settings.sticky or 0.0,
            full_action_space=False,
            autoreset_mode="SameStep",
            img_height=height,
            img_width=width,
            grayscale=not rgb,
            stack_num=1,
            frameskip=settings.frame_skip,
            maxpool=True,
            noop_max=MOST_NO_OPS,
            episodic_life=False,
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=False,
        )
        # Grey keeps its stack of one, which is then read as its channel.
        shape = (height, width, 3) if rgb else (1, height, width)
        screen = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.spaces = read_spaces(screen, self._envs.single_action_space)

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        # To take a seed, ALE loads the game again, which takes a tenth of a second for each.
        return self._images(self._envs.reset(seed=seeds if repeatable else None)[0])

    def step(self, actions: Array) -> Outcome:
        obs, reward, terminated, truncated, info = self._envs.step(actions)
        final_obs = info.get("final_obs", obs)[terminated | truncated]
        return Outcome(self._images(obs), reward, terminated, truncated, self._images(final_obs))

    def _images(self, stacks: Array) -> Array:
        return stacks.reshape(len(stacks), *self.spaces.obs_shape)

    def close(self) -> None:
        self._envs.close()


class GymSimulator(Simulator):
    def __init__(
        self,
        make: Callable[[], gymnasium.Env[Any, Any]],
        count: int,
        max_steps: int | None = None,
        masks: bool = False,
    ) -> None:
        self.envs = [TimeLimit(make(), max_steps) if max_steps else make() for _ in range(count)]
        self.spaces = read_spaces(self.envs[0].observation_space, self.envs[0].action_space)
        self._read, self._masks = ObservationReader(self.spaces), masks
        self.offers_masks = False  # known after a reset

    def reset(self, seeds: Array, repeatable: bool = True) -> Array:
        sights = []
        for env, seed in zip(self.envs, seeds.tolist(), strict=True):
            raw, info = env.reset(seed=seed)
            self.offers_masks = self._masks and find_mask(env, raw, info) is not None
            sights.append(self._see(env, raw, info))
        obs, self.legal = self._join(sights)
        return obs

    def step(self, actions: Array) -> Outcome:
        sights, finals, results = [], [], []
        chosen = env_actions(self.spaces, actions)
        plain = list(chosen) if chosen.ndim > 1 else chosen.tolist()
        for env, action in zip(self.envs, plain, strict=True):
            raw, reward, terminated, truncated, info = env.step(action)
            if terminated or truncated:
                finals.append(self._see(env, raw, info))
                raw, info = env.reset()
            sights.append(self._see(env, raw, info))
            results.append((float(reward), bool(terminated), bool(truncated)))
        rewards, ends, cuts = map(np.array, zip(*results, strict=True))
        obs, self.legal = self._join(sights)
        final_obs, final_legal = self._join(finals) if finals else (obs[:0], None)
        if not all(np.isfinite(numbers).all() for numbers in (obs, rewards, final_obs)):
            raise DrqnError("The environment gave a reward or observation that is not finite.")
        return Outcome(obs, rewards, ends, cuts, final_obs, final_legal)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _see(self, env: gymnasium.Env[Any, Any], raw: Any, info: Any) -> tuple[Array, Any]:
        legal = legal_actions(self.spaces, find_mask(env, raw, info)) if self._masks else None
        return self._read(raw), legal

    def _join(self, sights: list[tuple[Array, Any]]) -> tuple[Array, Array | None]:
        obs, legal = zip(*sights, strict=True)
        return np.array(obs), np.array(legal) if self._masks else None
