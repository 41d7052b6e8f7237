"""The noise-aware loss for density maps (Wan, Wu and Chan, 2023), for any training loop."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from annotator.noise import moments, ownership
from annotator.noise.kernels import NOWHERE, Grid, Kernels, is_point
from annotator.noise.moments import Noise
from annotator.noise.sigmoids import SigmoidWeights


class Terms(NamedTuple):
    """One value for each image."""

    cell: Tensor
    point: Tensor
    total: Tensor


class NoiseAwareLoss(nn.Module):
    """A weighted cell term, a weighted point term, and a count term that tolerates the assumed rate of mistakes.

    The defaults use the exact weights and a background class, and run on separable kernels. Passing
    `sigmoids=SigmoidWeights(), background=False` gives the published form, which needs points × cells arrays.
    """

    def __init__(
        self,
        stride: float = 8,
        noise: Noise | None = None,
        *,
        cell_weight: float = 1.0,
        point_weight: float = 1.0,
        sigmoids: SigmoidWeights | None = None,
        background: bool = True,
    ) -> None:
        super().__init__()
        self.stride, self.noise = stride, noise or Noise()
        self.cell_weight, self.point_weight = cell_weight, point_weight
        self.sigmoids, self.background = sigmoids, background

    def forward(self, density: Tensor, points: Tensor | Sequence[Tensor]) -> Tensor:
        """`density` is (B, H, W) or (B, 1, H, W), in objects per cell; `points` holds an (N, 2) x, y for each image."""
        return self.each(density, points).mean()

    def each(self, density: Tensor, points: Tensor | Sequence[Tensor]) -> Tensor:
        """The loss of each image."""
        cell, point, total = self.terms(density, points)
        return self.cell_weight * cell + self.point_weight * point + total

    def terms(self, density: Tensor, points: Tensor | Sequence[Tensor]) -> Terms:
        density = density.flatten(0, -3).to(torch.promote_types(density.dtype, torch.float32))
        xy = (points if isinstance(points, Tensor) else _padded(points)).to(density).detach()
        grid, real, noise = Grid.of(density, self.stride), is_point(xy), self.noise
        with torch.autocast(density.device.type, enabled=False):
            if self.sigmoids:
                cell_weights, point_weights = self.sigmoids.of_cells(xy, grid), self.sigmoids.of_points(xy)
            else:
                cell_weights = moments.cell_weights(moments.cell_variance(xy, grid, noise), noise, self.stride)
                point_weights = moments.point_weights(moments.mass_variance(xy, grid, noise))
            target = Kernels.at(xy, grid, noise.blurred_width).normalised().draw()
            owned = ownership.gamma if self.background else ownership.gamma_without_background
            gamma = owned(density, xy, self.stride, noise.kernel_width)
        labelled, predicted = real.sum(-1), density.sum((-2, -1))
        any_points = labelled > 0  # with none, the count term alone is the whole predicted mass
        point = (point_weights * (gamma - 1).abs() * real).sum(-1) + (predicted - gamma.sum(-1)) * any_points
        cell = (cell_weights * (density - target).square()).sum((-2, -1)) * any_points
        return Terms(cell, point, ((predicted - labelled).abs() - noise.rate * labelled).clamp(min=0))


def _padded(points: Sequence[Tensor]) -> Tensor:
    # One row of padding always, so that a batch of empty images still has a point axis.
    rows = [nn.functional.pad(xy.reshape(-1, 2).double(), (0, 0, 0, 1), value=NOWHERE) for xy in points]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=NOWHERE)
