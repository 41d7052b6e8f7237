"""γ, the share of the predicted density that each point owns: about 1 where the label is right."""

import math

import torch
from torch import Tensor

from annotator.noise.kernels import Grid, Kernels, is_point, tiles

BACKGROUND = math.exp(-4.5)  # the background outweighs a point beyond three kernel widths


def gamma(density: Tensor, xy: Tensor, stride: float, width: float) -> Tensor:
    """γ with a background class, which takes the mass that lies far from every point."""
    kernels = Kernels.at(xy, Grid.of(density, stride), width)
    return kernels.read(density / (kernels.draw() + BACKGROUND))


def gamma_without_background(density: Tensor, xy: Tensor, stride: float, width: float) -> Tensor:
    """γ as published: all mass goes to some point, however far. It needs a points × cells array."""
    centres = Grid.of(density, stride).centres(xy.device).to(xy.dtype)
    owner = torch.softmax((xy[..., None, :] - centres).square().sum(-1) / (-2 * width**2), dim=-2)
    return (owner @ density.flatten(-2)[..., None])[..., 0] * is_point(xy)


def image_gamma(density: Tensor, xy: Tensor, stride: float, width: float) -> Tensor:
    """`gamma` for one image of any size."""
    owned = torch.zeros_like(xy[:, 0])
    for tile in tiles(xy, Grid.of(density, stride), width):
        owned[tile.rows] += gamma(density[tile.cells], tile.xy, stride, width)
    return owned
