"""torchvision's ResNet-18, with BatchNorm folded into the convolutions.

Folding is faster, and it leaves nothing by which one window of a batch could affect another.
"""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.models import resnet18

from ..errors import DrqnError
from ..records import Spaces
from ..settings import Settings
from .encoder import Encoder, FlattenMap, image_channels
from .precision import active_dtype
from .pretrained import read_weights

# ImageNet's statistics by number of channels. Grey takes the mean of the three.
MEAN = {1: [0.449], 3: [0.485, 0.456, 0.406]}
DEVIATION = {1: [0.226], 3: [0.229, 0.224, 0.225]}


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


def fold(model: nn.Module, layers: int, channels: int, stack: int = 1) -> nn.Sequential:
    """The stem and first stages of a torchvision ResNet-18, which is changed in place."""
    model.eval()
    for module in list(model.modules()):
        for (name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, nn.Identity())
    stem, _, relu, pool, *stages = model.children()
    assert isinstance(stem, nn.Conv2d)
    if channels == 1:  # the same as showing the grey frame on all three channels
        stem.weight = nn.Parameter(stem.weight.detach().sum(1, keepdim=True))
    stem.weight = nn.Parameter(stem.weight.detach().repeat(1, stack, 1, 1) / stack)
    # Pooling before the ReLU gives the same result for a quarter of the ReLU's work.
    return nn.Sequential(stem, pool, relu, *stages[:layers])


class ResNet18(Encoder):
    def __init__(self, spaces: Spaces, settings: Settings) -> None:
        channels = image_channels(spaces, "resnet18")
        if channels not in MEAN:
            raise DrqnError(
                f"--encoder resnet18 needs grey or RGB images, not {channels} channels; "
                "use --encoder nature."
            )
        # A frozen trunk sees one frame at a time, and it is the features that are stacked.
        stack = settings.frame_stack if settings.fine_tune else 1
        folded = partial(fold, layers=settings.resnet_layers, channels=channels, stack=stack)
        trunk = folded(resnet18())
        pooling = nn.AdaptiveAvgPool2d(1) if settings.resnet_pool else nn.Identity()
        stages = nn.Sequential(Normalize(channels), trunk, pooling, FlattenMap())
        split = 1 if settings.fine_tune else len(stages)
        super().__init__(stages[:split], stages[split:])
        self._settings, self._folded = settings, folded

    def initialize(self, sample: Tensor) -> None:
        source, model = self._settings.resnet_weights, resnet18()
        try:
            model.load_state_dict(read_weights(source))
        except RuntimeError as error:
            raise DrqnError(f"{source} does not hold a torchvision ResNet-18's weights.") from error
        trunk = (self.learned if self._settings.fine_tune else self.fixed).get_submodule("1")
        trunk.load_state_dict(self._folded(model).state_dict())
