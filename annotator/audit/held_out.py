"""Judging a model on images that it was not trained on: plant mistakes in their labels and see how it ranks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from annotator.audit.auditor import suspects
from annotator.audit.calibration import REFERENCE_RATES
from annotator.audit.lines import Lines, context, fit_lines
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
    context: np.ndarray
    hit: np.ndarray  # whether it is a planted mistake
    planted: np.ndarray  # how many there were of each of KINDS

    def average_precision(self, kind: int) -> float:
        hits = self.hit[self.kind == kind][np.argsort(-self.score[self.kind == kind])]
        return float((hits.cumsum() / np.arange(1, len(hits) + 1))[hits].sum() / max(self.planted[kind], 1))

    def mean_ap(self) -> float:
        return float(np.mean([self.average_precision(kind) for kind in _RANKED]))

    def lines(self, start: Lines) -> dict[str, tuple[float, ...]]:
        """For the model that was tried, which must have had none. With little to go on they stay near `start`."""
        return fit_lines(self.kind, self.score, self.context, self.hit, start)


def trial(model: Model, lessons: Sequence[Lesson], predictions: Sequence[Prediction], rounds: int) -> Trial:
    """The same lessons get the same mistakes, whatever the model and its working scale."""
    rng = np.random.default_rng(0)
    parts, counts = [], np.zeros(len(KINDS), int)
    for lesson, prediction in zip(lessons, predictions, strict=True):
        scale = local_scale(lesson.xy * lesson.scale) / lesson.scale
        for _ in range(rounds):
            planted = plant(lesson.xy, rng, RATES, prediction.size, scale)
            found = suspects(model, prediction, planted.xy)
            seen = found._replace(place=found.place * prediction.scale)
            around = context(seen, prediction, planted.xy * prediction.scale)
            parts.append((found.kind, found.score, around, _hits(found, planted, scale)))
            counts += [
                len(planted.missing),
                *((planted.kinds == fate).sum() for fate in (Fate.COPY, Fate.SHIFTED, Fate.STRAY)),
            ]
    kind, score, around, hit = map(np.concatenate, zip(*parts, strict=True))
    return Trial(kind, score, around, hit, counts)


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
