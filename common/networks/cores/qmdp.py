"""QMDP-net (Karkus, Hsu and Lee, 2017): a Bayes filter and a planner over a learned model.

S is the number of latent states here, and O that of latent observations.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...config.settings import Settings
from ...types import NO_ACTION, Spaces
from .recurrent import Core

# Of the model's first logits. Near-uniform tables would leave the belief deaf to what is seen.
LOGIT_SPREAD = 3.0
TINY = 1e-20  # added to each likelihood, so that an impossible observation divides by no zero


def filter_beliefs(belief: Tensor, transitions: Tensor, likelihoods: Tensor) -> Tensor:
    """Predict, then correct. ([B, S], [T, B, S, S′], [T, B, S′]) -> [T, B, S′]."""
    row, beliefs = belief[:, None], []
    for step in transitions * (likelihoods[:, :, None] + TINY):
        row = torch.bmm(row, step)
        row = row / row.sum(-1, keepdim=True)
        beliefs.append(row)
    return torch.stack(beliefs)[:, :, 0]


def qmdp_backup(q: Tensor, transition: Tensor, emission: Tensor) -> Tensor:
    """What follows, if the next state will be seen. ([S, A], [A, S, S′], [S′, O]) -> [S, A]."""
    return (transition @ q.amax(-1)).T


def informed_backup(q: Tensor, transition: Tensor, emission: Tensor) -> Tensor:
    """The same if only the next observation will be: the fast informed bound, which is tighter."""
    return torch.einsum("asn,no,nb->saob", transition, emission, q).amax(-1).sum(-1)


BACKUPS = {"qmdp": qmdp_backup, "fib": informed_backup}


class Tables(NamedTuple):
    """All that depends on the weights alone."""

    first_belief: Tensor  # [S]
    transition: Tensor  # [1 + A, S, S′]; the first is no move, for an episode's first row
    emission: Tensor  # [S′, O]
    q: Tensor  # [S, A]


class Qmdp(Core):
    """The state is the belief, and the outputs are the actions' values under it."""

    needs_fp32 = True

    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        super().__init__()
        states, actions = settings.latent_states, spaces.num_actions
        self.state_size, self.output_size, self._settings = states, actions, settings

        def random(*shape: int, spread: float = 1.0) -> nn.Parameter:
            return nn.Parameter(spread * torch.randn(shape), settings.learn_model)

        self.classifier = nn.Linear(settings.hidden_size, settings.latent_observations)
        # Probabilities are held as logits over the last dimension.
        self.first_belief = random(states)
        self.transition = random(actions, states, states, spread=LOGIT_SPREAD)
        self.emission = random(states, settings.latent_observations, spread=LOGIT_SPREAD)
        self.planner_transition = random(actions, states, states, spread=LOGIT_SPREAD)
        self.reward = random(states, actions)
        self.first_values = random(states)
        self._held: Tables | None = None

    def hold_weights(self) -> None:
        self._held = self.tables()

    def tables(self) -> Tables:
        settings, emission = self._settings, self.emission.softmax(-1)
        moves, backup = self.planner_transition.softmax(-1), BACKUPS[settings.planner]
        q = self.first_values[:, None]
        for _ in range(settings.planner_steps):
            q = self.reward + settings.planner_discount * backup(q, moves, emission)
        stay = torch.eye(self.state_size, device=q.device)[None]
        transition = torch.cat([stay, self.transition.softmax(-1)])
        return Tables(self.first_belief.softmax(-1), transition, emission, q)

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        tables = self._held or self.tables()
        belief = torch.where(state.any(-1, keepdim=True), state, tables.first_belief)
        likelihoods = self.classifier(inputs).softmax(-1) @ tables.emission.T
        transitions = tables.transition.index_select(0, prev_action.flatten() - NO_ACTION)
        beliefs = filter_beliefs(belief, transitions.unflatten(0, prev_action.shape), likelihoods)
        return beliefs @ tables.q, beliefs[-1]
