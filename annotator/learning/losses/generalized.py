"""The generalized loss of Wan, Liu and Chan (2021): unbalanced optimal transport from the cells to the points."""

import math

import torch
from torch import Tensor

from annotator.learning.losses.base import DensityLoss, noise_weights
from annotator.noise.kernels import Grid, is_point
from annotator.noise.moments import Noise
from annotator.noise.sigmoids import SigmoidWeights

_BLUR = 0.01  # the last temperature, ε
_REACH = 0.5  # the price of making or dropping mass, ρ
_MARGINS = 0.1  # the weight of the point and cell terms, τ
_LEAST_DENSITY = 1e-30


class GeneralizedLoss(DensityLoss):
    """With `noise` or `sigmoids`, its point and cell terms get the weights of the noise-aware loss.

    Lengths count in units of the map's longer side. It needs points × cells arrays.
    """

    gain = 5.0

    def __init__(
        self, stride: float = 8, noise: Noise | None = None, *, sigmoids: SigmoidWeights | None = None
    ) -> None:
        super().__init__(stride)
        self.noise, self.sigmoids = noise, sigmoids

    def _labelled(self, density: Tensor, xy: Tensor, grid: Grid) -> Tensor:
        mass, real = density.flatten(1), is_point(xy)
        with torch.no_grad():
            of_cells, of_points, plan = transport(mass, xy, grid)
        moved = (mass * -torch.expm1(-of_cells / _REACH)).sum(-1) - (torch.expm1(-of_points / _REACH) * real).sum(-1)
        point = ((plan @ mass[..., None])[..., 0] - 1).abs() * real
        cell = (plan.sum(1) * mass.detach() - mass).square()
        if self.noise or self.sigmoids:
            cell_weights, point_weights = noise_weights(xy, grid, self.noise or Noise(), self.sigmoids)
            cell, point = cell * cell_weights.flatten(1), point * point_weights
        return (_REACH + _BLUR / 2) * moved + _MARGINS * (point.sum(-1) + cell.sum(-1))


def transport_cost(xy: Tensor, grid: Grid) -> Tensor:
    """(..., N, P). A move costs more near the top of the image, where objects are far away and small."""
    side = max(grid.rows, grid.columns) * grid.stride
    perspective = 0.5 * side + 0.1 * (grid.centres(xy.device)[:, 1] + xy[..., 1, None])
    return grid.squared_distances(xy).sqrt_().div_(perspective).expm1_()


def transport(mass: Tensor, xy: Tensor, grid: Grid) -> tuple[Tensor, Tensor, Tensor]:
    """The potentials of the cells, (B, P), and of the points, (B, N), and the plan for each unit of mass, (B, N, P)."""
    real = is_point(xy)
    xy = torch.where(real[..., None], xy, grid.stride / 2)  # on the first cell, so that it widens no bounding box
    real = real | ~real.any(-1, keepdim=True)  # an image with no points must still give numbers
    cost = transport_cost(xy, grid)
    log_cells, log_points = mass.clamp(min=_LEAST_DENSITY).log(), real.to(mass.dtype).log()

    def updated(of_cells: Tensor, of_points: Tensor, heat: Tensor) -> tuple[Tensor, Tensor]:
        damping, falloff = -heat * _REACH / (_REACH + heat), -1 / heat[..., None]
        return (
            damping * torch.addcmul((log_points + of_points / heat)[..., None], cost, falloff).logsumexp(1),
            damping * torch.addcmul((log_cells + of_cells / heat)[:, None], cost, falloff).logsumexp(2),
        )

    centres, longer = grid.centres(xy.device), max(grid.rows, grid.columns)
    box = xy.amax(1).maximum(centres[-1]) - xy.amin(1).minimum(centres[0])
    span = (box.norm(dim=-1, keepdim=True) / (longer * grid.stride)).clamp(min=_BLUR)
    cold = torch.full_like(span, _BLUR)
    # Every image takes as many rounds as the widest box could need, and sits out those below the last temperature.
    halvings = math.ceil(math.log2(math.hypot(grid.rows + 2, grid.columns + 2) / longer / _BLUR))
    of_cells, of_points = updated(torch.zeros_like(log_cells), torch.zeros_like(log_points), span)
    for heat in (span, *(span / 2**halving for halving in range(halvings)), cold):
        step = 0.5 * (heat >= cold).to(heat.dtype)
        for potentials, new in zip((of_cells, of_points), updated(of_cells, of_points, heat), strict=True):
            potentials.lerp_(new, step)
    of_cells, of_points = updated(of_cells, of_points, cold)
    plan = (of_cells[:, None] + of_points[..., None]).sub_(cost).div_(_BLUR).add_(log_points[..., None]).exp_()
    return of_cells, of_points, plan
