"""The working scale: the enlargement at which an image's objects have the size that the network knows."""

import math

import cv2
import numpy as np
import torch

from annotator.labels.spacing import spacing
from annotator.learning.counter import DEEPEST_STRIDE, counted_votes
from annotator.learning.devices import mixed_precision
from annotator.learning.model import Model
from annotator.learning.resizing import resized

SCALE_RANGE = (0.05, 4.0)
MOST_PIXELS = 180e6  # at the working scale; this bounds memory
_PROBE = 480  # px a side at most
_LEAP = 1.7  # octaves; a larger estimate lies at the end of what the network was taught, and is checked again
TOLERANCE = 0.55  # octaves within which the model's usual scale is kept
_CROWDED = 20.0  # px at the working scale; labels closer than this gain from more pixels
_MOST_FOR_CROWDING = 1.35


def size_key(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]}x{pixels.shape[0]}"


def working_scale(model: Model, pixels: np.ndarray, xy: np.ndarray | None = None) -> float:
    """From the model's response to the image. Labels, if given, only ask for more pixels where they are crowded."""
    scale = model.settings.scales.get(size_key(pixels))
    if scale is None:
        scale = probed_scale(model, pixels)
        if abs(math.log2(scale / model.settings.usual_scale)) < TOLERANCE:
            scale = model.settings.usual_scale
        if xy is not None and len(xy) >= 20:
            scale *= float(np.clip(_CROWDED / max(scale * np.median(spacing(xy)), 1), 1, _MOST_FOR_CROWDING))
    return min(scale, math.sqrt(MOST_PIXELS / (pixels.shape[0] * pixels.shape[1])))


def probed_scale(model: Model, pixels: np.ndarray) -> float:
    """Start from a thumbnail, and look closer at its most telling part for as long as the objects seem tiny.

    Coming from below, the estimate rests on the size of the objects and not on how sharp the image is.
    """
    size = np.array(pixels.shape[1::-1])
    scale, centre = min(_PROBE / size.max(), model.settings.usual_scale), size / 2
    while True:
        span = np.minimum(size, np.ceil(_PROBE / scale)).astype(int)
        left, top = (centre - span / 2).clip(0, size - span).astype(int)
        votes = _votes(model, resized(pixels[top : top + span[1], left : left + span[0]], scale))
        octaves = float(counted_votes(votes))
        if not octaves < -_LEAP or scale * 2**_LEAP > SCALE_RANGE[1]:
            return float(np.clip(scale * 2**-octaves, *SCALE_RANGE))
        row, column = np.unravel_index(int(votes[0, 1].argmax()), votes.shape[-2:])
        centre = (left, top) + (np.array([column, row]) + 0.5) * DEEPEST_STRIDE / scale
        scale *= 2**_LEAP


@torch.inference_mode()
def _votes(model: Model, pixels: np.ndarray) -> torch.Tensor:
    below, beside = (-side % DEEPEST_STRIDE for side in pixels.shape[:2])
    whole = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REFLECT)
    counter = model.frozen.counter
    with mixed_precision(model.device):
        return counter.zoom_votes(counter.levels(torch.from_numpy(whole).to(model.device)[None].permute(0, 3, 1, 2)))
