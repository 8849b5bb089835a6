"""drqn's own Gymnasium environments. Importing this registers their ids."""

from .actors.environments.atari import MaskedRam
from .actors.environments.gridworld import Gridworld
from .actors.environments.t_maze import PassiveTMaze

__all__ = ["Gridworld", "MaskedRam", "PassiveTMaze"]
