"""Every setting of a run, each with its default, its unit and its check."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from . import values
from .errors import DrqnError, suggestion
from .parts import CORES, ENCODERS
from .values import choice, count, number

ROUND_STEPS = 256  # about how many steps an actor plays between two writes to replay


@dataclass(frozen=True, slots=True)
class Condition:
    """When a setting has any effect."""

    wording: str
    holds: Callable[["Settings"], bool]


@dataclass(frozen=True, slots=True)
class Rule:
    parse: values.Parser
    help: str
    needs: Condition | None
    adjustable: bool  # may differ when a run resumes


def setting(
    default: Any,
    parse: values.Parser,
    help: str,
    needs: Condition | None = None,
    adjustable: bool = False,
) -> Any:
    metadata = {"rule": Rule(parse, help, needs, adjustable)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def when(name: str, value: str) -> Condition:
    return Condition(f"with {flag(name)} {value}", lambda s: getattr(s, name) == value)


ATARI = Condition("to Atari games", lambda s: s.sticky is not None)
NOT_ATARI = Condition("to environments other than Atari games", lambda s: s.sticky is None)
RESNET = when("encoder", "resnet18")
PRIORITIZED = when("sampling", "prioritized")
RANDOM_WINDOWS = Condition(
    "with --window-start stored or zero",
    lambda s: s.window_start != "carried" or s.sampling == "uniform",
)
STATE_TO_WARM = Condition(
    "with a recurrent --core and --window-start stored or zero",
    lambda s: s.burn_in == 0 or (s.core != "none" and s.window_start != "carried"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    """A step is one agent decision in one environment. The defaults are the Atari recipe."""

    # The task
    env: str = setting("ALE/Pong-v5", values.text, "a Gymnasium id, or module:Id")
    env_kwargs: dict[str, Any] = setting(
        {}, values.table, "arguments of the environment, as a JSON object", NOT_ATARI
    )
    env_dir: str | None = setting(
        None, values.text, "folder that holds the module of module:Id (default: the working one)",
        NOT_ATARI, adjustable=True,
    )  # fmt: skip
    flicker: float = setting(0.5, number(0, 1), "probability that an observation is blank")
    sticky: float | None = setting(
        0.25, number(0, 1), "probability that an Atari frame repeats the last action", ATARI
    )
    time_limits: str = setting(
        "bootstrap", choice(["bootstrap", "terminate"]),
        "bootstrap from the final observation, or terminate: count a time limit as a true end",
    )  # fmt: skip

    # The network
    encoder: str = setting("resnet18", choice(ENCODERS), ", ".join(ENCODERS))
    resnet_weights: str = setting(
        "timm/resnet18.tv_in1k", values.text, "Hugging Face model name or .safetensors file", RESNET
    )
    resnet_layers: int = setting(2, count(1, 4), "residual stages kept, of 4", RESNET)
    resnet_pool: bool = setting(False, values.switch, "average the spatial map away", RESNET)
    fine_tune: bool = setting(False, values.switch, "train the ResNet's weights too", RESNET)
    core: str = setting("lstm", choice(CORES), "the memory: " + ", ".join(CORES))
    hidden_size: int = setting(512, count(1, 8192), "units in the embedding, core and head")
    dueling: bool = setting(True, values.switch, "split Q into a value and advantages")

    # Acting
    num_actors: int = setting(
        0, count(0, 4096), "actor processes; 0 fits the usable CPUs", adjustable=True
    )
    envs_per_actor: int = setting(
        16, count(1, 4096), "environments in an actor's forward pass", adjustable=True
    )
    exploration: str = setting(
        "linear", choice(["linear", "ladder"]),
        "linear: epsilon falls from 1; ladder: a fixed epsilon for each environment",
    )  # fmt: skip
    epsilon_end: float = setting(
        0.01, number(0, 1), "final probability of a random action", when("exploration", "linear")
    )
    epsilon_steps: int = setting(
        300_000, count(1, 10**13), "steps until epsilon is final", when("exploration", "linear")
    )
    weight_interval: int = setting(
        100, count(1, 10**6), "steps of each environment between deliveries of weights"
    )

    # Replay
    replay_steps: int = setting(
        1_000_000, count(1, 10**13), "most steps that replay holds", adjustable=True
    )
    replay_bytes: int | None = setting(
        None, values.size, "most memory that replay takes, such as 4GB (default: half of it)",
        adjustable=True,
    )  # fmt: skip
    replay_ratio: float = setting(
        12.0, number(0, 10_000), "steps in the loss for each new step; 0 runs free"
    )
    learning_starts: int = setting(
        30_000, count(0, 10**13), "steps played before the first update", adjustable=True
    )
    sampling: str = setting(
        "uniform", choice(["uniform", "prioritized"]), "uniform or prioritized", RANDOM_WINDOWS
    )
    priority_exponent: float = setting(
        0.9, number(0, 2), "how strongly priorities shape sampling", PRIORITIZED
    )
    importance_exponent: float = setting(
        0.6, number(0, 1), "how fully the loss corrects for priorities", PRIORITIZED
    )
    window_start: str = setting(
        "stored", choice(["stored", "zero", "carried"]),
        "a window's first state: stored by the actor, zero, or carried along the episode",
    )  # fmt: skip
    batch_size: int = setting(32, count(1, 8192), "windows in an update")
    trace_length: int = setting(32, count(1, 4096), "steps of a window that are in the loss")
    burn_in: int = setting(
        8, count(0, 4096), "steps before those, which only warm the state", STATE_TO_WARM
    )

    # Learning
    gamma: float = setting(0.99, number(0, 1), "discount for each step")
    returns: str = setting("lambda", choice(["lambda", "n-step"]), "lambda (Peng's) or n-step")
    td_lambda: float = setting(
        0.8, number(0, 1), "decay of the trace for each step", when("returns", "lambda")
    )
    n_step: int = setting(
        5, count(1, 4096), "steps of reward before the bootstrap", when("returns", "n-step")
    )
    rewards: str = setting(
        "clipped", choice(["clipped", "rescaled"]),
        "clipped to [-1, 1], or rescaled: raw rewards with value rescaling",
    )  # fmt: skip
    learning_rate: float = setting(5e-4, number(0, 10), "Adam's step size")
    adam_epsilon: float = setting(1e-5, number(1e-12, 1), "Adam's epsilon")
    max_grad_norm: float = setting(10.0, number(1e-6, 1e9), "gradients are clipped to this norm")
    target_interval: int = setting(
        100, count(1, 10**9), "updates between copies to the target network"
    )

    # The run
    seed: int = setting(0, count(0, 2**63 - 1), "seed of the network, actors and sampling")
    total_steps: int = setting(
        5_000_000, count(1, 10**13), "steps of the whole run, over all calls", adjustable=True
    )
    max_time: float | None = setting(
        None, values.duration, "training time of this call: 90s, 10m, 2h", adjustable=True
    )
    run_dir: str | None = setting(
        None, values.text, "folder to write or resume (default: one in runs/ for these settings)",
        adjustable=True,
    )  # fmt: skip
    device: str = setting(
        "auto", values.device, "the learner's: auto, cpu, cuda or cuda:N", adjustable=True
    )
    precision: str = setting(
        "auto", choice(["auto", "bf16", "fp32"]),
        "bf16, fp32, or auto: bf16 for images where the processor has it", adjustable=True,
    )  # fmt: skip
    eval_episodes: int = setting(
        10, count(0, 10**6), "episodes of the evaluation that ends a call", adjustable=True
    )
    eval_epsilon: float = setting(
        0.001, number(0, 1), "probability of a random action in evaluation", adjustable=True
    )
    eval_max_steps: int = setting(
        27_000, count(1, 10**9), "steps after which evaluation cuts an episode", adjustable=True
    )
    log_interval: int = setting(
        5_000, count(1, 10**13), "steps between rows of metrics", adjustable=True
    )
    checkpoint_interval: float = setting(
        120.0, values.duration, "seconds, or a time such as 5m, between saves", adjustable=True
    )
    redis_url: str | None = setting(
        None, values.text, "your own Redis (default: a private one)", adjustable=True
    )
    serial: bool = setting(
        False, values.switch, "run the roles in turn in one process, repeatably", adjustable=True
    )

    @property
    def num_envs(self) -> int:
        return self.num_actors * self.envs_per_actor

    @property
    def round_length(self) -> int:
        """Steps of each environment in an actor's round."""
        return max(1, ROUND_STEPS // self.envs_per_actor)

    @property
    def chunk_length(self) -> int:
        """Rows in a chunk.

        A stored-state window can begin only where a chunk does. Half a trace makes such windows
        overlap, so that a cue and its reward share one wherever they fall in the episode.
        """
        if self.window_start != "stored":
            return 32
        return min(self.trace_length, max(8, self.trace_length // 2))

    def uses(self, name: str) -> bool:
        needs = RULES[name].needs
        return needs is None or needs.holds(self)


RULES: dict[str, Rule] = {entry.name: entry.metadata["rule"] for entry in fields(Settings)}


def parse_value(name: str, value: object, parse: values.Parser | None = None) -> Any:
    try:
        return (parse or RULES[name].parse)(value)
    except ValueError as expected:
        raise DrqnError(f"{flag(name)} must be {expected}, not {value!r:.80}.") from None


def parse_settings(given: Mapping[str, object]) -> dict[str, Any]:
    """Clean names and values. A value of None counts as not given."""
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
