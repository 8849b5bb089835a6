"""A user's project, in which every episode's score tells which version of its code was played."""

from pathlib import Path

ENV = """
import gymnasium
from {package}rules import PAY

class Task(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(2)), {{}}

    def step(self, action):
        return 0, PAY, True, False, {{}}
"""
BRIEF = {"env": "mine:Task", "serial": True, "total_steps": 256, "eval_episodes": 1}
BRIEF |= {"hidden_size": 4, "log_interval": 1}


def write_project(folder, pay):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "mine.py").write_text(ENV.format(package=""))
    edit(folder, pay)


def edit(folder, pay):
    """Of a module that the settings do not name, and without changing its size."""
    Path(folder, "rules.py").write_text(f"PAY = {pay}")
