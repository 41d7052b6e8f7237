"""Choosing frames to adapt on. The work does not grow with the footage."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from annotator.imaging.footage import Footage

_GAPS = (2, 3, 5, 7)  # frames, tried in turn after 1
_EXPLAINED = 0.6  # the share of the change between two frames that their flow must account for
_PROBES = 3
_TRIES = 400  # frames that are looked at in search of triples
_GOLDEN = (5**0.5 - 1) / 2

Frames = tuple[int, int, int]  # a frame, and its neighbours before and after


def spread_triples(footage: Footage, usable: Sequence[int], gap: int, rng: np.random.Generator) -> Iterator[Frames]:
    """Each lies within one shot and has something moving. However few are taken, they span the whole footage."""
    places = (rng.random() + _GOLDEN * np.arange(_TRIES)) % 1
    for place in dict.fromkeys((places * len(usable)).astype(int).tolist()):
        middle = usable[place]
        if len(footage.around(middle, gap)) > 2 * gap and footage.moves(middle - gap, middle + gap):
            yield middle, middle - gap, middle + gap


def chosen_gap(footage: Footage, usable: Sequence[int]) -> int:
    """The widest that the flow still explains. Wider gaps teach more, until the flow loses what it follows."""
    best = 1
    for gap in _GAPS:
        probes = islice(spread_triples(footage, usable, gap, np.random.default_rng(0)), _PROBES)
        explained = [footage.flow(before, middle).explained for middle, before, _ in probes]
        if len(footage) < 8 * gap or not explained or np.median(explained) < _EXPLAINED:
            break
        best = gap
    return best
