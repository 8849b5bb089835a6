"""One gradient step, and the state that it changes."""

from collections.abc import Mapping

import torch
from torch import Tensor

from ..common.config.settings import Settings
from ..common.networks.network import Network, host_copy
from ..common.types import Spaces
from .average import WeightAverage
from .batch import Batch
from .checkpoint import part
from .losses.policy_gradient import PolicyLoss
from .losses.q_learning import QLoss
from .optimizers import Optimizer
from .unroll import Prepared, prepare, unroll


class Update:
    """Nothing here waits on the device or replaces a tensor, so a CUDA graph can replay it."""

    def __init__(self, spaces: Spaces, settings: Settings, device: torch.device) -> None:
        self.online = Network(spaces, settings, device)
        self._trained = {n: p for n, p in self.online.named_parameters() if p.requires_grad}
        self._target = None
        if not settings.on_policy:
            self._target = Network(spaces, settings, device).requires_grad_(False)
            if self._target.on_cpu:
                self._target.cast_for_acting()
        self.average = WeightAverage(self._trained, settings.average_updates)
        loss = PolicyLoss if settings.on_policy else QLoss
        self._loss = loss(settings, device, self.online.reward_units)
        self._lacks_units = False
        self._max_grad_norm = settings.max_grad_norm
        self.optimizer = Optimizer(self._trained, settings, device)
        shape = (settings.batch_size, self.online.core.state_size)
        self._online_state, self._target_state = (
            torch.zeros(shape, device=device) if settings.window_start == "carried" else None
            for _ in range(2)
        )

    def __call__(self, batch: Batch) -> Tensor:
        """Returns the STATISTICS and then each window's priority, as one vector."""
        return self.learn(batch, *self.target_pass(batch))

    @torch.no_grad()
    def target_pass(self, batch: Batch) -> tuple[Prepared, Tensor | None]:
        """The part that no gradient step affects, so it may run beside the update before."""
        if self._lacks_units:
            self._complete_units(batch)
        prepared = prepare(self.online, batch)
        if self._target is None:
            return prepared, None
        return prepared, unroll(self._target, batch, prepared, self._target_state)

    def _complete_units(self, batch: Batch) -> None:
        units, settings = self.online.encoder.units, self.online.settings
        assert units is not None
        index = batch.trace.frame_index[settings.frame_stack - 1 : -1]
        seen = batch.valid & (index > 0) if settings.flicker else batch.valid
        units.complete(batch.trace.frames.index_select(0, index.flatten()), seen.flatten())

    def learn(self, batch: Batch, prepared: Prepared, target_q: Tensor | None) -> Tensor:
        loss = self._loss(unroll(self.online, batch, prepared, self._online_state), target_q, batch)
        self.optimizer.zero_grad()
        loss.value.backward()
        norm = torch.nn.utils.clip_grad_norm_(
            self._trained.values(), self._max_grad_norm, foreach=True
        )
        self.optimizer.step()
        return torch.cat([torch.stack([loss.td_loss, loss.mean_q, norm]), loss.priorities])

    def trained_weights(self) -> list[Tensor]:
        return [weight.detach() for weight in self._trained.values()]

    def state(self) -> list[Tensor]:
        """All that an update writes to, with any buffers of the user's own parts."""
        networks = [network for network in (self.online, self._target) if network is not None]
        carried = [state for state in (self._online_state, self._target_state) if state is not None]
        buffers = [buffer for network in networks for buffer in network.buffers()]
        return [*self.trained_weights(), *self.optimizer.state.values(), *carried, *buffers]

    def copy_to_target(self) -> None:
        if self._target is not None:
            self._target.assign(self._trained)

    def tensors(self) -> dict[str, Tensor]:
        """A copy of all that a checkpoint needs."""
        tensors = {f"online/{name}": value for name, value in self.online.state_dict().items()}
        tensors |= {f"optimizer/{name}": value for name, value in self.optimizer.state.items()}
        if self._target is not None:
            tensors |= {f"target/{n}": self._target.get_parameter(n).float() for n in self._trained}
        return {name: host_copy(value) for name, value in tensors.items()} | self.average.tensors()

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """A new run's checkpoint has only the online network."""
        online = part(tensors, "online")
        self.online.load_state_dict(online)
        self._lacks_units = any(not online[n].all() for n in online if n == "encoder.units.gain")
        self.average.restore(tensors)
        if self._target is not None:
            self._target.load_state_dict(online | part(tensors, "target"))
        for name, value in part(tensors, "optimizer").items():
            self.optimizer.state[name].copy_(value)
