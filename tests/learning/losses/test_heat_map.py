import pytest
import torch
from pytest import approx
from torch.nn.functional import mse_loss

from annotator.learning.losses import HeatMapLoss
from annotator.noise.kernels import Grid, Kernels


def targets(xy, side=16, width=2.0):
    return Kernels.at(xy[..., None, :], Grid(side, side, 1), width).draw()


@pytest.fixture
def sample():
    torch.manual_seed(0)
    return torch.randn(2, 3, 16, 16, dtype=torch.float64) / 4, torch.rand(2, 3, 2, dtype=torch.float64) * 16


def test_the_reference_values():
    loss, xy = HeatMapLoss(2, 2), torch.tensor([[0.5, 0.5]])
    assert loss.each(torch.full((1, 1, 1), 0.5), xy).item() == approx(0, abs=1e-9)
    assert loss.each(torch.full((1, 1, 1), 1.5), xy).item() == approx(0.02 / (0.02 + 1 / 12)) == approx(0.19355, 1e-3)


def test_the_target_and_weight_agree_with_simulated_shifts():
    torch.manual_seed(0)
    xy = torch.tensor([[3.5, 4.2], [5.0, 2.0]])
    heat = targets(xy + 2 * torch.randn(20_000, 2, 2), side=8).sum(1)
    maps = (heat.mean(0) + 1).requires_grad_()
    slope = torch.autograd.grad(HeatMapLoss(2, 2).each(maps, xy), maps)[0]
    assert (slope * 64 / 2).numpy() == approx((0.02 / (0.02 + heat.var(0))).numpy(), rel=0.06)


def test_with_no_shift_it_is_the_squared_error(sample):
    maps, xy = sample
    plain = mse_loss(maps, targets(xy)).item()
    assert [HeatMapLoss(2, 0)(maps, targets(xy)).item(), HeatMapLoss(2, 0).at_points(maps, xy).item()] == approx(
        [plain] * 2
    )


@pytest.mark.parametrize("hinge", [None, 0.05])
def test_drawn_targets_points_and_pixels_all_agree(sample, hinge):
    maps, xy = sample
    value = HeatMapLoss(2, hinge=hinge)(maps, targets(xy)).item()
    assert HeatMapLoss(2, hinge=hinge).at_points(maps, xy).item() == approx(value)
    assert HeatMapLoss(8, 4, stride=4, hinge=hinge).at_points(maps, 4 * xy).item() == approx(value)


def test_an_unlabelled_joint_teaches_nothing(sample):
    maps, xy = sample
    weight = torch.ones(2, 3, 1)
    weight[0, 1], xy[0, 1] = 0, torch.nan
    slope = torch.autograd.grad(HeatMapLoss(2).at_points(maps.requires_grad_(), xy, weight), maps)[0]
    assert (slope.abs().sum((2, 3)) > 0).tolist() == [[True, False, True], [True] * 3]


def test_the_hinge_lets_the_background_go_below_zero():
    loss, xy = HeatMapLoss(1, hinge=0.05), torch.tensor([[8.0, 8.0]])
    maps, lowered = torch.zeros(2, 1, 16, 16)
    lowered[0, :3] = -5
    assert loss.each(lowered, xy) == loss.each(maps, xy) < loss.each(-lowered, xy)


def test_gradients(sample):
    maps, xy = sample
    loss = HeatMapLoss(2, hinge=0.05)
    both = lambda cells: (loss(cells, targets(xy)), loss.at_points(cells, xy))  # noqa: E731
    assert torch.autograd.gradcheck(both, maps.requires_grad_(), fast_mode=True)
