"""The convolutions of DQN (Mnih and others, Nature 2015)."""

import torch
from torch import Tensor, nn

from ...config.network import NetworkSettings
from ...types import Spaces
from ..precision import active_dtype
from .base import Encoder, FlattenMap, image_channels

PIXEL_SCALE = 64  # about the spread of pixel values


def patches(frames: Tensor) -> Tensor:
    """Frames with each 4×4 patch as channels. uint8 [N, H, W, C] -> [N, 16 C, H / 4, W / 4].

    On these, a 2×2 convolution equals the usual 8×8 one of stride 4, and runs twice as fast.
    """
    count, height, width, channels = frames.shape
    rows, columns = height // 4, width // 4
    if torch.compiler.is_exporting():  # ONNX cannot view bytes as words
        cells = frames[:, : 4 * rows, : 4 * columns].float().reshape(count, rows, 4, columns, -1)
        return cells.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)
    lines = frames[:, : 4 * rows, : 4 * columns].contiguous().flatten(2)
    words = lines.view(torch.int32).view(count, rows, 4, columns, channels)  # 4 bytes a move
    return words.transpose(2, 3).flatten(3).contiguous().view(torch.uint8).permute(0, 3, 1, 2)


class Foreground(nn.Module):
    """Patches less the background, beside which a ball of three pixels would go unnoticed."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.background = nn.Parameter(patches(torch.zeros(1, *shape, dtype=torch.uint8)).float())

    def forward(self, frames: Tensor) -> Tensor:
        dtype = active_dtype(frames.device)
        return patches(frames).to(dtype).sub_(self.background.to(dtype)).div_(PIXEL_SCALE)


class NatureCnn(Encoder):
    """An encoder of DQN's three convolutions, on frames less their background."""

    frozen: Foreground
    trainable: nn.Sequential

    def __init__(self, spaces: Spaces, settings: NetworkSettings) -> None:
        channels = 16 * settings.frame_stack * image_channels(spaces, "nature")
        layers = nn.Sequential()
        for conv in (nn.Conv2d(channels, 32, 2), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3)):
            assert conv.bias is not None
            nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
            nn.init.zeros_(conv.bias)
            layers.extend([conv, nn.ReLU(inplace=True)])
        super().__init__(Foreground(spaces.obs_shape), layers.append(FlattenMap()))

    def initialize(self, sample: Tensor) -> None:
        if len(sample):
            self.frozen.background.copy_(patches(sample).median(dim=0).values)
