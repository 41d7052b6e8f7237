"""A generated image with its exact labels."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Scene:
    pixels: np.ndarray  # (H, W, 3) uint8 RGB
    xy: np.ndarray  # (N, 2) float64; the middle of the top left pixel is (0.5, 0.5)
    size: float  # the median diameter of the objects, in pixels
