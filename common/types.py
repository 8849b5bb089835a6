"""The records that cross between roles.

An episode of n steps is n + 1 rows. Row t holds all that the agent knew before it acted at t: the
observation, and the action and reward that led to it. The last row is the final observation.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

Array = NDArray[Any]
Count = Annotated[int, Meta(ge=0, le=2**53)]  # checked where stored bytes are decoded
EpisodeId = tuple[int, int, int]  # actor, how often it has been started, episode

MOST_NUMBERS, MOST_ACTIONS = 2**23, 2**16
MOST_COMBINATIONS = 2**62  # of an action's parts, so that one integer holds it
ILLEGAL = -1e9  # the value of a masked action; finite, so that no product with it is NaN
NO_ACTION = -1  # the previous action in an episode's first row


class Spaces(Struct, frozen=True):
    """The observations that a network sees, and the actions that it chooses from."""

    obs_shape: tuple[int, ...]  # an image is (height, width, channels); all else is flat
    num_actions: int
    first_action: int = 0  # the environment's number for action 0
    source: dict[str, Any] = {}  # the environment's observation space; see layout.py
    joint: dict[str, Any] = {}  # of an action with parts: each one's `n`, and `start` or bounds

    def __post_init__(self) -> None:
        """Bounds the sizes, since they may come from a damaged checkpoint."""
        if not 0 < math.prod(self.obs_shape) <= MOST_NUMBERS:
            raise ValueError(f"an observation must hold from 1 to {MOST_NUMBERS:,} numbers")
        if not 0 < self.num_actions <= (most := MOST_COMBINATIONS if self.joint else MOST_ACTIONS):
            raise ValueError(f"there must be from 1 to {most:,} actions")

    @property
    def part_sizes(self) -> list[int]:
        """The values that each part of an action may take. The last part counts fastest."""
        return list(map(int, np.ravel(self.joint.get("n", self.num_actions))))

    @property
    def is_image(self) -> bool:
        return len(self.obs_shape) == 3

    @property
    def obs_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.is_image else np.float32)


def strides(sizes: list[int]) -> list[int]:
    """What one step of each part adds to the number of an action."""
    return [math.prod(sizes[part + 1 :]) for part in range(len(sizes))]


@dataclass(frozen=True, slots=True)
class AgentInput:
    """What the agent knows before it acts, in each of N environments."""

    obs: Array  # [N, ...]
    prev_action: Array  # [N]
    prev_reward: Array  # [N]
    action_mask: Array | None = None  # [N, A], under --action-masks


@dataclass(frozen=True, slots=True)
class Profile:
    """What a little random play shows of an environment, without flicker."""

    spaces: Spaces
    sample: Array  # of its observations
    rewards: Array  # of each step
    step_seconds: float  # of one copy, with no network
    returns: list[float]  # this and the next two: of each episode that ended
    lengths: list[int]
    terminated: list[bool]
    varies: bool  # whether the observation ever changed
    repeatable: bool = True  # whether a seed decides the play
    clash: str | None = None  # why each copy needs a process of its own
    offers_masks: bool = False
    stray: str | None = None  # an observation outside its space
    normalizer: str | None = None  # a wrapper that keeps statistics of its own
    draws: bool = False  # whether it has the render mode rgb_array
    declared: tuple[str, ...] = ("the screen", "the game's own")  # its two spaces


def not_blank(obs: Array) -> Array:
    """Which observations hold anything but zeros. [N, ...] -> [N]."""
    return np.asarray(obs.reshape(len(obs), -1).view(np.uint8).max(axis=1) > 0)


class Ending(IntEnum):
    """Whether an episode goes on, has truly ended, or was cut by a time limit."""

    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2


class ChunkHeader(Struct, frozen=True, array_like=True, gc=False):
    """All that the replay server needs to know of a chunk."""

    episode: EpisodeId
    position: Count  # among the episode's chunks
    rows: Count
    size: Count  # bytes
    ending: Ending

    @property
    def steps(self) -> int:
        return self.rows - (self.position == 0)

    def fits(self, chunk_length: int) -> bool:
        """Whether it has a chunk's number of rows. Only an episode's last may have fewer."""
        return self.rows == chunk_length or (0 < self.rows < chunk_length and bool(self.ending))


@dataclass(frozen=True, slots=True)
class Chunk:
    """Consecutive rows of one episode, which is the unit that replay stores."""

    header: ChunkHeader
    payload: bytes


class WindowRef(Struct, frozen=True, array_like=True, gc=False):
    """Where a window's rows are in replay. The first is `offset` rows into the chunks."""

    chunk_ids: list[bytes]
    offset: Count
    burn_in: Count  # steps; 0 in a window that opens an episode
    steps: Count  # in the loss
    ending: Ending  # after the last of those steps
    continues: bool = False  # follows the window in the same place of the previous request
    weight: float = 1.0
    context: Count = 0  # rows before the first that the chunks hold for its stack of frames
    start: Count = 0  # steps of the episode before the first row


class SampleRequest(Struct, frozen=True, array_like=True):
    """The replay server's choice of windows for one update."""

    serial: int
    env_steps: int  # of the run, when the request was made
    windows: list[WindowRef]
    episodes: int = 0  # that the run had finished by then

    @property
    def loss_steps(self) -> int:
        return sum(window.steps for window in self.windows)


class Progress(Struct, frozen=True):
    """A run's counters, from its start and across resumes."""

    env_steps: int = 0
    updates: int = 0
    episodes: int = 0
    wall_seconds: float = 0.0
    learning_steps: int = 0  # this and the next two leave out the filling of replay
    learning_seconds: float = 0.0
    loss_steps: int = 0


class Score(NamedTuple):
    """How an episode went."""

    value: float  # the raw return
    length: int
    policy: int = 0  # the place among the run's policies of the one that played it


@dataclass(frozen=True, slots=True)
class ActorReport:
    """What an actor tells the driver."""

    index: int
    scores: list[Score]  # since the last report
    epsilon: float | None  # mean over environments; None for a policy that samples
    weights_version: int
    steps: int = 0  # this and the next: since the last report
    reward: float = 0.0
    envs: int = 0
    envs_scored: int = 0  # that have ended an episode


@dataclass(frozen=True, slots=True)
class ReplayReport:
    """What the replay server tells the driver."""

    progress: Progress  # the server knows all of it but `updates` and `wall_seconds`
    stored_steps: int = 0
    stored_bytes: int = 0
    finished: bool = False


@dataclass(frozen=True, slots=True)
class LearnerReport:
    """What the learner tells the driver."""

    updates: int
    metrics: list[dict[str, float]]  # of each update since the last report
    learning_rate: float
    remark: str | None = None  # for the user, who never sees what a role's own process prints
