"""Making labelled objects overlap.

People click once on two objects that have merged, and a network that learns only from their clicks does the same.
Pairs that are made on purpose, and labelled as two, keep it able to tell.
"""

import numpy as np

_REACH = 16  # px at the working scale around an object that are copied
_APART = (5.0, 15.0)
_SHARE = 0.25  # of a crop's objects that get a twin
_MOST = 12
_AXIS = np.arange(-_REACH, _REACH + 1)
_WINDOW = np.clip(2.2 - 2.2 * np.hypot(_AXIS, _AXIS[:, None]) / _REACH, 0, 1)[..., None].astype(np.float32)


def add_twins(pixels: np.ndarray, xy: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Paint copies of some lone objects beside others, in place. Gives the rows of those others, and the new points."""
    margin = _REACH + _APART[1] + 1
    rows = np.flatnonzero(((xy > margin) & (xy < len(pixels) - margin)).all(1))
    apart = np.linalg.norm(xy[rows, None] - xy, axis=-1)
    lone = rows[(apart < 1.3 * _REACH).sum(1) == 1]
    hosts = rng.choice(rows, min(rng.binomial(len(rows), _SHARE), _MOST) if len(lone) else 0, replace=False)
    original, twins = pixels.astype(np.float32), np.empty((len(hosts), 2))

    def around(place: np.ndarray) -> tuple[slice, slice]:
        column, row = place.astype(int)
        return slice(row - _REACH, row + _REACH + 1), slice(column - _REACH, column + _REACH + 1)

    for twin, host in zip(twins, hosts, strict=True):
        source, angle = xy[rng.choice(lone)], rng.uniform(0, 2 * np.pi)
        twin[:] = np.floor(xy[host] + rng.uniform(*_APART) * np.array([np.cos(angle), np.sin(angle)])) + source % 1
        patch = original[around(source)]
        detail = (patch - np.median(patch[_WINDOW[..., 0] < 0.3], axis=0)) * _WINDOW * rng.uniform(0.6, 1.1)
        pixels[around(twin)] = (pixels[around(twin)] + detail).clip(0, 255)
    return hosts, twins
