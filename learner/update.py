"""One gradient step, and the state that it changes."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from ..common.config.settings import Settings
from ..common.networks.accelerated import accelerate
from ..common.networks.heads.base import HeadOutput
from ..common.networks.network import Network
from ..common.networks.weights import assign, cast_for_inference, host_copy
from ..common.registry import load_part
from ..common.types import Spaces
from .average import WeightAverage
from .batch import Batch
from .checkpoint import part
from .losses.base import Loss
from .optimizers import make_optimizer, optimizer_state, restore_optimizer
from .unroll import Features, frozen_features, unroll


class Update:
    """One gradient step on a batch, with the networks and the optimiser that it changes.

    Nothing here waits on the device or replaces a tensor, so a CUDA graph can replay it.
    """

    def __init__(self, spaces: Spaces, settings: Settings, device: torch.device) -> None:
        self.online = online = accelerate(Network(spaces, settings, device))
        self._trained = {n: p for n, p in online.named_parameters() if p.requires_grad}
        make_loss = load_part(settings.parts.loss)
        self._loss: Loss = make_loss(settings, online.head, online.reward_units)
        self._target = None
        if self._loss.needs_target:
            self._target = accelerate(Network(spaces, settings, device).requires_grad_(False))
            if online.history_mask.is_cpu:
                cast_for_inference(self._target)
        self.average = WeightAverage(self._trained, settings.average_updates)
        self._lacks_units = False
        self._max_grad_norm = settings.max_grad_norm
        self.learning_rate = torch.tensor(settings.learning_rate, device=device)
        self._optimizer = make_optimizer(self._trained, settings, self.learning_rate)
        shape = (settings.batch_size, self.online.core.state_size)
        self._online_state, self._target_state = (
            torch.zeros(shape, device=device) if settings.window_start == "carried" else None
            for _ in range(2)
        )

    def __call__(self, batch: Batch) -> Tensor:
        """Makes the update. Its output is one vector, for one copy from a GPU; see `unpack`."""
        return self.learn(batch, *self.target_pass(batch))

    @torch.no_grad()
    def target_pass(self, batch: Batch) -> tuple[Features, HeadOutput | None]:
        """The part that no gradient step affects, so it may run beside the update before."""
        if self._lacks_units:
            self._complete_units(batch)
        features = frozen_features(self.online, batch)
        if self._target is None:
            return features, None
        return features, unroll(self._target, batch, features, self._target_state)

    def _complete_units(self, batch: Batch) -> None:
        units, settings = self.online.encoder.units, self.online.settings
        assert units is not None
        index = batch.trace.frame_index[settings.frame_stack - 1 : -1]
        seen = batch.valid & (index > 0) if settings.flicker else batch.valid
        units.complete(batch.trace.frames.index_select(0, index.flatten()), seen.flatten())

    def learn(self, batch: Batch, features: Features, target: HeadOutput | None) -> Tensor:
        online = unroll(self.online, batch, features, self._online_state)
        columns = self.online.head.columns
        for_loss = batch.for_loss(columns, self.online.actions)
        loss, priorities, metrics = self._loss(online, target, for_loss)
        priorities = priorities.view(-1, columns).mean(1)
        self._optimizer.zero_grad()
        loss.backward()
        norm = clip_grad_norm_(self._trained.values(), self._max_grad_norm, foreach=True)
        self._optimizer.step()
        self._metric_names = [*metrics, "grad_norm"]
        return torch.cat([torch.stack([*metrics.values(), norm]), priorities]).detach()

    def unpack(self, output: list[float]) -> tuple[dict[str, float], list[float]]:
        """An update's metrics by name, and each window's priority."""
        names = self._metric_names
        return dict(zip(names, output, strict=False)), output[len(names) :]

    def trained_weights(self) -> list[Tensor]:
        return [weight.detach() for weight in self._trained.values()]

    def state(self) -> list[Tensor]:
        """All that an update writes to, with any buffers of the user's own parts."""
        networks = [network for network in (self.online, self._target) if network is not None]
        carried = [state for state in (self._online_state, self._target_state) if state is not None]
        moments = optimizer_state(self._optimizer, self._trained)
        buffers = [buffer for network in networks for buffer in network.buffers()]
        return [*self.trained_weights(), *moments.values(), *carried, *buffers]

    def copy_to_target(self) -> None:
        if self._target is not None:
            assign(self._target, self._trained)

    def tensors(self) -> dict[str, Tensor]:
        """A copy of all that a checkpoint needs."""
        tensors = {f"online/{name}": value for name, value in self.online.state_dict().items()}
        moments = optimizer_state(self._optimizer, self._trained)
        tensors |= {f"optimizer/{name}": value for name, value in moments.items()}
        if self._target is not None:
            tensors |= {f"target/{n}": self._target.get_parameter(n).float() for n in self._trained}
        return {name: host_copy(value) for name, value in tensors.items()} | self.average.tensors()

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        """Loads a checkpoint's tensors. A new run's has only the online network."""
        online = part(tensors, "online")
        self.online.load_state_dict(online)
        self._lacks_units = any(not online[n].all() for n in online if n == "encoder.units.gain")
        self.average.restore(tensors)
        if self._target is not None:
            self._target.load_state_dict(online | part(tensors, "target"))
        restore_optimizer(self._optimizer, self._trained, part(tensors, "optimizer"))
