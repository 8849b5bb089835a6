"""Atari games: ALE's own batch of them, and a single console for what that cannot play."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from ale_py.env import AtariEnv
from ale_py.vector_env import AtariVectorEnv
from PIL import Image

from ...common.config.environment import EnvSettings
from ...common.errors import DrqnError
from ...common.types import Array
from .observations import read_spaces
from .vector import StepResult, VectorEnv

MOST_NO_OPS = 30  # frames
FRAME_LIMIT = 108_000  # half an hour of play
SIDE = 84  # pixels of the grey view
# The arguments of ALE's that are settings here.
SETTINGS = {
    "obs_type": "--atari-view",
    "frameskip": "--frame-skip",
    "repeat_action_probability": "--sticky",
}


class Game(NamedTuple):
    """An Atari game, and the variant of it that is played."""

    game: str
    mode: int | None = None
    difficulty: int | None = None
    full_action_space: bool = False


def read_game(registered: dict[str, Any], given: dict[str, Any]) -> Game:
    """The game that an id's arguments and --env-kwargs describe."""
    for name in sorted(set(given) - {*Game._fields[1:], "obs_type"}):
        mend = f"use {SETTINGS[name]}" if name in SETTINGS else "it takes mode, difficulty, "
        mend += "" if name in SETTINGS else "full_action_space and obs_type"
        raise DrqnError(f"An Atari game does not take {name!r:.40} in --env-kwargs; {mend}.")
    if registered.get("continuous"):
        raise DrqnError("This Atari id has continuous actions, and Q-learning needs Discrete ones.")
    return Game(**{k: v for k, v in (registered | given).items() if k in Game._fields})


class AleVectorEnv(VectorEnv):
    """ALE's own batch, with one frame a step, raw rewards, and whole games with all their lives."""

    def __init__(
        self, game: Game, count: int, settings: EnvSettings, threads: int, max_steps: int
    ) -> None:
        rgb = settings.atari_view == "rgb"
        height, width = (210, 160) if rgb else (SIDE, SIDE)
        # Every option is spelled out: ALE's defaults stack frames, clip rewards and press FIRE.
        self._envs = AtariVectorEnv(
            game.game,
            count,
            num_threads=threads,
            max_num_frames_per_episode=settings.frame_skip * max_steps,
            repeat_action_probability=settings.sticky or 0.0,
            full_action_space=game.full_action_space,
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

    def step(self, actions: Array) -> StepResult:
        obs, reward, terminated, truncated, info = self._envs.step(actions)
        final_obs = info.get("final_obs", obs)[terminated | truncated]
        return StepResult(self._images(obs), reward, terminated, truncated, self._images(final_obs))

    def _images(self, stacks: Array) -> Array:
        return stacks.reshape(len(stacks), *self.spaces.obs_shape)

    def close(self) -> None:
        self._envs.close()


class SingleAtariEnv(gymnasium.Env[Array, int]):
    """One game, in any mode and difficulty and in any of the views."""

    def __init__(self, game: Game, view: str, sticky: float, frame_skip: int) -> None:
        self._console = AtariEnv(
            **game._asdict(), obs_type="ram", frameskip=1, repeat_action_probability=sticky
        )
        self._view, self._frame_skip = view, frame_skip
        self.action_space = self._console.action_space
        shape = self._picture([self._look()]).shape
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._console.reset(seed=seed)
        idle_steps = self.np_random.integers(MOST_NO_OPS // self._frame_skip + 1)
        for _ in range(idle_steps * self._frame_skip):
            self._console.step(0)
        return self._picture([self._look()]), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        total, looks = 0.0, []
        for left in reversed(range(self._frame_skip)):
            _, reward, terminated, truncated, _ = self._console.step(action)
            total += reward
            looks += [self._look()] if left < 2 else []
        return self._picture(looks), total, terminated, truncated, {}

    def render(self) -> Any:
        return self._console.ale.getScreenRGB()

    def _look(self) -> Array:
        ale = self._console.ale
        reads = {"ram": ale.getRAM, "rgb": ale.getScreenRGB, "grey": ale.getScreenGrayscale}
        return np.asarray(reads[self._view]())

    def _picture(self, looks: list[Array]) -> Array:
        screen: Array = looks[-1] if self._view == "ram" else np.maximum(looks[0], looks[-1])
        if self._view != "grey":
            return screen
        return np.asarray(Image.fromarray(screen).resize((SIDE, SIDE), Image.Resampling.BOX))


class MaskedRam(SingleAtariEnv):
    """An Atari game seen through its RAM, of which some bytes are hidden at each step."""

    def __init__(
        self, game: str | Game, masked_bytes: int = 20, sticky: float = 0.25, frame_skip: int = 4
    ) -> None:
        self._masked_bytes = 0
        super().__init__(Game(game) if isinstance(game, str) else game, "ram", sticky, frame_skip)
        self._masked_bytes = masked_bytes

    def _picture(self, looks: list[Array]) -> Array:
        ram = looks[-1]
        ram[self.np_random.permutation(len(ram))[: self._masked_bytes]] = 0
        return ram
