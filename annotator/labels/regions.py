"""Parts of an image, as polygons or as a mask."""

from collections.abc import Sequence

import numpy as np


def in_polygons(xy: np.ndarray, polygons: Sequence[np.ndarray]) -> np.ndarray:
    """(N,) bool: which places lie inside any of the (K, 2) polygons."""
    mask = np.zeros(len(xy), bool)
    x, y = xy[:, :1], xy[:, 1:]
    for polygon in polygons:
        (x0, y0), (x1, y1) = polygon.T, np.roll(polygon, 1, axis=0).T
        left = ((x - x0) * (y1 - y0) < (y - y0) * (x1 - x0)) == (y1 > y0)
        mask |= (((y0 > y) != (y1 > y)) & left).sum(axis=1) % 2 == 1  # edges that a ray to the right crosses
    return mask


def in_mask(xy: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The same for an (H, W) mask, whose border goes on outwards."""
    columns, rows = xy.clip(0, np.array(mask.shape[::-1]) - 1).astype(int).T
    return mask[rows, columns]
