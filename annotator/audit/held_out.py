"""Judging a model on images that it was not trained on: plant mistakes in their labels and see how it ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from annotator.audit.auditor import suspects
from annotator.audit.calibration import REFERENCE_RATES, fitted_line
from annotator.audit.cleaning import cleaned
from annotator.audit.suspects import DUPLICATE, KINDS, MISSING, SHIFTED, STRAY, Suspects, local_scale
from annotator.learning.lessons import Lesson
from annotator.learning.model import Model
from annotator.learning.prediction import Prediction
from annotator.noise.planting import Fate, Planted, Rates, plant

RATES = Rates(*(REFERENCE_RATES[kind] for kind in KINDS))
_RANKED = (MISSING, DUPLICATE, SHIFTED)  # strays are too few to rank
_HIT = 0.5  # in spacings


@dataclass(frozen=True)
class HeldOut:
    mean_ap: float  # average precision on planted mistakes, the mean over the kinds
    count_error: float  # mean absolute difference from the labelled count
    images: int


class Trial(NamedTuple):
    """The suspects of some plantings."""

    kind: np.ndarray
    score: np.ndarray
    hit: np.ndarray  # whether it is a planted mistake
    planted: np.ndarray  # how many there were of each of KINDS

    def average_precision(self, kind: int) -> float:
        hits = self.hit[self.kind == kind][np.argsort(-self.score[self.kind == kind])]
        return float((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].sum() / max(self.planted[kind], 1))

    def mean_ap(self) -> float:
        return float(np.mean([self.average_precision(kind) for kind in _RANKED]))


def trial(model: Model, lessons: Sequence[Lesson], predictions: Sequence[Prediction], rounds: int) -> Trial:
    """The same lessons get the same mistakes, whatever the model and its working scale."""
    rng = np.random.default_rng(0)
    kinds, scores, hits, counts = [], [], [], np.zeros(len(KINDS), int)
    for lesson, prediction in zip(lessons, predictions, strict=True):
        scale = local_scale(lesson.xy * lesson.scale) / lesson.scale
        for _ in range(rounds):
            planted = plant(lesson.xy, rng, RATES, prediction.size, scale)
            found = suspects(model, prediction, planted.xy)
            kinds.append(found.kind)
            scores.append(found.score)
            hits.append(_hits(found, planted, scale))
            counts += [
                len(planted.missing),
                *((planted.kinds == fate).sum() for fate in (Fate.COPY, Fate.SHIFTED, Fate.STRAY)),
            ]
    return Trial(np.concatenate(kinds), np.concatenate(scores), np.concatenate(hits), counts)


def fitted_lines(
    model: Model, lessons: Sequence[Lesson], predictions: Sequence[Prediction], rounds: int
) -> dict[str, tuple[float, float]]:
    """For each kind, the slope and offset that turn the model's scores into true log-odds."""
    # The labels' own mistakes would pass for false findings, and make every confidence too low.
    sound = [new or old for new, old in zip(cleaned(model, lessons, predictions), lessons, strict=True)]
    results = trial(model, sound, predictions, rounds)
    return {
        name: fitted_line(results.score[results.kind == kind], results.hit[results.kind == kind])
        for kind, name in enumerate(KINDS)
    }


def judged(results: Trial, lessons: Sequence[Lesson], predictions: Sequence[Prediction]) -> HeldOut:
    errors = [abs(prediction.count - len(lesson.xy)) for lesson, prediction in zip(lessons, predictions, strict=True)]
    return HeldOut(results.mean_ap(), float(np.mean(errors)), len(lessons))


def _hits(found: Suspects, planted: Planted, scale: np.ndarray) -> np.ndarray:
    fate = np.append(planted.kinds, Fate.FINE)[found.row]
    hit = np.select(
        [found.kind == DUPLICATE, found.kind == SHIFTED, found.kind == STRAY],
        [fate >= Fate.COPY, fate == Fate.SHIFTED, fate == Fate.STRAY],
        False,
    )
    gaps = np.flatnonzero(found.kind == MISSING)
    near = KDTree(found.place[gaps]).query_ball_point(planted.missing, _HIT * scale[planted.missing_source])
    hit[gaps[[min(rows) for rows in near if rows]]] = True  # suspects come surest first
    return hit
