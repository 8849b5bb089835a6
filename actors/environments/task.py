"""From an environment's name to running copies of it."""

import sys
from dataclasses import dataclass
from functools import partial
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from ...common.errors import DrqnError, describe, suggestion
from ...common.parts import load_own
from ...common.settings import Settings
from ...common.values import call
from . import gridworld  # noqa: F401 - registers it
from .arena import Arena
from .masked_ram import MaskedRam
from .simulators import ATARI_FRAME_LIMIT, AtariSimulator, GymSimulator, Simulator

EXTRA_PACKAGES = {"popgym": "popgym", "minigrid": "minigrid", "babyai": "minigrid"}  # by id

ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


@dataclass(frozen=True, slots=True)
class Task:
    """It carries Gymnasium's registry entry, so that a worker needs no registration of its own."""

    entry: EnvSpec

    @property
    def is_atari(self) -> bool:
        return self.entry.entry_point == "ale_py.env:AtariEnv"

    def make(self, settings: Settings) -> gymnasium.Env[Any, Any]:
        env = gymnasium.make(self.entry, disable_env_checker=True, **settings.env_kwargs)
        for path, arguments, keywords in map(call, settings.wrappers):
            wrapper = load_own(path if ":" in path else f"gymnasium.wrappers:{path}")
            env = wrapper(env, *arguments, **keywords)
        return env

    def simulator(
        self, settings: Settings, count: int, threads: int = 1, max_steps: int | None = None
    ) -> Simulator:
        if not self.is_atari:
            make = partial(self.make, settings)
            return GymSimulator(make, count, max_steps, settings.action_masks)
        # Only the game is taken from the id, whose own frame skip would come on top of ours.
        game, limit = self.entry.kwargs["game"], ATARI_FRAME_LIMIT // settings.frame_skip
        max_steps = min(max_steps or limit, limit)
        if settings.atari_view == "ram":
            options = settings.masked_bytes, settings.sticky or 0.0, settings.frame_skip
            return GymSimulator(partial(MaskedRam, game, *options), count, max_steps)
        return AtariSimulator(game, count, settings, threads, max_steps)

    def arena(
        self,
        settings: Settings,
        count: int,
        rng: np.random.Generator,
        threads: int = 1,
        max_steps: int | None = None,
        repeatable: bool = True,
    ) -> Arena:
        simulator = self.simulator(settings, count, threads, max_steps)
        return Arena(simulator, count, settings.flicker, rng, repeatable)


def import_modules(settings: Settings) -> str | None:
    """All that the settings name. Returns the folder that held them, unless all are installed."""
    folders = [import_own(module, settings.env_dir) for module in settings.own_modules()]
    return next(filter(None, folders), None)


def find_task(name: str, folder: str | None = None) -> Task:
    """`name` is a Gymnasium id, or module:Id with the module in `folder`, here or installed.

    The Id may also be a class or function of the module, which then need not register it.
    """
    module, _, env_id = name.rpartition(":")
    if module := module.removesuffix(".py"):
        import_own(module, folder)
        if env_id not in gymnasium.registry and callable(vars(sys.modules[module]).get(env_id)):
            return Task(EnvSpec(f"{env_id}-v0", f"{module}:{env_id}"))
    elif (package := env_id.partition("-")[0].lower()) in EXTRA_PACKAGES:
        if not find_spec(EXTRA_PACKAGES[package]):
            raise DrqnError(f"{env_id} needs drqn's `envs` extra: pip install '.[envs]'.")
        import_module(EXTRA_PACKAGES[package])
    return Task(_look_up(env_id))


def import_own(module: str, folder: str | None) -> str | None:
    """Returns the folder that held the module, or None if it is an installed one."""
    folders = [Path(folder or ".").expanduser(), Path()]
    top = module.partition(".")[0]
    holders = (f for f in folders if (f / top).is_dir() or (f / f"{top}.py").is_file())
    local = next((str(folder.resolve()) for folder in holders), None)
    if local and local not in sys.path:
        sys.path.insert(0, local)
    invalidate_caches()
    try:
        import_module(module)
    except Exception as error:
        raise DrqnError(
            f"Could not import the module {module} from {local or folders[0]} "
            f"or the installed packages ({describe(error)})."
        ) from error
    return local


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
