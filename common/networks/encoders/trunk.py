"""The layers of torchvision's ResNet-18, with BatchNorm folded into the convolutions.

Folding is faster, and it leaves nothing by which one window of a batch could affect another.
They are written out here because importing torchvision takes every process three seconds.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from ..precision import active_dtype

# ImageNet's statistics by number of channels. Grey takes the mean of the three.
MEAN = {1: [0.449], 3: [0.485, 0.456, 0.406]}
DEVIATION = {1: [0.226], 3: [0.229, 0.224, 0.225]}
WIDTHS = (64, 64, 128, 256, 512)  # channels after the stem, and after each stage
CONVOLUTIONS = 20


class Normalize(nn.Module):
    """uint8 [N, H, W, C] -> [N, C, H, W], channels-last."""

    scale: Tensor
    shift: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        mean, deviation = torch.tensor(MEAN[channels]), torch.tensor(DEVIATION[channels])
        self.register_buffer("scale", 1 / (255 * deviation), persistent=False)
        self.register_buffer("shift", -mean / deviation, persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        normal = frames.float().mul_(self.scale).add_(self.shift)
        return normal.to(active_dtype(frames.device)).permute(0, 3, 1, 2)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu_(self.conv2(self.conv1(x).relu_()).add_(self.downsample(x)))


class Trunk(nn.Sequential):
    """The stem and the first stages."""

    def __init__(self, channels: int, layers: int, stack: int = 1) -> None:
        self._channels, self._stack = channels, stack
        stem = nn.Conv2d(channels * stack, WIDTHS[0], 7, 2, 3)
        widths = pairwise(WIDTHS[: layers + 1])
        stages = (nn.Sequential(Block(a, b), Block(b, b)) for a, b in widths)
        # Pooling before the ReLU gives the same result for a quarter of the ReLU's work.
        super().__init__(stem, nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True), *stages)

    def convolutions(self) -> Iterator[tuple[str, nn.Conv2d]]:
        """In order, under torchvision's names."""
        for name, conv in self.named_modules():
            if isinstance(conv, nn.Conv2d):
                index, _, rest = name.partition(".")
                yield f"layer{int(index) - 2}.{rest}" if rest else "conv1", conv

    def load_torchvision(self, weights: Mapping[str, Tensor]) -> None:
        """Raises KeyError or RuntimeError if they are of another network."""
        if sum(weight.dim() == 4 for weight in weights.values()) != CONVOLUTIONS:
            raise RuntimeError("wrong number of convolutions")
        for name, conv in self.convolutions():
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            mean, variance, scale, shift = (
                weights[f"{norm}.{part}"].float()
                for part in ("running_mean", "running_var", "weight", "bias")
            )
            kernel, bias = fuse_conv_bn_weights(
                weights[f"{name}.weight"].float(), None, mean, variance, 1e-5, scale, shift
            )
            conv.load_state_dict(
                {"weight": self._stem(kernel) if name == "conv1" else kernel, "bias": bias}
            )

    def _stem(self, kernel: Tensor) -> Tensor:
        if self._channels == 1:  # the same as showing the grey frame on all three channels
            kernel = kernel.sum(1, keepdim=True)
        return kernel.repeat(1, self._stack, 1, 1) / self._stack
