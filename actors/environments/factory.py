"""The way from an environment's name to running copies of it."""

import inspect
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import ale_py
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from ...common.config.settings import Settings
from ...common.config.values import call
from ...common.custom_code import Code, Source, read_code
from ...common.errors import DrqnError, suggestion
from ...common.registry import load_custom
from . import gridworld, t_maze  # noqa: F401 - registers them
from .atari import FRAME_LIMIT, AleVectorEnv, Game, MaskedRam, SingleAtariEnv, read_game
from .flicker import FlickeringEnv
from .isolated import SubprocessVectorEnv
from .vector import Env, GymVectorEnv, VectorEnv

EXTRA_PACKAGES = {"popgym": "popgym", "minigrid": "minigrid", "babyai": "minigrid"}  # by id

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


@dataclass(frozen=True, slots=True)
class EnvFactory:
    """Makes copies of an environment. It carries the registry's entry and the user's code."""

    entry: EnvSpec
    code: Code = field(default_factory=Code)
    forbids_masks: bool = False  # since random play met none, and so the run has no room for any

    @property
    def is_atari(self) -> bool:
        return self.entry.entry_point in ("ale_py.env:AtariEnv", "ale_py:AtariEnv", ale_py.AtariEnv)

    def make(self, settings: Settings) -> Env:
        env = gymnasium.make(self.entry, disable_env_checker=True, **settings.env_kwargs)
        for path, arguments, keywords in map(call, settings.wrappers):
            wrapper = load_custom(path if ":" in path else f"gymnasium.wrappers:{path}")
            env = wrapper(env, *arguments, **keywords)
        return env

    def vector_env(
        self, settings: Settings, count: int, threads: int = 1, max_steps: int | None = None
    ) -> VectorEnv:
        if self.is_atari:
            return self._atari(settings, count, threads, max_steps)
        masks = settings.mask_layout if settings.action_masks else None
        make = partial(self.make, settings)
        batch = partial(
            GymVectorEnv, make, max_steps=max_steps, masks=masks,
            forbids_masks=self.forbids_masks, bins=settings.action_bins,
        )  # fmt: skip
        if settings.isolate_envs:
            return SubprocessVectorEnv(self.code, partial(batch, 1), count)
        return batch(count)

    def flickering_env(
        self,
        settings: Settings,
        count: int,
        rng: np.random.Generator,
        threads: int = 1,
        max_steps: int | None = None,
        repeatable: bool = True,
    ) -> FlickeringEnv:
        vector_env = self.vector_env(settings, count, threads, max_steps)
        return FlickeringEnv(vector_env, count, settings.flicker, rng, repeatable)

    def game(self, settings: Settings) -> Game:
        """The Atari game, without the id's frame skip and sticky actions, which settings decide."""
        return read_game(self.entry.kwargs, settings.env_kwargs)

    def _atari(
        self, settings: Settings, count: int, threads: int, max_steps: int | None
    ) -> VectorEnv:
        game, limit = self.game(settings), FRAME_LIMIT // settings.frame_skip
        max_steps = min(max_steps or limit, limit)
        pace = settings.sticky or 0.0, settings.frame_skip
        if settings.atari_view == "ram":
            make = partial(MaskedRam, game, settings.masked_bytes, *pace)
            return GymVectorEnv(make, count, max_steps)
        if game.mode is None and game.difficulty is None:
            return AleVectorEnv(game, count, settings, threads, max_steps)
        return GymVectorEnv(
            partial(SingleAtariEnv, game, settings.atari_view, *pace), count, max_steps
        )


def load_env(settings: Settings, folder: Path | None) -> EnvFactory:
    """Imports all the modules that the settings name, from `folder` or the installed packages."""
    modules = settings.custom_modules()
    read_code(modules, folder).load(modules)
    entry = _entry(settings.env)
    maker = entry.entry_point
    home = maker.partition(":")[0] if isinstance(maker, str) else getattr(maker, "__module__", "")
    code = read_code([*modules, home], folder)
    if home == "__main__":  # the rest of a script says how to train, and not on what
        with suppress(OSError, TypeError):  # a notebook keeps no file
            made = load_custom(maker) if isinstance(maker, str) else maker
            script = Source("__main__.py", inspect.getsource(made).encode())  # type: ignore[arg-type]
            code = replace(code, sources=code.sources | {home: script})
    code.activate()
    return EnvFactory(entry, code)


def find_env(name: str) -> EnvFactory:
    """The factory of a Gymnasium id, or of module:Id with the module here or installed."""
    return load_env(Settings(env=name), Path())


def _entry(name: str) -> EnvSpec:
    """The registry's entry for an id, or a new one for a class or function of the module."""
    module, _, env_id = name.rpartition(":")
    if module := module.removesuffix(".py"):
        if env_id not in gymnasium.registry and callable(vars(sys.modules[module]).get(env_id)):
            return EnvSpec(f"{env_id}-v0", f"{module}:{env_id}")
    elif (package := env_id.partition("-")[0].lower()) in EXTRA_PACKAGES:
        if not find_spec(EXTRA_PACKAGES[package]):
            raise DrqnError(f"{env_id} needs drqn's `envs` extra: pip install '.[envs]'.")
        import_module(EXTRA_PACKAGES[package])
    return _look_up(env_id)


def _look_up(env_id: str) -> EnvSpec:
    registry = gymnasium.registry
    if env_id in registry:
        return registry[env_id]
    try:  # an id without a version means the newest, as in gymnasium.make
        namespace, name, version = parse_env_id(env_id)
        if version is None:
            return registry[f"{env_id}-v{find_highest_version(namespace, name)}"]
    except (KeyError, gymnasium.error.Error):
        pass
    hint = suggestion(env_id, registry, "; for your own, write module:Id.")
    raise DrqnError(f"There is no environment {env_id!r:.100}{hint}")
