"""Values worked out apart from this code."""

import pytest
import torch
from pytest import approx

from annotator.learning.losses import BayesianLoss, GeneralizedLoss, LaplaceLoss, NoiseAwareLoss, ShiftLoss, make_loss
from annotator.learning.losses.generalized import transport, transport_cost
from annotator.noise.kernels import Grid
from annotator.noise.moments import Noise
from annotator.noise.ownership import bayesian_gamma, gamma_without_background
from annotator.noise.sigmoids import SigmoidWeights

PAIR = torch.tensor([[20.0, 28.0], [32.0, 28.0]])
FLAT = torch.full((1, 8, 8), 3 / 64)


def close(values):
    return approx(values, rel=1e-3)


def test_the_published_form():
    loss = NoiseAwareLoss(sigmoids=SigmoidWeights(), background=False)
    assert gamma_without_background(FLAT[0], PAIR, 8, 12).tolist() == close([1.25598, 1.74402])
    assert [term.item() for term in loss.terms(FLAT, [PAIR])] == close([0.028495, 0.25696, 0.9])
    assert loss(FLAT, [PAIR]).item() == close(1.18546)


@pytest.mark.parametrize(("total", "expected"), [(104, 0), (110, 5), (90, 5)])
def test_the_count_term_tolerates_the_rate_of_mistakes(total, expected):
    terms = NoiseAwareLoss().terms(FLAT * total / 3, [torch.rand(100, 2) * 64])
    assert terms.total.item() == approx(expected, abs=1e-3)


def test_the_bayesian_loss():
    gamma = bayesian_gamma(FLAT[0], PAIR, 8, 8, 48)
    assert [*gamma.tolist(), 3 - gamma.sum().item()] == close([0.83153, 0.88694, 1.28153])
    assert BayesianLoss(background_distance=48)(FLAT, [PAIR]).item() == close(1.56305)


@pytest.mark.parametrize(("count", "expected"), [(9, 9 + 6), (10, 9), (11, 10)])
def test_the_trimmed_bayesian_loss_drops_the_worst_tenth(count, expected):
    density, xy = torch.zeros(1, 1, 200), torch.tensor([[4.0 + 128 * number, 4] for number in range(count)])
    density[0, 0, 0] = 8
    assert BayesianLoss(background_distance=100, trimmed=True)(density, [xy]).item() == close(expected)


def test_the_generalized_loss():
    density, xy, grid = torch.tensor([[[0.5, 0.2], [0.2, 0.1]]]), torch.tensor([[[4.0, 4.0]]]), Grid(2, 2, 8)
    mass = density.flatten(1)
    of_cells, of_points, plan = transport(mass, xy, grid)
    moved = 0.505 * ((mass * (1 - (-2 * of_cells).exp())).sum() + 1 - (-2 * of_points).exp())
    assert transport_cost(xy, grid).flatten().tolist() == close([0, 1.4821, 1.3010, 2.2495])
    assert [(plan * mass)[0, 0, 0].item(), moved.item()] == close([0.7028, 0.2771])
    assert GeneralizedLoss()(density, xy).item() == close(0.3146)


@pytest.mark.parametrize(("published", "scale"), [(True, 0.22361), (False, 0.070711)])
def test_the_laplace_loss_of_a_point_alone(published, scale):
    loss = LaplaceLoss(background=False, published_variance=published)
    assert loss(FLAT, [PAIR[:1]]).item() == close((3 - 1) / scale)


def test_the_published_variance_trusts_a_point_alone_least():
    point = NoiseAwareLoss(published_variance=True).terms(FLAT * 0, [PAIR[:1]]).point
    assert point.item() == close((0.01 / 0.11) ** 0.5)


def test_with_no_noise_every_weight_is_one():
    exact = Noise(shift=0, rate=0)
    terms = NoiseAwareLoss(noise=exact).terms(FLAT * 0, [PAIR])
    assert terms.cell.item() == close(make_loss("l2", 8)(FLAT * 0, [PAIR]).item())
    assert terms.point.item() == close(2)
    forms = [ShiftLoss(noise=exact, form=form)(FLAT, [PAIR]).item() for form in ("diagonal", "low-rank", "full")]
    assert forms == close([forms[0]] * 3)


def test_mass_far_from_every_point_costs_its_weight():
    density = torch.zeros(1, 32, 32)
    density[0, -1, -1] = 0.5
    extra = NoiseAwareLoss().terms(density, [PAIR]).point - NoiseAwareLoss().terms(density * 0, [PAIR]).point
    assert extra.item() == close(0.5)
