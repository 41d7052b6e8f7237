import numpy as np
import pytest
import torch
from pytest import approx

from annotator.labels.findings import Map
from annotator.noise import maps, moments, ownership
from annotator.noise.kernels import NOWHERE, Grid, Kernels
from annotator.noise.moments import Noise
from annotator.noise.sigmoids import SigmoidWeights

NOISE, GRID = Noise(), Grid(8, 8, 8)


def points(*xy):
    return torch.tensor(xy, dtype=torch.float64)


def close(values):
    return approx(values, rel=1e-3)


def test_the_floor():
    assert moments.peak(NOISE.kernel_width, 8) == close(0.0707355)
    assert NOISE.cell_floor(8) == close(1.00070e-4)


def test_one_point_at_distances_of_0_8_16_and_32():
    xy, columns = points((4, 4)), [0, 1, 2, 4]
    variance = moments.cell_variance(xy, GRID, NOISE)[0, columns]
    assert moments.cell_mean(xy, GRID, NOISE)[0, columns].tolist() == close(
        [0.0489708, 0.0419877, 0.0264654, 0.00417738]
    )
    assert variance.tolist() == close([2.50785e-4, 3.30575e-4, 3.33107e-4, 4.39367e-5])
    assert moments.cell_weights(variance, NOISE, 8).tolist() == close([0.28522, 0.23237, 0.23101, 0.69490])


def test_three_points():
    xy, cells = points((20, 20), (30, 24), (44, 12)), ([2, 2, 1], [2, 3, 4])
    assert moments.cell_mean(xy, GRID, NOISE)[cells].tolist() == close([0.0965394, 0.111351, 0.0964495])
    assert moments.cell_variance(xy, GRID, NOISE)[cells].tolist() == close([7.4835e-4, 9.1535e-4, 9.8984e-4])


def test_the_moments_agree_with_simulated_shifts():
    torch.manual_seed(0)
    xy = points((20, 20), (30, 24))
    shifted = xy + NOISE.shift * torch.randn(40_000, 2, 2)
    density = Kernels.at(shifted, GRID, NOISE.kernel_width).draw() * 64 / (2 * np.pi * 144)
    assert density.mean(0)[1:5, 1:5].numpy() == approx(moments.cell_mean(xy, GRID, NOISE)[1:5, 1:5].numpy(), rel=0.02)
    assert density.var(0)[1:5, 1:5].numpy() == approx(
        moments.cell_variance(xy, GRID, NOISE)[1:5, 1:5].numpy(), rel=0.05
    )


@pytest.mark.parametrize("first", [(20, 28), (0, 0), (52, 64)])
def test_a_pair_12_apart_anywhere_in_the_crop(first):
    variance = moments.mass_variance(points(first, (first[0] + 12, first[1])), GRID, NOISE)
    assert variance.tolist() == close([0.036788] * 2)
    assert moments.point_weights(variance).tolist() == close([0.46231] * 2)


@pytest.mark.parametrize(
    ("xs", "expected"), [([30], 0.1), ([30, 30], 0.05), ([30, 42], 0.052999), ([30, 18, 42], 0.035441)]
)
def test_the_published_variance_of_gamma(xs, expected):
    assert moments.published_mass_variance(points(*((x, 3) for x in xs)), GRID, NOISE)[0] == close(expected)


def test_the_laplace_scale_of_a_point_alone():
    assert moments.laplace_scale(moments.published_mass_variance(points((30, 3)), GRID, NOISE)) == close(0.22361)


def test_both_variances_of_gamma_agree_with_simulated_mistakes():
    xy = points((20, 20), (30, 24), (44, 12), (31, 25))
    errors = np.random.default_rng(0).choice([-1, 0, 1], (200_000, 4), p=[0.05, 0.9, 0.05])
    kernels = torch.exp(-torch.cdist(xy, xy).square() / 288).numpy()
    published, neighbours = (errors @ mix.T for mix in (kernels / kernels.sum(1, keepdims=True), kernels - np.eye(4)))
    assert moments.published_mass_variance(xy, GRID, NOISE).numpy() == approx(published.var(0), rel=0.03)
    assert moments.mass_variance(xy, GRID, NOISE).numpy() == approx(neighbours.var(0), rel=0.03)


def test_a_point_alone_has_full_weight():
    xy = points((20, 28), (NOWHERE, NOWHERE))
    assert moments.point_weights(moments.mass_variance(xy, GRID, NOISE))[0] == close(1)
    assert SigmoidWeights().of_points(xy)[0] == 1


def test_the_default_sigmoids():
    cell, point = SigmoidWeights()
    assert cell(torch.tensor([0, 29.4])).tolist() == close([0.09163, 0.545])
    assert point(torch.tensor([12, 20.0])).tolist() == close([0.25696, 0.51])


def test_ownership_near_and_very_far():
    def shares(*xy):
        return ownership.gamma_without_background(torch.ones(1, 1), torch.tensor(xy), 8, 12).tolist()

    assert shares((4.0, 4.0), (16.0, 4.0)) == close([0.62246, 0.37754])
    assert shares((1004.0, 4.0), (1016.0, 4.0)) == approx([1, 0], abs=1e-6)


def test_separable_and_tiled_gamma_equal_the_dense_form():
    torch.manual_seed(0)
    grid = Grid(130, 200, 4)
    density, xy = torch.rand(130, 200).double() / 50, torch.rand(60, 2).double() * points(800, 520)
    kernels = torch.exp(-torch.cdist(xy, grid.centres(xy.device).double()).square() / (2 * 144))
    dense = kernels / (kernels.sum(0) + ownership.BACKGROUND) @ density.flatten()
    assert ownership.gamma(density, xy, 4, 12).numpy() == close(dense.numpy())
    assert ownership.image_gamma(density, xy, 4, 12).numpy() == close(dense.numpy())


def test_label_maps_lie_on_the_predictions_grid():
    like, xy = Map(np.zeros((300, 200), np.float32), 2.0), np.array([[101.0, 301.0], [191.0, 193.0]])
    density = maps.label_density(xy, like).values
    assert density.sum() == close(2)
    assert density[150, 50] == close(density.max())
    weights = maps.cell_weights(xy, like).values
    assert weights[150, 50] < 0.5 and weights[-1, -1] == 1
