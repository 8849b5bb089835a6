"""The settings of a run as a whole."""

from dataclasses import dataclass

from . import values
from .learning import Q_LEARNING
from .rules import EFFORT, INCIDENTAL, TUNABLE, Condition, setting
from .values import choice, count, number, switch

IN_PARALLEL = Condition("without --serial", lambda s: not s.serial)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """A run's length, where it happens, and how it is logged, saved and evaluated."""

    seed: int = setting(0, count(0, 2**63 - 1), "seed of the network, actors and sampling")
    total_steps: int = setting(
        5_000_000, count(1, 10**13), "steps of the whole run, over all calls", scope=EFFORT
    )
    max_time: float | None = setting(
        None, values.duration, "training time of this call: 90s, 10m, 2h", scope=EFFORT
    )
    run_dir: str | None = setting(
        None, values.text, "folder to write or resume (default: one in runs/ for these settings)",
        scope=INCIDENTAL,
    )  # fmt: skip
    device: str = setting(
        "auto", values.device, "the learner's: auto, cpu, cuda or cuda:N", scope=INCIDENTAL
    )
    precision: str = setting(
        "auto", choice(["auto", "bf16", "fp32"]),
        "bf16, fp32, or auto: bf16 for images where the processor has it", scope=TUNABLE,
    )  # fmt: skip
    average_updates: int = setting(
        100, count(1, 10**6), "latest updates over which the saved policy's weights are averaged",
        scope=TUNABLE,
    )  # fmt: skip
    eval_episodes: int = setting(
        10, count(0, 10**6), "episodes of the evaluation that ends a call", scope=INCIDENTAL
    )
    eval_epsilon: float = setting(
        0.001, number(0, 1), "probability of a random action in evaluation", scope=INCIDENTAL
    )
    eval_max_steps: int | None = setting(
        None, count(1, 10**9),
        "steps after which evaluation cuts an episode (default: once it seems endless)",
        scope=INCIDENTAL,
    )  # fmt: skip
    log_interval: int = setting(
        5_000, count(1, 10**13), "steps between rows of metrics", scope=INCIDENTAL
    )
    checkpoint_interval: float = setting(
        120.0, values.duration, "seconds, or a time such as 5m, between saves", scope=INCIDENTAL
    )
    save_replay: bool = setting(
        False, switch, "save replay with each checkpoint, and resume from it", Q_LEARNING,
        scope=INCIDENTAL,
    )  # fmt: skip
    silence_limit: float = setting(
        300.0, values.duration, "seconds without an answer, after which a role counts as hung",
        scope=INCIDENTAL,
    )  # fmt: skip
    address: str | None = setting(
        None, values.ray_address, "a Ray cluster to join from its head: auto or HOST:PORT",
        IN_PARALLEL, scope=INCIDENTAL,
    )  # fmt: skip
    redis_url: str | None = setting(
        None, values.text, "your own Redis (default: $DRQN_REDIS_URL, or else a private one)",
        scope=INCIDENTAL, secret=True,
    )  # fmt: skip
    serial: bool = setting(
        False, switch, "run the roles in turn in one process, repeatably", scope=INCIDENTAL
    )
