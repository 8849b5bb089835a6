"""All the settings of a run as one flat record. Each group declares its own, in this folder."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

from ..errors import DrqnError, suggestion
from ..registry import ALGORITHMS, Algorithm
from . import cores, values
from .environment import EnvSettings
from .learning import ActingSettings, LearningSettings, OptimizerSettings, ReplaySettings
from .network import NetworkSettings
from .rules import Rule, flag
from .run import RunSettings

REDIS_URL_VARIABLE = "DRQN_REDIS_URL"
ROUND_STEPS = 256  # about how many steps the actors play, together, between their writes to replay


class PolicyKind(NamedTuple):
    """What one set of Q-values, and so the policy that is greedy in them, goes by."""

    gamma: float
    remembers: bool


@dataclass(frozen=True, kw_only=True)
class Settings(
    RunSettings, OptimizerSettings, LearningSettings, ReplaySettings, ActingSettings,
    NetworkSettings, EnvSettings,
):  # fmt: skip
    """Every setting of a run. The defaults are those of an Atari game without a preset."""

    def envs_of(self, actor: int) -> range:
        """The numbers of an actor's environments, among all of them."""
        return range(actor, self.num_envs, self.num_actors)

    @property
    def parts(self) -> Algorithm:
        return ALGORITHMS[self.algorithm](self)

    @property
    def on_policy(self) -> bool:
        return self.parts.on_policy

    @property
    def policies(self) -> list[PolicyKind]:
        """The kinds of Q-value that the network learns. The first is that of --gamma."""
        kinds = [PolicyKind(gamma, True) for gamma in (self.gamma, *self.extra_gammas)]
        return kinds + [PolicyKind(self.gamma, False)] * self.memoryless_head

    @property
    def recalls_actions(self) -> bool:
        return cores.TAKEN in cores.names(self.core)

    @property
    def packs(self) -> bool:
        """Whether a batch's windows lie end to end, and not side by side."""
        return self.window_start == "episode"

    @property
    def update_steps(self) -> int:
        """About how many steps an update has in its loss."""
        return self.batch_steps if self.packs else self.batch_size * self.trace_length

    @property
    def epochs(self) -> int:
        """Updates on each batch."""
        return self.ppo_epochs if self.algorithm == "ppo" else 1

    @property
    def round_length(self) -> int:
        """Steps of each environment in an actor's round."""
        return max(1, ROUND_STEPS // self.num_envs)

    @property
    def chunk_length(self) -> int:
        """The rows in a chunk.

        A stored-state window can begin only where a chunk does. Half a trace makes such windows
        overlap, so that a cue and its reward share one wherever they fall in the episode. On-policy
        and packed windows follow each other instead, so their chunks divide the trace.
        """
        if self.on_policy or self.packs:
            best = 64 if self.packs else 16
            lengths = (*range(best, 5, -1), *range(best + 1, self.trace_length), self.trace_length)
            return next(rows for rows in lengths if self.trace_length % rows == 0)
        if self.window_start != "stored":
            return 32
        return min(self.trace_length, max(8, self.trace_length // 2))

    def custom_modules(self, network_only: bool = False) -> list[str]:
        """The user's modules that these settings refer to."""
        wrappers = (values.call(wrapper)[0] for wrapper in self.wrappers)
        task = () if network_only else (self.env, *wrappers, self.shaping)
        paths = (*task, self.encoder, *cores.names(self.core))
        return [path.rpartition(":")[0].removesuffix(".py") for path in paths if ":" in path]

    def uses(self, name: str) -> bool:
        needs = RULES[name].needs
        return needs is None or needs.holds(self)

    def idle(self) -> list[str]:
        return [name for name in RULES if not self.uses(name)]

    def in_effect(self) -> "Settings":
        """A copy in which each setting without effect is neutral, so code may read any."""
        used = replace(self, **{name: RULES[name].idle for name in self.idle()})
        # Replay stores nothing of a blank frame, so stored features leave no choice.
        return replace(used, zero_blanks=used.zero_blanks or used.store_features)


RULES: dict[str, Rule] = {entry.name: entry.metadata["rule"] for entry in fields(Settings)}


def parse_value(name: str, value: object, parse: values.Parser | None = None) -> Any:
    try:
        return (parse or RULES[name].parse)(value)
    except ValueError as expected:
        raise DrqnError(f"{flag(name)} must be {expected}, not {value!r:.80}.") from None


def parse_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """The given settings with clean names and values. A value of None counts as not given."""
    parsed = {}
    for key, value in given.items():
        name = key.lower().replace("-", "_")
        if name not in RULES:
            hint = suggestion(flag(name), map(flag, RULES), "; `drqn train --help` lists them.")
            raise DrqnError(f"There is no setting {flag(name)}{hint}")
        if name in parsed:
            raise DrqnError(f"{flag(name)} is given twice.")
        if value is not None:
            parsed[name] = parse_value(name, value)
    return parsed
