"""The layers of a five-level U-Net."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

_LEVELS = 5
# Both sides of an input must be multiples of this.
STRIDE = 2 ** (_LEVELS - 1)


class UNetLayers(nn.Module):
    """Two convolutions a level, whose width doubles on the way down."""

    def __init__(self, n_channels: int, n_classes: int, width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(_LEVELS)]
        self.down = nn.ModuleList(_block(*pair) for pair in pairwise([n_channels, *widths]))
        rising = list(pairwise(reversed(widths)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, stride=2) for pair in rising)
        self.up = nn.ModuleList(_block(*pair) for pair in rising)
        self.head = nn.Conv2d(width, n_classes, 1)

    def forward(self, planes: torch.Tensor) -> torch.Tensor:
        skipped = []
        for block in self.down[:-1]:
            skipped.append(block(planes))
            planes = nn.functional.max_pool2d(skipped[-1], 2)
        planes = self.down[-1](planes)
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            planes = block(torch.cat([skipped.pop(), enlarge(planes)], dim=1))
        return self.head(planes)

    def freeze(self) -> None:
        """Fold each batch norm into its convolution, which makes prediction faster."""
        self.eval()
        for block in (*self.down, *self.up):
            for layer in block:
                layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), nn.Identity()
        self.to(memory_format=torch.channels_last)


def _block(n_inputs: int, n_outputs: int) -> nn.Sequential:
    return nn.Sequential(_convolution(n_inputs, n_outputs), _convolution(n_outputs, n_outputs))


def _convolution(n_inputs: int, n_outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(n_inputs, n_outputs, 3, padding=1, bias=False),
        nn.BatchNorm2d(n_outputs),
        nn.ReLU(inplace=True),
    )
