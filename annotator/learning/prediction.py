"""Running the counter over an image of any size, in tiles that fade into each other."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import cv2
import numpy as np
import torch
from torch import Tensor

from annotator.errors import CancelledError
from annotator.labels.findings import Map
from annotator.learning.counter import DEEPEST_STRIDE, ERROR_PATCH, FEATURES, MEAN_COLOUR, Sight
from annotator.learning.devices import mixed_precision
from annotator.learning.model import Model
from annotator.learning.resizing import resized
from annotator.learning.scaling import working_scale
from annotator.noise.maps import STRIDE

TILE = 2048  # px at the working scale, at most
_OVERLAP = 384
_BLIND = 128  # px along a tile's cut edge that lack context and get no weight


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the counter saw in one image. The maps of `sight` run on past the image to a multiple of 32 px."""

    sight: Sight  # a batch of one, on the CPU
    scale: float
    size: tuple[int, int]  # the image's width and height

    def _map(self, cells: Tensor) -> Map:
        columns, rows = (math.ceil(side * self.scale / STRIDE) for side in self.size)
        return Map(cells[0, :rows, :columns].numpy(), STRIDE / self.scale)

    @cached_property
    def count(self) -> float:
        return float(self.sight.density.sum())

    @property
    def density(self) -> Map:
        """Objects per cell."""
        return self._map(self.sight.density)

    @cached_property
    def heat(self) -> Map:
        """Near 1 on the centre of a sure object."""
        return self._map(self.sight.heat.sigmoid())

    @property
    def uncertainty(self) -> Map:
        """The error, in objects, that the model expects of its count in the patch around each cell."""
        error = self._map(self.sight.error)
        return Map(cv2.blur(error.values, (ERROR_PATCH + 1,) * 2) * ERROR_PATCH**2, error.cell)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.sight)


def predict(
    model: Model, pixels: np.ndarray, xy: np.ndarray | None = None, should_stop: Callable[[], bool] | None = None
) -> Prediction:
    """`pixels` is (H, W, 3) uint8 RGB. The labels `xy` only help to choose the working scale."""
    return predict_at(model, pixels, working_scale(model, pixels, xy), should_stop)


@torch.inference_mode()
def predict_at(
    model: Model, pixels: np.ndarray, scale: float, should_stop: Callable[[], bool] | None = None, tile: int = TILE
) -> Prediction:
    image = resized(pixels, scale)
    below, beside = (-side % DEEPEST_STRIDE for side in image.shape[:2])
    image = cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=MEAN_COLOUR)
    shape = (image.shape[0] // STRIDE, image.shape[1] // STRIDE)
    features = torch.zeros(1, *shape, FEATURES, dtype=torch.float16).permute(0, 3, 1, 2)
    sight = Sight(features, *torch.zeros(3, 1, *shape))
    for (rows, down), (columns, across) in product(_spans(image.shape[0], tile), _spans(image.shape[1], tile)):
        if should_stop and should_stop():
            raise CancelledError
        with mixed_precision(model.device):
            seen = model.frozen.counter.decode(model.levels(image[rows, columns]))
        down_cells, across_cells = (slice(span.start // STRIDE, span.stop // STRIDE) for span in (rows, columns))
        weight = (down[:, None] * across).to(model.device)
        for whole, own in zip(sight, seen, strict=True):
            whole[..., down_cells, across_cells] += (own * weight).to(whole.dtype).cpu()
    return Prediction(sight, scale, (pixels.shape[1], pixels.shape[0]))


def _spans(length: int, tile: int) -> list[tuple[slice, Tensor]]:
    """Overlapping tiles along one axis, each with the weights of its cells. The weights sum to 1 everywhere."""
    count = max(1, math.ceil((length - _OVERLAP) / (tile - _OVERLAP)))
    step = math.ceil((length - _OVERLAP) / count / DEEPEST_STRIDE) * DEEPEST_STRIDE
    spans = []
    for number in range(count):
        start = number * step
        stop = length if number == count - 1 else start + step + _OVERLAP
        centres = torch.arange(start + STRIDE / 2, stop, STRIDE)
        rise = (centres - start - _BLIND) / (_OVERLAP - 2 * _BLIND) if number else torch.ones(1)
        fall = (stop - centres - _BLIND) / (_OVERLAP - 2 * _BLIND) if stop < length else torch.ones(1)
        spans.append((slice(start, stop), torch.minimum(rise, fall).clamp(0, 1).expand(len(centres))))
    return spans
