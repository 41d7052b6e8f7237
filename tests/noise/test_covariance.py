import math

import numpy as np
import pytest
import torch
from pytest import approx
from scipy.integrate import quad
from scipy.stats import ncx2

from annotator.noise.covariance import cell_covariance, most_uncertain, one_point_log_density, quadratic_form
from annotator.noise.kernels import Grid, Kernels
from annotator.noise.moments import Noise, cell_variance, peak

NOISE = Noise()


def double(*values):
    return torch.tensor(values, dtype=torch.float64)


POINTS, CELLS = double((20, 20), (30, 24), (44, 12)), double((20, 20), (28, 20), (36, 12))


def test_cells_on_one_side_of_a_point_rise_together_and_opposite_ones_do_not():
    covariance = cell_covariance(double((0, 0)), double((0, 0), (8, 0), (-8, 0)), 8, NOISE)
    assert [covariance[0, 1], covariance[1, 2]] == approx([1.78777e-4, -6.45327e-5], rel=1e-3)


def test_three_points():
    covariance = cell_covariance(POINTS, CELLS, 8, NOISE)
    assert covariance.diagonal().tolist() == approx([7.4835e-4, 9.1535e-4, 9.8984e-4], rel=1e-3)
    assert covariance[[0, 0, 1], [1, 2, 2]].tolist() == approx([5.9917e-4, 1.4539e-4, 6.1930e-4], rel=1e-3)


def test_the_three_quadratic_forms():
    covariance, residual = cell_covariance(POINTS, CELLS, 8, NOISE), double(0.01, -0.02, 0.015)
    cells, used = most_uncertain(covariance.diagonal(), 0.6, 100)
    assert cells[used].tolist() == [2, 1]
    kept = [torch.eye(3), torch.block_diag(torch.ones(1, 1), torch.ones(2, 2)), torch.ones(3, 3)]
    forms = [quadratic_form(residual, covariance * mask, NOISE.cell_floor(8)).item() for mask in kept]
    assert forms == approx([0.71823, 1.55043, 3.56957], rel=1e-3)


def test_ties_go_to_the_lower_cell_and_exactly_the_share_is_not_enough():
    cells, used = most_uncertain(torch.ones(4), 0.5, 100)
    assert cells[used].tolist() == [0, 1, 2]


def test_with_no_shift_nothing_varies():
    assert cell_covariance(POINTS, CELLS, 8, Noise(shift=0)).abs().max() < 1e-15


def test_the_covariance_agrees_with_simulated_shifts_and_with_the_variance():
    torch.manual_seed(0)
    grid = Grid(5, 6, 8)
    density = Kernels.at(POINTS + 8 * torch.randn(50_000, 3, 2), grid, 12).draw().flatten(1) * peak(12, 8)
    covariance = cell_covariance(POINTS, grid.centres(POINTS.device).double(), 8, NOISE)
    assert covariance.numpy() == approx(density.T.cov().numpy(), abs=2e-5)
    assert covariance.diagonal().numpy() == approx(cell_variance(POINTS, grid, NOISE).flatten().numpy())


@pytest.mark.parametrize(("distance", "expected"), [(0, 0.21022), (8, 0.36430), (16, 0.69688)])
def test_the_chance_that_a_kernel_is_below_half_its_peak(distance, expected):
    def density(height):
        return one_point_log_density(double(height), distance, NOISE).exp().item()

    places = np.random.default_rng(0).normal((distance, 0), 8, (200_000, 2))
    assert quad(density, 0, 0.5)[0] == approx(expected, rel=1e-3)
    assert quad(density, 0, 1)[0] == approx(1, rel=1e-3)
    assert (np.exp(-np.square(places).sum(1) / 288) < 0.5).mean() == approx(expected, rel=0.02)


def test_the_density_does_not_overflow_far_from_the_point():
    height = math.exp(-(300**2) / 288)
    expected = ncx2.logpdf(-4.5 * math.log(height), 2, 300**2 / 64) + math.log(4.5 / height)
    assert one_point_log_density(double(height), 300, NOISE).item() == approx(expected)
