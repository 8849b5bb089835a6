"""QMDP-net (Karkus, Hsu and Lee, 2017): a Bayes filter and a planner over a learned model.

S is the number of latent states here, and O that of latent observations.
"""

import torch
from torch import Tensor, nn

from ...config.network import NetworkSettings
from ...types import NO_ACTION, Spaces
from .base import Core

# Of the model's first logits. Near-uniform tables would leave the belief deaf to what is seen.
LOGIT_SPREAD = 3.0
TINY = 1e-20  # added to each likelihood, so that an impossible observation divides by no zero


def filter_beliefs(belief: Tensor, transitions: Tensor, likelihoods: Tensor) -> Tensor:
    """The Bayes filter's beliefs. ([B, S], [T, B, S, S′], [T, B, S′]) -> [T, B, S′]."""
    row, beliefs = belief[:, None], []
    for step in transitions * (likelihoods[:, :, None] + TINY):
        row = torch.bmm(row, step)
        row = row / row.sum(-1, keepdim=True)
        beliefs.append(row)
    return torch.stack(beliefs)[:, :, 0]


def qmdp_backup(q: Tensor, transition: Tensor, emission: Tensor) -> Tensor:
    """The future's value if the next state is seen. ([S, A], [A, S, S′], [S′, O]) -> [S, A]."""
    return (transition @ q.amax(-1)).T


def informed_backup(q: Tensor, transition: Tensor, emission: Tensor) -> Tensor:
    """The future's value if only the next observation is seen: the fast informed bound."""
    return torch.einsum("asn,no,nb->saob", transition, emission, q).amax(-1).sum(-1)


BACKUPS = {"qmdp": qmdp_backup, "fib": informed_backup}


class Qmdp(Core):
    """A core whose state is a belief, and whose outputs are the actions' values under it."""

    needs_fp32 = True

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        states, actions = settings.latent_states, spaces.num_actions
        super().__init__(states, actions)
        self._settings = settings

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

    def initial_state(self) -> Tensor:
        return self.first_belief.softmax(-1)

    def plan(self, emission: Tensor) -> Tensor:
        """The value of each action in each latent state. [S′, O] -> [S, A]."""
        settings, moves = self._settings, self.planner_transition.softmax(-1)
        q, backup = self.first_values[:, None], BACKUPS[settings.planner]
        for _ in range(settings.planner_steps):
            q = self.reward + settings.planner_discount * backup(q, moves, emission)
        return q

    def forward(self, inputs: Tensor, prev_action: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        emission = self.emission.softmax(-1)
        q = self.plan(emission)
        stay = torch.eye(self.state_size, device=q.device)[None]  # for an episode's first row
        moves = torch.cat([stay, self.transition.softmax(-1)])
        likelihoods = self.classifier(inputs).softmax(-1) @ emission.T
        transitions = moves.index_select(0, prev_action.flatten() - NO_ACTION)
        beliefs = filter_beliefs(state, transitions.unflatten(0, prev_action.shape), likelihoods)
        return beliefs @ q, beliefs[-1]
