"""A user's own encoders and cores."""

import math

import torch
from torch import nn


class Projected(nn.Module):
    """Its random matrix never trains, and actors must still get the learner's."""

    def __init__(self, shape, hidden_size):
        super().__init__()
        self.register_buffer("matrix", torch.randn(math.prod(shape), 5))
        self.layer = nn.Linear(5, 7)

    def forward(self, obs):
        return self.layer((obs.flatten(1) @ self.matrix / 50).sin())


def normalised(shape, hidden_size):
    return nn.Sequential(nn.Linear(shape[0], 4), nn.BatchNorm1d(4))


class Leaky(nn.Module):
    def __init__(self, hidden_size):
        super().__init__()
        self.state_size, self.layer = hidden_size, nn.Linear(hidden_size, hidden_size)

    def forward(self, inputs, state):
        outputs = [state := 0.8 * state + self.layer(row).tanh() for row in inputs]
        return torch.stack(outputs), state


class Waiting(Leaky):
    """It reads a number back from its device, which no CUDA graph can hold."""

    def forward(self, inputs, state):
        return super().forward(inputs / (1 + inputs.abs().max().item()), state)


class Counting(Leaky):
    """It changes with every update, which a CUDA graph would freeze."""

    calls = 1

    def forward(self, inputs, state):
        self.calls += torch.is_grad_enabled()
        outputs, state = super().forward(inputs, state)
        return self.calls * outputs, state


class Misshapen(Leaky):
    def forward(self, inputs, state):
        return inputs, state[:, 1:]


class Noisy(nn.Module):
    def __init__(self, hidden_size):
        super().__init__()
        self.state_size, self.gru = hidden_size, nn.GRU(hidden_size, hidden_size, 2, dropout=0.5)

    def forward(self, inputs, state):
        return self.gru(inputs)[0], state


class Complex(Leaky):
    def __init__(self, hidden_size):
        super().__init__(hidden_size)
        self.phases = nn.Parameter(torch.ones(hidden_size, dtype=torch.complex64))


class Roomy(Leaky):
    def __init__(self, hidden_size):
        super().__init__(hidden_size)
        self.state_size = 10_000

    def forward(self, inputs, state):
        return inputs, state


class Mixing(nn.Module):
    def __init__(self, shape, hidden_size):
        super().__init__()

    def forward(self, obs):
        return obs - obs.mean(0)


def volume(shape, hidden_size):
    return nn.Sequential(nn.Unflatten(1, (1, shape[0])), nn.Conv3d(1, 2, 3, 8))
