"""Losses for density maps and heat maps. Each is a plain `torch.nn.Module`, for any training loop."""

from annotator.learning.losses.base import DensityLoss
from annotator.learning.losses.baselines import BayesianLoss, L2Loss
from annotator.learning.losses.generalized import GeneralizedLoss
from annotator.learning.losses.heat_map import HeatMapLoss
from annotator.learning.losses.noise_aware import LaplaceLoss, NoiseAwareLoss, Terms
from annotator.learning.losses.registry import make_loss
from annotator.learning.losses.shift import ShiftLoss
from annotator.noise.fitting import fit_sigmoids
from annotator.noise.moments import Noise
from annotator.noise.sigmoids import SigmoidWeights

__all__ = [
    "BayesianLoss",
    "DensityLoss",
    "GeneralizedLoss",
    "HeatMapLoss",
    "L2Loss",
    "LaplaceLoss",
    "Noise",
    "NoiseAwareLoss",
    "ShiftLoss",
    "SigmoidWeights",
    "Terms",
    "fit_sigmoids",
    "make_loss",
]
