"""The half of the default network that looks at the image alone."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from annotator.learning.blocks import Conv, Merge, Residual, map_head
from annotator.learning.trunk import WIDTHS, Trunk

FEATURES = 48
DEEPEST_STRIDE = 32
ERROR_PATCH = 8  # cells a side over which the error map is meant to be summed
MEAN_COLOUR = (124, 116, 104)  # ImageNet's; also what lies beyond an image's border
_DEVIATION = (58.4, 57.1, 57.4)
_UNIT = 0.02  # objects per cell for an output of 1, which keeps the outputs near 1 in a crowd


class Sight(NamedTuple):
    """What the counter sees, at stride 4."""

    features: Tensor  # (B, FEATURES, H, W)
    density: Tensor  # (B, H, W) objects per cell
    heat: Tensor  # (B, H, W) logits of a peak on each object
    error: Tensor  # (B, H, W) the expected error of the density, to be summed over a patch


class Counter(nn.Module):
    """A trunk, a stage for wide context and a top-down path. Every layer is local, so that tiles agree."""

    mean: Tensor
    deviation: Tensor
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(MEAN_COLOUR).float().view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(_DEVIATION).view(3, 1, 1), persistent=False)
        self.register_buffer("unit", torch.tensor(_UNIT))  # kept with the weights, so that a count's bias can be undone
        self.trunk = Trunk()
        fine, middle, coarse = WIDTHS
        self.context = nn.Sequential(Residual(coarse, 128, 2), Residual(128, 128))
        self.merges = nn.ModuleList([Merge(128, coarse, 128), Merge(128, middle, 80), Merge(80, fine, FEATURES)])
        self.refine = Conv(FEATURES, FEATURES)
        self.maps = map_head(FEATURES, [-3.0, -4.0, -3.0])
        self.zoom = nn.Sequential(Conv(coarse, 64, 1), nn.AvgPool2d(2), Conv(64, 64), map_head(64, [0.0, 0.0]))

    def levels(self, pixels: Tensor) -> list[Tensor]:
        """`pixels` is (B, 3, H, W) RGB from 0 to 255, with sides that are multiples of 32."""
        return self.trunk((pixels - self.mean) / self.deviation)

    def decode(self, levels: list[Tensor]) -> Sight:
        features = self.context(levels[-1])
        for merge, level in zip(self.merges, reversed(levels), strict=True):
            features = merge(features, level)
        features = features + self.refine(features)
        density, heat, error = self.maps(features).float().unbind(1)
        return Sight(features, self.unit * functional.softplus(density), heat, _UNIT * functional.softplus(error))

    def zoom_votes(self, levels: list[Tensor]) -> Tensor:
        """(B, 2, H/32, W/32): by how many octaves the objects look too large, and the log of that vote's weight."""
        return self.zoom(levels[-1]).float()

    def forward(self, pixels: Tensor) -> tuple[Sight, Tensor]:
        levels = self.levels(pixels)
        return self.decode(levels), self.zoom_votes(levels)


def counted_votes(votes: Tensor) -> Tensor:
    """(B,) the octaves by which each image's objects look too large."""
    octaves, weights = votes.flatten(2).unbind(1)
    return (octaves * weights.softmax(-1)).sum(-1)
