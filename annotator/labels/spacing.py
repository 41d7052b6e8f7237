"""The local scale of a set of points."""

import numpy as np
from scipy.spatial import KDTree

NEIGHBOURS = 3


def spacing(xy: np.ndarray, at: np.ndarray | None = None) -> np.ndarray:
    """The mean distance from each point, or from each place in `at`, to its three nearest points; inf with none."""
    places, skipped = (xy, 1) if at is None else (at, 0)
    ranks = list(range(1 + skipped, min(NEIGHBOURS + skipped, len(xy)) + 1))
    if not ranks or not len(places):
        return np.full(len(places), np.inf)
    return KDTree(xy).query(places, k=ranks)[0].mean(axis=1)
