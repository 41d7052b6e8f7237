import numpy as np
import pytest
import torch
from pytest import approx

from annotator.noise import moments
from annotator.noise.fitting import fit_sigmoids
from annotator.noise.kernels import Grid
from annotator.noise.moments import Noise
from annotator.noise.sigmoids import SigmoidWeights


@pytest.fixture(scope="module")
def crowds():
    """Denser towards the top, as in a photograph."""
    rng = np.random.default_rng(0)
    return [(rng.random((count, 2)) ** (1, 2) * (1024, 768), (1024, 768)) for count in (60, 150, 300, 600)]


def test_the_fit_lands_near_the_defaults_and_follows_the_exact_weights(crowds):
    fitted, xy, grid = fit_sigmoids(crowds, Noise()), torch.from_numpy(crowds[2][0]), Grid(96, 128, 8)
    assert [curve.midpoint for curve in fitted] == approx([curve.midpoint for curve in SigmoidWeights()], abs=3)
    cells = moments.cell_weights(moments.cell_variance(xy, grid, Noise()), Noise(), 8)
    points = moments.point_weights(moments.mass_variance(xy, grid, Noise()))
    assert (fitted.of_cells(xy, grid) - cells).abs().mean() < 0.06
    assert (fitted.of_points(xy) - points).abs().mean() < 0.13


def test_more_noise_moves_the_midpoints_outwards(crowds):
    slight, severe = fit_sigmoids(crowds, Noise(4, rate=0.01)), fit_sigmoids(crowds, Noise(16, rate=0.2))
    assert [slight.cell.midpoint, severe.cell.midpoint] == approx([23, 41], abs=4)
    assert [slight.point.midpoint, severe.point.midpoint] == approx([14, 26], abs=4)


def test_with_no_noise_the_curves_are_flat(crowds):
    assert [curve(torch.zeros(1)).item() for curve in fit_sigmoids(crowds, Noise(0, rate=0))] == approx(
        [1, 1], abs=0.01
    )


@pytest.mark.parametrize("count", [0, 1, 4])
def test_too_few_labels_give_no_fit(crowds, count):
    assert fit_sigmoids([(crowds[0][0][:count], (1024, 768))], Noise()) is None
