"""The limited gridworld of Juliani's Simple Reinforcement Learning with TensorFlow, part 6."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ...common.types import Array

SIDE = 9
WIDTH = SIDE + 2  # with the walls
STEPS = 50
PIXELS = 84
PRIZES = (1.0, 1.0, 1.0, 1.0, -1.0, -1.0)  # four goals and two hazards
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))  # up, down, left, right

EMPTY, WALL, AGENT = np.zeros(3), np.ones(3), np.array([0.0, 0.0, 1.0])
COLOURS = {1.0: np.array([0.0, 1.0, 0.0]), -1.0: np.array([1.0, 0.0, 0.0])}

Cell = tuple[int, int]


def _enlarge(cells: Array) -> Array:
    nearest = np.arange(PIXELS) * len(cells) // PIXELS
    return np.asarray((255 * cells).astype(np.uint8).take(nearest, 0).take(nearest, 1))


class Gridworld(gymnasium.Env[Array, int]):
    """A grid with goals that pay 1 and hazards that pay −1, which reappear on random free cells.

    `view` is "partial", the 3×3 cells around the agent, or "full". `observation` is "symbolic",
    each cell's red, green and blue as 0 or 1, or "pixels", the same picture at 84×84.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012 - Gymnasium's form

    def __init__(
        self, view: str = "partial", observation: str = "symbolic", render_mode: str | None = None
    ) -> None:
        if view not in ("partial", "full"):
            raise ValueError(f"view must be partial or full, not {view!r}")
        if observation not in ("symbolic", "pixels"):
            raise ValueError(f"observation must be symbolic or pixels, not {observation!r}")
        self._partial, self._pixels = view == "partial", observation == "pixels"
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(len(MOVES))  # type: ignore[assignment]
        side = 3 if self._partial else WIDTH
        self.observation_space = (
            spaces.Box(0, 255, (PIXELS, PIXELS, 3), np.uint8)
            if self._pixels
            else spaces.Box(0, 1, (side, side, 3), np.float32)
        )
        self._picture = np.full((WIDTH, WIDTH, 3), WALL, np.float32)
        self._prizes: dict[Cell, float] = {}
        self._agent, self._steps = (0, 0), 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._picture[1:-1, 1:-1] = EMPTY
        self._prizes, self._agent, self._steps = {}, (0, 0), 0
        self._agent = self._free_cell()
        self._picture[self._agent] = AGENT
        for prize in PRIZES:
            self._place(prize)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        down, right = MOVES[action]
        row, column = cell = self._agent[0] + down, self._agent[1] + right
        if 0 < row <= SIDE and 0 < column <= SIDE:
            self._picture[self._agent] = EMPTY
            self._picture[cell] = AGENT
            self._agent = cell
        if reward := self._prizes.pop(cell, 0.0):
            self._place(reward)
        self._steps += 1
        return self._observe(), reward, False, self._steps >= STEPS, {}

    def render(self) -> Any:
        return _enlarge(self._picture) if self.render_mode else None

    def _free_cell(self) -> Cell:
        while True:
            row, column = divmod(int(self.np_random.random() * SIDE**2), SIDE)
            cell = row + 1, column + 1
            if cell != self._agent and cell not in self._prizes:
                return cell

    def _place(self, prize: float) -> None:
        cell = self._free_cell()
        self._prizes[cell], self._picture[cell] = prize, COLOURS[prize]

    def _observe(self) -> Array:
        (row, column), cells = self._agent, self._picture
        if self._partial:
            cells = cells[row - 1 : row + 2, column - 1 : column + 2]
        return _enlarge(cells) if self._pixels else cells.copy()


gymnasium.register("drqn/Gridworld-v0", f"{__name__}:Gridworld")
gymnasium.register(
    "drqn/GridworldPixels-v0", f"{__name__}:Gridworld", kwargs={"observation": "pixels"}
)
