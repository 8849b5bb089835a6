"""drqn's own Gymnasium environments. Importing this registers the gridworld's ids."""

from .actors.environments.gridworld import Gridworld
from .actors.environments.masked_ram import MaskedRam

__all__ = ["Gridworld", "MaskedRam"]
