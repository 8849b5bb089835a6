"""The convolutions of DQN (Mnih and others, Nature 2015)."""

import torch
from torch import Tensor, nn

from ..records import Spaces
from ..settings import Settings
from .encoder import Encoder, FlattenMap, image_channels
from .precision import active_dtype


class Patches(nn.Module):
    """uint8 [N, H, W, C] -> [N, 16 C, H / 4, W / 4] in [0, 1]: each 4×4 patch becomes channels.

    On these, a 2×2 convolution equals the usual 8×8 one of stride 4, and runs twice as fast.
    """

    def forward(self, frames: Tensor) -> Tensor:
        count, height, width, channels = frames.shape
        rows, columns = height // 4, width // 4
        lines = frames[:, : 4 * rows, : 4 * columns].contiguous().flatten(2)
        words = lines.view(torch.int32).view(count, rows, 4, columns, channels)  # 4 bytes a move
        patches = words.transpose(2, 3).flatten(3).contiguous().view(torch.uint8)
        return patches.permute(0, 3, 1, 2).to(active_dtype(frames.device)).div_(255)


class NatureCnn(Encoder):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        layers = nn.Sequential(
            nn.Conv2d(16 * image_channels(spaces, "nature"), 32, 2),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(inplace=True),
            FlattenMap(),
        )
        super().__init__(Patches(), layers)
