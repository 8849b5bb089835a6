"""drqn's own Gymnasium environments. Importing this registers the gridworld's ids."""

from .actors.environments.atari import MaskedRam
from .actors.environments.gridworld import Gridworld

__all__ = ["Gridworld", "MaskedRam"]
