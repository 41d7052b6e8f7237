import pytest
import torch
from pytest import approx

from annotator.learning.losses import NoiseAwareLoss
from annotator.noise.ownership import gamma_without_background
from annotator.noise.sigmoids import SigmoidWeights

PAIR = torch.tensor([[20.0, 28.0], [32.0, 28.0]])
FLAT = torch.full((1, 8, 8), 3 / 64)
FORMS = [NoiseAwareLoss(), NoiseAwareLoss(sigmoids=SigmoidWeights(), background=False)]


def test_the_published_form_gives_the_reference_values():
    loss = FORMS[1]
    assert gamma_without_background(FLAT[0], PAIR, 8, 12).tolist() == approx([1.25598, 1.74402], rel=1e-3)
    assert [term.item() for term in loss.terms(FLAT, [PAIR])] == approx([0.028495, 0.25696, 0.9], rel=1e-3)
    assert loss(FLAT, [PAIR]).item() == approx(1.18546, rel=1e-3)


@pytest.mark.parametrize(("total", "expected"), [(104, 0), (110, 5), (90, 5)])
def test_the_count_term_tolerates_the_rate_of_mistakes(total, expected):
    terms = NoiseAwareLoss().terms(FLAT * total / 3, [torch.rand(100, 2) * 64])
    assert terms.total.item() == approx(expected, abs=1e-3)


@pytest.mark.parametrize("loss", FORMS)
def test_with_no_points_the_loss_is_the_predicted_mass(loss):
    assert loss(FLAT, [torch.empty(0, 2)]).item() == approx(3)


@pytest.mark.parametrize("loss", FORMS)
def test_a_batch_is_the_mean_of_its_images(loss):
    torch.manual_seed(0)
    density, points = torch.rand(3, 1, 8, 8) / 10, [PAIR, torch.empty(0, 2), torch.rand(7, 2) * 64]
    alone = [loss(one[None], [xy]).item() for one, xy in zip(density, points, strict=True)]
    assert loss(density, points).item() == approx(sum(alone) / 3, rel=1e-4)


@pytest.mark.parametrize("loss", FORMS)
def test_gradients(loss):
    torch.manual_seed(0)
    density = torch.rand(1, 8, 8, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda cells: loss(cells / 5, [PAIR]), density)


def test_mass_far_from_every_point_costs_its_weight():
    density = torch.zeros(1, 32, 32)
    density[0, -1, -1] = 0.5
    extra = NoiseAwareLoss().terms(density, [PAIR]).point - NoiseAwareLoss().terms(density * 0, [PAIR]).point
    assert extra.item() == approx(0.5, rel=1e-3)
