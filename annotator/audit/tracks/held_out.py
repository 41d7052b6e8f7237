"""Judging a tracker on frames that it was not trained on: plant mistakes in their boxes, and follow their targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from annotator.audit.timed_run import verdict
from annotator.audit.tracks.track_odds import judge
from annotator.learning.tracks.following import PRECISION, SUCCESS, measured
from annotator.learning.tracks.track import Track
from annotator.learning.tracks.tracker import Tracker
from annotator.learning.tracks.window_maps import Frames, Viewer

AVERAGE_PRECISION = "Average precision"
_OFFSETS = (0.15, 1.5)  # extents; evenly in the logarithm, so that many are hard to see
_LASTING = (1, 1, 1, 2, 4, 8, 12)  # frames
_BETWEEN = (4, 12)  # right frames between two mistakes
_SUREST = 8.0  # log-odds; one label that was wrong already must not decide the check
_TIE = 0.01  # of average precision
_FEWEST_FOR_TIE = 10  # held-out boxes; fewer cannot tell whose confidences are truer
_KEPT_BYTES = 100e6


class Held(NamedTuple):
    """A track, of which the last boxes are held out. The others still lend their templates, as in any audit."""

    frames: Frames
    track: Track
    first: int  # the first row that is held out


class Result(NamedTuple):
    average_precision: float
    log_loss: float  # of the confidences
    following: dict[str, float]

    def figures(self) -> dict[str, float]:
        return {AVERAGE_PRECISION: self.average_precision, **self.following}


def check(tracker: Tracker, held: Sequence[Held], plantings: int) -> Result:
    """The same tracks get the same mistakes, whatever the tracker."""
    from sklearn.metrics import average_precision_score  # slow to import, and an audit does not need it

    rng, viewer = np.random.default_rng(0), Viewer(tracker, _KEPT_BYTES)
    scores, planted = [], []
    for frames, track, first in held:
        offsets = [_planted(len(track), first, rng) * track.extent[:, None] for _ in range(plantings)]
        spoiled = [replace(track, xy=track.xy + offset, trusted=np.zeros(len(track), bool)) for offset in offsets]
        scores += [one.odds[first:] for one in judge(viewer, frames, spoiled)]
        planted += [offset[first:].any(1) for offset in offsets]
    score, hit = np.concatenate(scores), np.concatenate(planted)
    log_loss = np.logaddexp(0, np.where(hit, -score, score).clip(max=_SUREST)).mean()
    following = measured(tracker, [(frames, track.take(slice(first, None))) for frames, track, first in held])
    return Result(float(average_precision_score(hit, score)), float(log_loss), following)


def judged(before: Result, after: Result, frames: int) -> tuple[bool, str]:
    """Where both rank the mistakes equally well, as they often do, the one with the truer confidences is better."""
    gain = after.average_precision - before.average_precision
    better = gain > 0 if abs(gain) > _TIE else frames >= _FEWEST_FOR_TIE and after.log_loss < before.log_loss
    figures = (
        f"average precision {after.average_precision:.2f} against {before.average_precision:.2f} "
        f"on mistakes planted in {frames} held-out boxes. There it follows the target with a precision at 20 px of "
        f"{after.following[PRECISION]:.2f} and a success AUC of {after.following[SUCCESS]:.2f}"
    )
    return better, verdict(figures, better=better, worse=gain < -_TIE)


def _planted(count: int, first: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 2) offsets in extents, from the row `first` on."""
    offsets, at = np.zeros((count, 2)), first + rng.integers(min(_BETWEEN[0], count - first))
    while at < count:
        length, offset = rng.choice(_LASTING), np.exp(rng.uniform(*np.log(_OFFSETS)) + 2j * np.pi * rng.random())
        offsets[at : at + length] = offset.real, offset.imag
        at += length + rng.integers(*_BETWEEN)
    return offsets
