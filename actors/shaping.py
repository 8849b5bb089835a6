"""Reward shaping: a bonus for each step, which reaches the learning targets and nothing else."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ..common.codec import ChunkSpec, rows_of, with_rows
from ..common.config.settings import Settings
from ..common.errors import DrqnError, wrap_errors
from ..common.registry import load_custom
from ..common.types import Array, Chunk, Ending, EpisodeId
from .environments.factory import EnvFactory

Shaping = Callable[[Array, Array], Array]  # a whole episode's (actions [T], rewards [T]) -> [T]

LONGEST_EPISODE = 100_000  # steps

# In Assault, FIRE does nothing: UP shoots upwards, and RIGHTFIRE and LEFTFIRE along the ground.
SHOTS, MOVES = (2, 5, 6), (3, 4)
MOVE_COST = 0.01


def assault_bonus(actions: Array, rewards: Array) -> Array:
    """Assault's hand-made bonus: time left to live, a recent shot, and a cost for each move."""
    t = np.arange(len(actions))
    latest_shot = np.maximum.accumulate(np.where(np.isin(actions, SHOTS), t, -np.inf))
    survival = (len(actions) - t) / 10_000
    # The report's 0.2 / (1 + exp(x / 5)), in a form that cannot overflow.
    firing = 0.1 * (1 - np.tanh((t - latest_shot) / 10))
    return np.asarray(survival + firing - MOVE_COST * np.isin(actions, MOVES))


def find_shaping(settings: Settings, factory: EnvFactory) -> Shaping | None:
    if settings.shaping == "none":
        return None
    if settings.shaping == "assault":
        if not factory.is_atari or factory.game(settings).game != "assault":
            raise DrqnError(f"--shaping assault is for ALE/Assault-v5, not {settings.env}.")
        return assault_bonus
    shaping: Shaping = load_custom(settings.shaping)
    return shaping


class Shaper:
    """Adds bonuses to chunks. It holds an episode back until it ends, which a bonus may need."""

    def __init__(self, shaping: Shaping, spec: ChunkSpec) -> None:
        self._shaping, self._spec = shaping, spec
        self._held: dict[EpisodeId, list[Chunk]] = defaultdict(list)

    def __call__(self, chunks: Sequence[Chunk]) -> list[Chunk]:
        shaped = []
        for chunk in chunks:
            header = chunk.header
            self._held[header.episode].append(chunk)
            if header.ending != Ending.RUNNING:
                shaped += self._shape(self._held.pop(header.episode))
            elif header.position * header.rows > LONGEST_EPISODE:
                raise DrqnError(
                    f"--shaping needs whole episodes, and one has passed {LONGEST_EPISODE:,} "
                    "steps; give the environment a time limit."
                )
        return shaped

    def _shape(self, episode: list[Chunk]) -> list[Chunk]:
        rows = np.concatenate([rows_of(chunk.payload, self._spec) for chunk in episode])
        actions, rewards = rows["prev_action"][1:].copy(), rows["prev_reward"][1:].copy()
        with wrap_errors("The --shaping function"):
            bonus = np.asarray(self._shaping(actions, rewards), np.float32)
        if bonus.shape != actions.shape or not np.isfinite(bonus).all():
            raise DrqnError("The --shaping function must give one finite number for each step.")
        rows["bonus"][:-1] = bonus
        parts = np.split(rows, np.cumsum([chunk.header.rows for chunk in episode])[:-1])
        return [
            Chunk(chunk.header, with_rows(chunk.payload, part))
            for chunk, part in zip(episode, parts, strict=True)
        ]
