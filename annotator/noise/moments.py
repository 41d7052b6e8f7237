"""What label noise does to a density map and to the mass of each point, and the loss weights that follow."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from annotator.noise.kernels import Grid, Kernels

_CELL_FLOOR = 0.02  # of one kernel's squared peak
_POINT_FLOOR = 0.01


@dataclass(frozen=True)
class Noise:
    """The assumed noise. Lengths are standard deviations, in pixels of the image that the network sees."""

    shift: float = 8.0
    kernel_width: float = 12.0
    rate: float = 0.05  # the chance of a missing point, and equally of a duplicate

    @property
    def blurred_width(self) -> float:
        """The width of a kernel averaged over the shifts."""
        return math.hypot(self.shift, self.kernel_width)

    def cell_floor(self, stride: float) -> float:
        """The variance that every cell is given, so that cells far from all points have a finite weight."""
        return _CELL_FLOOR * _peak(self.kernel_width, stride) ** 2


def _peak(width: float, stride: float) -> float:
    return stride**2 / (2 * math.pi * width**2)


def cell_mean(xy: Tensor, grid: Grid, noise: Noise) -> Tensor:
    """The expected density, in objects per cell; mass beyond the border is lost."""
    return _peak(noise.blurred_width, grid.stride) * Kernels.at(xy, grid, noise.blurred_width).draw()


def cell_variance(xy: Tensor, grid: Grid, noise: Noise) -> Tensor:
    """The variance of each cell's density under random shifts of the points."""
    width = math.sqrt(noise.shift**2 + noise.kernel_width**2 / 2)
    square = _peak(width, grid.stride) * _peak(noise.kernel_width, grid.stride) / 2 * Kernels.at(xy, grid, width).draw()
    squared_means = Kernels.at(xy, grid, noise.blurred_width / math.sqrt(2)).draw()
    return (square - _peak(noise.blurred_width, grid.stride) ** 2 * squared_means).clamp(min=0)


def mass_variance(xy: Tensor, grid: Grid, noise: Noise) -> Tensor:
    """The variance of each point's γ when its neighbours may be missing or duplicated; 0 for a point alone."""
    # The sum over pairs of exp(−d²/kernel_width²) is the overlap of kernels half as wide, which separates.
    width = noise.kernel_width / 2
    stride, margin = 0.8 * width, 4 * width
    rows, columns = (math.ceil((count * grid.stride + 2 * margin) / stride) for count in (grid.rows, grid.columns))
    kernels = Kernels.at(xy + margin, Grid(rows, columns, stride), width)
    pairs = kernels.read(kernels.draw()) * stride**2 / (math.pi * width**2)
    return 2 * noise.rate * (pairs - 1).clamp(min=0)


def cell_weights(variance: Tensor, noise: Noise, stride: float) -> Tensor:
    """Inverse variance, scaled into (0, 1]."""
    floor = noise.cell_floor(stride)
    return floor / (floor + variance)


def point_weights(variance: Tensor) -> Tensor:
    """Inverse Laplace scale, scaled into (0, 1]."""
    return torch.sqrt(_POINT_FLOOR / (_POINT_FLOOR + variance))
