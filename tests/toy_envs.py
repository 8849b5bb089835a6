"""Small environments whose right answers are known."""

import itertools
import time

import gymnasium
import numpy as np
from gymnasium import spaces

_copies = itertools.count(1)
_rewards = itertools.count(1)


class Stamped(gymnasium.Env):
    """Shows (copy, episode, t), and pays each step a reward that no other step gets.

    Episodes take their lengths from `lengths` in turn.
    """

    action_space = spaces.Discrete(3)
    observation_space = spaces.Box(0, np.inf, (3,))

    def __init__(self, lengths=(7,), truncates=False, rewards=None, delay=0.0, by_copy=False):
        self.copy, self.episode = next(_copies), -1
        self.lengths = [lengths[self.copy % len(lengths)]] if by_copy else lengths
        self.truncates, self.rewards, self.delay = truncates, rewards, delay

    def observe(self):
        return np.array([self.copy, self.episode, self.t], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t = self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        reward = self.rewards[self.t % len(self.rewards)] if self.rewards else next(_rewards)
        self.t += 1
        ended = self.t == self.lengths[self.episode % len(self.lengths)]
        return self.observe(), reward, ended and not self.truncates, ended and self.truncates, {}


class Noise(Stamped):
    """Images that do not compress."""

    observation_space = spaces.Box(0, 255, (40, 44, 3), np.uint8)

    def observe(self):
        return self.np_random.integers(1, 256, self.observation_space.shape, np.uint8)


class Recall(gymnasium.Env):
    """Shows one of four cues once, and pays 1 for naming it `delay` steps later."""

    action_space = spaces.Discrete(4, start=1)
    observation_space = spaces.Discrete(6)  # a cue, "wait" or "answer"

    def __init__(self, delay):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(4)), 0
        return self.cue, {}

    def step(self, action):
        assert action in self.action_space
        self.t += 1
        if self.t > self.delay:
            return 4, float(action == self.cue + 1), True, False, {}
        return 4 + (self.t == self.delay), 0.0, False, False, {}


class Fragile(Stamped):
    """Fails once it has taken `steps` steps: by raising, by a NaN or by hanging."""

    def __init__(self, steps, how="raise"):
        super().__init__()
        self.left, self.how = steps, how

    def step(self, action):
        self.left -= 1
        if self.left >= 0:
            return super().step(action)
        if self.how == "nan":
            return self.observe(), float("nan"), False, False, {}
        if self.how == "hang":
            time.sleep(600)
        raise RuntimeError("the boiler burst")


def steps_left(actions, rewards):
    """A shaping function that can be worked out only once the episode is over."""
    return np.arange(len(actions), 0, -1)


def one_number(actions, rewards):
    return 1.0


for _kind in (Stamped, Noise, Recall, Fragile):
    gymnasium.register(f"{_kind.__name__}-v0", _kind)
