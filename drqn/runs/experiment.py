"""What makes runs the same experiment, which decides folders, resuming, sweeps and plots."""

from dataclasses import dataclass, replace
from typing import Any

from ..common.config.rules import Scope
from ..common.config.settings import RULES, Settings
from .code import read_record
from .config import read_config
from .folder import RunFolder
from .migrations import restore_settings

# The settings whose defaults follow another, and which need not be named beside it.
FOLLOWS = dict.fromkeys(("extra_gammas", "choose_gamma"), "gamma") | dict.fromkeys(
    ("num_envs", "epsilon_steps", "learning_starts", "replay_ratio"), "total_steps"
)


def within(scope: Scope) -> list[str]:
    """The settings of this scope, and of those that decide more."""
    return [name for name, rule in RULES.items() if rule.scope <= scope]


@dataclass(frozen=True, slots=True)
class Experiment:
    """The settings and the code by which runs are compared."""

    settings: Settings
    code: tuple[str, ...]  # the digest of each version of the user's with which it trained
    preset: str | None = None

    @staticmethod
    def saved_in(folder: RunFolder) -> "Experiment":
        config = read_config(folder.config)
        settings = restore_settings(config.settings)
        return Experiment(settings, read_record(folder).digests, config.preset)

    def values(self, scope: Scope) -> dict[str, Any]:
        """The code, and the settings within `scope` that have an effect and could be otherwise."""
        settings = self.settings
        values = {n: getattr(settings, n) for n in within(scope) if _is_chosen(settings, n)}
        if values.pop("envs_per_actor", None):  # the machine may yet decide the total
            del values["num_envs"]
            if settings.num_actors:
                values["num_envs"] = settings.num_actors * (settings.envs_per_actor or 1)
        return values | {"code": "+".join(self.code)}

    def differences(self, other: "Experiment", scope: Scope) -> list[str]:
        """The settings that differ, of those that both use."""
        ours, theirs = self.values(scope), other.values(scope)
        names = [name for name in ours if name in theirs and ours[name] != theirs[name]]
        return [name for name in names if FOLLOWS.get(name) not in names]


def _is_chosen(settings: Settings, name: str) -> bool:
    """Whether a setting has an effect and is not forced, as no burn-in is by no memory."""
    if name == "store_features" and settings.resnet_int8:  # the learner's device decides it
        return False
    usual: Any = getattr(Settings, name, None)
    forcible = RULES[name].needs is not None and getattr(settings, name) != usual
    return settings.uses(name) and (not forcible or replace(settings, **{name: usual}).uses(name))
