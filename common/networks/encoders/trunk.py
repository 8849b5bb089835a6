"""torchvision's ResNet-18, with BatchNorm folded into its convolutions.

Folding is faster, and it leaves nothing by which one window of a batch could affect another. A new
run takes the layers from torchvision. Other processes load them into these empty ones, and so are
spared the seconds that importing torchvision takes.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..precision import active_dtype

# ImageNet's statistics by number of channels. Grey takes the mean of the three.
MEAN = {1: [0.449], 3: [0.485, 0.456, 0.406]}
DEVIATION = {1: [0.226], 3: [0.229, 0.224, 0.225]}
WIDTHS = (64, 64, 128, 256, 512)  # channels after the stem, and after each stage


class Normalize(nn.Module):
    """Applies ImageNet's statistics. uint8 [N, H, W, C] -> [N, C, H, W], channels-last."""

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
    """torchvision's BasicBlock, with BatchNorm folded in."""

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
    """The ResNet's stem and its first stages."""

    def __init__(self, channels: int, layers: int, stack: int = 1) -> None:
        self._channels, self._stack = channels, stack
        stem = nn.Conv2d(channels * stack, WIDTHS[0], 7, 2, 3)
        widths = pairwise(WIDTHS[: layers + 1])
        stages = (nn.Sequential(Block(a, b), Block(b, b)) for a, b in widths)
        # Pooling before the ReLU gives the same result for a quarter of the ReLU's work.
        super().__init__(stem, nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True), *stages)

    def convolutions(self) -> Iterator[tuple[str, nn.Conv2d]]:
        """The convolutions in order, under torchvision's names."""
        for name, conv in self.named_modules():
            if isinstance(conv, nn.Conv2d):
                index, _, rest = name.partition(".")
                yield f"layer{int(index) - 2}.{rest}" if rest else "conv1", conv

    def load_torchvision(self, weights: Mapping[str, Tensor]) -> None:
        """Takes the layers of torchvision's model. Raises RuntimeError for another's weights."""
        from torchvision.models import resnet18

        with torch.device("meta"):
            model = resnet18().eval()
        model.fc = nn.Identity()
        kept = {name: w.float() for name, w in weights.items() if not name.startswith("fc.")}
        model.load_state_dict(kept, assign=True)
        for name, conv in self.convolutions():
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            folded = fuse_conv_bn_eval(model.get_submodule(name), model.get_submodule(norm))
            kernel = self._stem(folded.weight) if name == "conv1" else folded.weight
            conv.load_state_dict({"weight": kernel, "bias": folded.bias})

    def _stem(self, kernel: Tensor) -> Tensor:
        if self._channels == 1:  # the same as showing the grey frame on all three channels
            kernel = kernel.sum(1, keepdim=True)
        return kernel.repeat(1, self._stack, 1, 1) / self._stack
