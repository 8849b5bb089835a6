"""The settings of the environment."""

from dataclasses import dataclass
from typing import Any

from . import values
from .rules import INCIDENTAL, Condition, setting, when
from .values import choice, count, number, switch

IS_ATARI = Condition("to Atari games", lambda s: s.sticky is not None)
NOT_ATARI = Condition("to environments other than Atari games", lambda s: s.sticky is None)


@dataclass(frozen=True, kw_only=True)
class EnvSettings:
    """The environment, and how the agent sees it."""

    env: str = setting("ALE/Pong-v5", values.text, "a Gymnasium id, or module:Id")
    env_kwargs: dict[str, Any] = setting(
        {}, values.table, "arguments of the environment, as a JSON object"
    )
    wrappers: tuple[str, ...] = setting(
        (), values.calls, "innermost first: Gymnasium's TimeLimit(50), or module:Name(size=2)",
        NOT_ATARI,
    )  # fmt: skip
    env_dir: str | None = setting(
        None, values.text, "folder that holds your own modules (default: the working one)",
        scope=INCIDENTAL,
    )  # fmt: skip
    action_masks: bool = setting(
        False, switch, "choose only legal actions; on wherever the environment gives a mask",
        NOT_ATARI,
    )  # fmt: skip
    mask_layout: str = setting(
        "parts", choice(["parts", "combinations"]),
        "what a mask has an entry for where both would fit: parts or combinations",
        Condition("with action masks", lambda s: s.action_masks and s.uses("action_masks")),
    )  # fmt: skip
    action_bins: int | None = setting(
        None, count(2, 1024), "values that each number of a Box action may take", NOT_ATARI
    )
    isolate_envs: bool = setting(
        False, switch, "give each copy a process; on wherever copies are found to clash",
        NOT_ATARI, scope=INCIDENTAL,
    )  # fmt: skip
    flicker: float = setting(0.5, number(0, 1), "probability that an observation is blank")
    sticky: float | None = setting(
        0.25, number(0, 1), "probability that an Atari frame repeats the last action", IS_ATARI,
        idle=None,
    )  # fmt: skip
    frame_skip: int = setting(4, count(2, 60), "emulator frames in a step", IS_ATARI)
    atari_view: str = setting(
        "grey", choice(["grey", "rgb", "ram"]),
        "grey: 84×84 pixels; rgb: the whole 210×160 screen; ram: the console's 128 bytes", IS_ATARI,
    )  # fmt: skip
    masked_bytes: int = setting(
        0, count(0, 128), "random bytes of RAM that are zeroed at each step",
        when("atari_view", "ram"),
    )  # fmt: skip
    time_limits: str = setting(
        "bootstrap", choice(["bootstrap", "terminate"]),
        "bootstrap from the final observation, or terminate: count a time limit as a true end",
    )  # fmt: skip
