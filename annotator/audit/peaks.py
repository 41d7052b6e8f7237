"""Peaks of a map, and thinning out those that stand for the same object."""

import cv2
import numpy as np
from scipy.spatial import KDTree


def peaks(values: np.ndarray, lowest: float) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Local maxima as (K, 2) x, y in cells, refined by a parabola on each axis, with their rows and columns."""
    values = np.ascontiguousarray(values, np.float32)
    rows, columns = np.nonzero((values >= cv2.dilate(values, np.ones((3, 3), np.uint8))) & (values > lowest))
    around = np.pad(values, 1, mode="edge")
    places = []
    for index, (down, across) in [(columns, (0, 1)), (rows, (1, 0))]:
        before, after = (around[rows + 1 + side * down, columns + 1 + side * across] for side in (-1, 1))
        bend = np.maximum(2 * values[rows, columns] - before - after, 1e-6)
        places.append(index + 0.5 + (after - before) / (2 * bend))
    return np.column_stack(places), (rows, columns)


def strongest(xy: np.ndarray, scores: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The rows that are left, best first, when each place silences the weaker ones within its reach."""
    if not len(xy):
        return np.empty(0, int)
    near = KDTree(xy).query_ball_point(xy, reach)
    free, kept = np.ones(len(xy), bool), []
    for row in np.argsort(-scores, kind="stable"):
        if free[row]:
            kept.append(row)
            free[near[row]] = False
    return np.array(kept)
