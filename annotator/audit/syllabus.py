"""Choosing what a retraining run learns from: which images, at what scale, and which are held out."""

import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from annotator.audit.agreement import FEWEST_POINTS, Agreement
from annotator.audit.familiarity import FAMILIAR
from annotator.errors import InputError
from annotator.labels.spacing import spacing
from annotator.learning.examples import Example
from annotator.learning.lessons import Lesson
from annotator.learning.model import Model, Settings
from annotator.learning.prediction import predict_at
from annotator.learning.scaling import SCALE_RANGE, TOLERANCE, size_key, working_scale

HELD_OUT_SHARE = 0.12
_HELD_OUT_AREA = 0.2  # of the area that is trained on, at most
_PIECE = 1600  # px a side at the working scale; larger images are cut up
_FEWEST_IMAGES = 4  # with fewer, parts of the images are held out
_TYPICAL_SPACING = 26.0  # px at the working scale, for objects whose size the model cannot judge


@dataclass(frozen=True)
class Syllabus:
    lessons: list[Lesson]
    held_out: list[Lesson]
    settings: Settings


def syllabus(model: Model, examples: Sequence[Example], most_area: float, check: Callable[[], object]) -> Syllabus:
    """Take images, the reviewed ones first, until they cover `most_area` pixels at the working scale."""
    # By name, so that every retraining holds out the same images and no earlier model has seen them.
    ranked = sorted(examples, key=lambda example: (not len(example.xy), zlib.crc32(example.name.encode())))
    labelled = sum(len(example.xy) > 0 for example in examples)
    held = math.ceil(HELD_OUT_SHARE * labelled) if labelled >= _FEWEST_IMAGES else 0
    rest = sorted(ranked[held:], key=lambda example: (not _reviewed(example), zlib.crc32(example.name.encode())))
    scales = _Scales(model)
    held_out = _read(ranked[:held], _HELD_OUT_AREA * most_area, scales, check)
    lessons = _read(rest, most_area, scales, check)
    if not any(len(lesson.xy) for _, lesson in lessons + held_out):
        raise InputError("There is nothing to train on: no image that can be read has any points.")

    settings = scales.settings()
    pieces = [
        [
            piece
            for key, lesson in part
            for piece in _pieces(scales.settled(key, lesson), 1 if held_out and lessons else 2)
        ]
        for part in (lessons, held_out)
    ]
    if held_out and lessons:
        return Syllabus(pieces[0], pieces[1], settings)
    # The most crowded piece is trained on; with one point in all, it must serve for the check too.
    every = sorted(pieces[0] + pieces[1], key=lambda piece: -len(piece.xy))
    aside = [piece for piece in every[1::8] if len(piece.xy)]
    return Syllabus([piece for piece in every if piece not in aside], aside or every[:1], settings)


def _reviewed(example: Example) -> bool:
    return example.done or bool(len(example.cleared)) or (example.trusted is not None and bool(example.trusted.any()))


class _Scales:
    """Working scales, pooled over images of one size unless their objects clearly differ in size."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.agreements: list[float] = []
        self.votes: dict[str, list[float]] = defaultdict(list)

    def vote(self, pixels: np.ndarray, xy: np.ndarray) -> float:
        scale = working_scale(self.model, pixels, xy)
        if len(xy) >= FEWEST_POINTS:
            if len(self.agreements) < 3:
                self.agreements.append(self._agreement(pixels, xy, scale))
            if np.median(self.agreements) < FAMILIAR:
                # Far-apart objects need not be large, so their spacing may shrink the image only a little.
                scale = float(np.clip(_TYPICAL_SPACING / max(np.median(spacing(xy)), 1), scale / 1.5, SCALE_RANGE[1]))
        self.votes[size_key(pixels)].append(scale)
        return scale

    def _agreement(self, pixels: np.ndarray, xy: np.ndarray, scale: float) -> float:
        """On a part around a central point, which is enough to tell."""
        reach = 384 / scale
        centre = xy[np.linalg.norm(xy - np.median(xy, axis=0), axis=1).argmin()]
        left, top = (centre - reach).clip(0, np.array(pixels.shape[1::-1]) - 1).astype(int)
        part = pixels[top : top + int(2 * reach), left : left + int(2 * reach)]
        return Agreement(predict_at(self.model, part, scale)).of(xy - (left, top))

    def settings(self) -> Settings:
        pooled = {key: float(np.median(votes)) for key, votes in self.votes.items() if self._alike(votes)}
        usual = float(np.median([vote for votes in self.votes.values() for vote in votes]))
        return replace(self.model.settings, usual_scale=usual, scales=pooled, lines={})

    def settled(self, vote: tuple[str, float], lesson: Lesson) -> Lesson:
        key, scale = vote
        pooled = np.median(self.votes[key]) if self._alike(self.votes[key]) else scale
        return replace(lesson, scale=float(lesson.scale * pooled / scale))

    @staticmethod
    def _alike(votes: list[float]) -> bool:
        return bool(np.quantile(abs(np.log2(np.divide(votes, np.median(votes)))), 0.8) < TOLERANCE)


def _read(
    examples: Sequence[Example], area: float, scales: _Scales, check: Callable[[], object]
) -> list[tuple[tuple[str, float], Lesson]]:
    lessons = []
    for example in examples:
        check()
        try:
            pixels = example.load()
        except InputError:
            continue  # the data set lists it among its problems
        scale = scales.vote(pixels, example.xy)
        lesson = Lesson.of(example, pixels, scale)
        lessons.append(((size_key(pixels), scale), lesson))
        area -= lesson.area
        if area <= 0 and any(len(one.xy) for _, one in lessons):
            break
    return lessons


def _pieces(lesson: Lesson, fewest: int) -> list[Lesson]:
    """The lesson cut into at least `fewest` by `fewest` pieces."""
    columns, rows = (
        np.linspace(0, side, min(side, max(fewest, math.ceil(side * lesson.scale / _PIECE))) + 1).astype(int)
        for side in lesson.pixels.shape[1::-1]
    )
    return [
        lesson.part(left, top, right, bottom) for top, bottom in pairwise(rows) for left, right in pairwise(columns)
    ]
