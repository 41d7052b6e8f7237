"""The maps that can be laid over an image."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from annotator.labels.findings import Map

if TYPE_CHECKING:
    from annotator.learning.prediction import Prediction


class MapKind(StrEnum):
    DENSITY = "density"
    RESIDUAL = "residual"  # predicted minus labelled
    VARIANCE = "variance"  # of the labels, were they clicked again
    WEIGHTS = "weights"  # of the loss
    UNCERTAINTY = "uncertainty"  # the model's

    @property
    def follows_labels(self) -> bool:
        return self not in (MapKind.DENSITY, MapKind.UNCERTAINTY)


def maps_of(weights: Path) -> tuple[MapKind, ...]:
    return tuple(MapKind)


def make_map(kind: MapKind, prediction: "Prediction", xy: np.ndarray) -> Map:
    from annotator.noise.maps import cell_weights, label_density, label_variance

    density = prediction.density
    match kind:
        case MapKind.DENSITY:
            return density
        case MapKind.RESIDUAL:
            return Map(density.values - label_density(xy, density).values, density.cell)
        case MapKind.VARIANCE:
            return label_variance(xy, density)
        case MapKind.WEIGHTS:
            return cell_weights(xy, density)
        case MapKind.UNCERTAINTY:
            return prediction.uncertainty
