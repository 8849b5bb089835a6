"""Small environments whose right answers are known."""

import itertools
import signal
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


class Patience(gymnasium.Env):
    """Pays 1 at once for action 0, or 5 a step later for action 1."""

    action_space = observation_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.waited = False
        return 0, {}

    def step(self, action):
        if self.waited or action == 0:
            return 0, 5.0 if self.waited else 1.0, True, False, {}
        self.waited = True
        return 1, 0.0, False, False, {}


class Aim(gymnasium.Env):
    """Shows a sign, and charges for the distance of each number of the action from its target."""

    observation_space = spaces.Discrete(2)

    def __init__(self, size, bound=3):
        self.action_space = spaces.Box(-bound, bound, (size,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.integers(2))
        return self.sign, {}

    def step(self, action):
        assert action in self.action_space
        target = (2 * self.sign - 1) * np.resize([2, -1, 3], len(action))
        return self.sign, -np.abs(action - target).mean(), True, False, {}


class Spot(gymnasium.Env):
    """Shows a spot somewhere on a striped screen, and pays 1 for naming the half that it is in."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Box(0, 255, (36, 36, 1), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, row, column = self.np_random.integers([2, 32, 12])
        self.screen = np.tile(np.uint8([40, 90]), (36, 18))[..., None]
        self.screen[row : row + 4, (column := 20 * self.side + column) : column + 4] = 250
        return self.screen, {}

    def step(self, action):
        return self.screen, float(action == self.side), True, False, {}


class Fragile(Stamped):
    """Fails once it has taken `steps` steps: by raising, by a NaN, or by hanging or blocking."""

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
        if self.how == "block":  # as in native code, which no signal handler interrupts
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            time.sleep(600)
        raise RuntimeError("the boiler burst")


class Sampled(gymnasium.Env):
    """Random observations of any space. It checks each action against its own space."""

    def __init__(self, observation="nested", action="grid"):
        self.observation_space, self.action_space = OBSERVATIONS[observation](), ACTIONS[action]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        return self.observation_space.sample(), 1.0, self.np_random.random() < 0.2, False, {}


OBSERVATIONS = {
    "nested": lambda: spaces.Dict(
        camera=spaces.Box(0, 255, (3, 20, 24), np.uint8),
        state=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2])]),
        note=spaces.Text(4, charset="ab"),
        either=spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
    ),
    "scalar": lambda: spaces.Box(-1, 1, ()),
    "tiny image": lambda: spaces.Box(0, 255, (5, 5, 3), np.uint8),
    "float image": lambda: spaces.Box(0, 1, (17, 33)),
    "wide image": lambda: spaces.Box(0, 255, (40, 300, 1), np.uint8),
    "film": lambda: spaces.Box(0, 255, (2, 16, 16, 3), np.uint8),
    "sequence": lambda: spaces.Sequence(spaces.Discrete(2)),
}
ACTIONS = {
    "grid": lambda: spaces.MultiDiscrete([[2, 1], [3, 2]], start=[[-1, 5], [0, 1]], dtype=np.int32),
    "switches": lambda: spaces.MultiBinary(3),
    "huge": lambda: spaces.MultiDiscrete(20 * [10]),
}


class Masked(Stamped):
    """Only the action t % 3 and the one after it are legal, and any other is an error."""

    def __init__(self, through="info"):
        super().__init__(rewards=[1])
        self.through = through
        if through == "obs":
            parts = {"seen": self.observation_space, "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)
        if through == "method":
            self.action_masks = self.mask

    def mask(self):
        return (np.arange(3) != (self.t + 2) % 3).astype(np.int8)

    def dress(self, obs, *outcome):
        if self.through == "obs":
            obs = {"seen": obs, "action_mask": self.mask()}
        return obs, *outcome[:-1], {"action_mask": self.mask()} if self.through == "info" else {}

    def reset(self, *, seed=None, options=None):
        return self.dress(*super().reset(seed=seed))

    def step(self, action):
        assert self.mask()[action], "illegal"
        return self.dress(*super().step(action))


def steps_left(actions, rewards):
    """A shaping function that can be worked out only once the episode is over."""
    return np.arange(len(actions), 0, -1)


def one_number(actions, rewards):
    return 1.0


for _kind in (Stamped, Noise, Recall, Patience, Aim, Spot, Fragile, Sampled, Masked):
    gymnasium.register(f"{_kind.__name__}-v0", _kind)
