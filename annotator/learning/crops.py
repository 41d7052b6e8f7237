"""Cutting training crops, with fresh mistakes planted in the labels of each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from annotator.learning import critic
from annotator.learning.counter import MEAN_COLOUR
from annotator.learning.crowding import add_twins
from annotator.learning.lessons import Lesson
from annotator.learning.marks import SPACING_RANGE, Marks, edge_map, links, padded
from annotator.learning.resizing import resized
from annotator.noise.maps import STRIDE
from annotator.noise.planting import Fate, Planted, plant, varied_rates

# Zooms, in octaves from the working scale. Far crops cannot be counted, and teach only what "too small" looks like.
_USUAL, _NEAR, _FAR = (-0.6, 0.65), (0.65, 1.6), (-2.9, -0.6)
_NEAR_SHARE, _FAR_SHARE = 0.05, 0.05
_CENTRED_SHARE = 0.7  # crops cut around a point, where the rest fall anywhere


class Crop(NamedTuple):
    pixels: np.ndarray  # (S, S, 3) uint8
    zoom: float
    counted: bool
    done: bool
    edge: np.ndarray
    objects: np.ndarray  # (n, 5) x, y, spacing, and whether its label was left out, or shifted
    unsure: np.ndarray  # (u, 2) places where the labels teach nothing
    cleared: np.ndarray  # (c, 2)
    labels: np.ndarray  # (m, 2) the spoiled labels
    links: np.ndarray
    truth: np.ndarray  # (m, 5) the column of its fate, the offset to its object, its weight, whether it is trusted


class Batch(NamedTuple):
    """The fields of `Crop`, stacked or padded; `truth` follows the one list of points in `marks`."""

    pixels: Tensor
    zoom: Tensor
    counted: Tensor
    done: Tensor
    objects: Tensor
    unsure: Tensor
    cleared: Tensor
    truth: Tensor
    marks: Marks

    @classmethod
    def of(cls, crops: Sequence[Crop], few_shapes: bool) -> Self:
        """With `few_shapes`, lengths are padded up to round numbers, so that a GPU can replay recorded steps."""
        pixels, zoom, counted, done, edge, objects, unsure, cleared, labels, linked, truth = zip(*crops, strict=True)

        def room(length: int) -> int:
            unit = max(128, 2 ** (length.bit_length() - 2)) if few_shapes else 1
            return max(1, math.ceil(length / unit)) * unit

        each, aside = room(max(map(len, objects + labels))), room(max(map(len, unsure + cleared)))
        listed = np.concatenate(truth)
        total = room(len(listed))
        return cls(
            torch.from_numpy(np.stack(pixels)),
            torch.tensor(zoom).float(),
            torch.tensor(counted).float(),
            torch.tensor(done).float(),
            padded(objects, each),
            padded(unsure, aside),
            padded(cleared, aside),
            torch.from_numpy(np.pad(listed, [(0, total - len(listed)), (0, 0)])).float(),
            Marks.of(labels, linked, edge, each, total),
        )

    def to(self, device: torch.device) -> Self:
        parts: list[Any] = [part.to(device, non_blocking=True) for part in self]
        return type(self)(*parts)


@dataclass
class Crops(IterableDataset):
    """Batches without end. `lessons` may be replaced in place while they are drawn."""

    lessons: list[Lesson]
    chances: np.ndarray  # of each lesson
    side: int
    batch: int
    crowding: float  # the share of crops in which objects are made to overlap
    seed: int
    few_shapes: bool

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        if worker:
            cv2.setNumThreads(0)
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        while True:
            drawn = rng.choice(len(self.lessons), self.batch, p=self.chances / self.chances.sum())
            yield Batch.of([cut(self.lessons[row], self.side, rng, self.crowding) for row in drawn], self.few_shapes)


def cut(lesson: Lesson, side: int, rng: np.random.Generator, crowding: float = 0.0) -> Crop:
    draw = rng.random()
    counted = draw >= _FAR_SHARE
    zoom = rng.uniform(*(_FAR if not counted else _NEAR if draw > 1 - _NEAR_SHARE else _USUAL))
    matrix, shift = _view(lesson, side, lesson.scale * 2**zoom, rng)
    inside = _distance_inside(lesson, side, matrix, shift)

    def seen(xy: np.ndarray, margin: float = 0) -> tuple[np.ndarray, np.ndarray]:
        moved = xy @ matrix.T + shift
        rows = np.flatnonzero(((moved >= -margin) & (moved < side + margin)).all(1) & counted)
        return moved[rows], rows

    xy, rows = seen(lesson.xy)
    pixels = _pixels(lesson, side, matrix, shift, mirrored=not counted)
    if rng.random() < crowding:
        hosts, twins = add_twins(pixels, xy, rng)
        xy, rows = np.concatenate([xy, twins]), np.concatenate([rows, rows[hosts]])
    suspect = lesson.suspect[rows]
    spacing = lesson.spacing[rows].clip(*SPACING_RANGE) * 2**zoom
    planted = _spoil(xy, lesson.spacing[rows], suspect, zoom, side, rng)
    gone, moved = np.zeros((2, len(xy)))
    gone[planted.missing_source], moved[planted.source[planted.kinds == Fate.SHIFTED]] = 1, 1
    linked = links(planted.xy)
    # A stray's source, -1, picks the entry appended here.
    weight, trusted = np.append(~suspect, True)[planted.source], np.append(lesson.trusted[rows], True)[planted.source]
    columns, findable = _fate_columns(planted, linked)
    return Crop(
        pixels=pixels,
        zoom=zoom,
        counted=counted,
        done=lesson.done,
        edge=edge_map(inside),
        objects=np.column_stack([xy, spacing, gone, moved]),
        unsure=seen(np.concatenate([lesson.xy[lesson.suspect], lesson.dropped]), margin=16)[0],
        cleared=seen(lesson.cleared)[0],
        labels=planted.xy,
        links=linked,
        truth=np.column_stack([columns, planted.true_xy - planted.xy, weight & findable, trusted]),
    )


def _view(lesson: Lesson, side: int, scale: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random map from the image to a crop: crop = matrix · image + shift."""
    angle = rng.uniform(-lesson.tilt, lesson.tilt) * (rng.random() < 0.6)
    stretch = np.exp(rng.uniform(-0.14, 0.14))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * [scale * stretch * rng.choice([-1, 1]), scale / stretch]
    size, half = np.array(lesson.pixels.shape[1::-1]), side / scale / 2
    if len(lesson.xy) and rng.random() < _CENTRED_SHARE:
        centre = lesson.xy[rng.integers(len(lesson.xy))] + rng.uniform(-half, half, 2)
    else:
        centre = rng.uniform(0, size)
    # Crops pile up against the border, as objects there are otherwise seen least.
    limit = np.minimum(half * rng.uniform(0.85, 1), size / 2)
    return matrix, side / 2 - matrix @ centre.clip(limit, size - limit)


def _pixels(lesson: Lesson, side: int, matrix: np.ndarray, shift: np.ndarray, mirrored: bool) -> np.ndarray:
    source, scale = lesson.pixels, np.sqrt(abs(np.linalg.det(matrix)))
    if scale < 0.8:  # shrink first, or the crop would alias
        centre = np.linalg.solve(matrix, side / 2 - shift)
        corner = (centre - 0.8 * side / scale).clip(0).astype(int)
        end = (centre + 0.8 * side / scale).astype(int)
        source = resized(source[corner[1] : end[1], corner[0] : end[0]], scale)
        matrix, shift = matrix / scale, shift + matrix @ corner
    # OpenCV puts a pixel's centre at a whole number. A mirrored border keeps the frame from betraying the zoom.
    affine = np.column_stack([matrix, shift + matrix.sum(1) / 2 - 0.5])
    border = cv2.BORDER_REFLECT if mirrored else cv2.BORDER_CONSTANT
    return cv2.warpAffine(source, affine, (side, side), borderMode=border, borderValue=MEAN_COLOUR)


def _distance_inside(lesson: Lesson, side: int, matrix: np.ndarray, shift: np.ndarray) -> np.ndarray:
    centres = (np.arange(side // STRIDE, dtype=np.float32) + 0.5) * STRIDE
    distances = []
    for (by_x, by_y), length in zip(np.linalg.inv(matrix), lesson.pixels.shape[1::-1], strict=True):
        place = by_x * (centres - shift[0]) + by_y * (centres[:, None] - shift[1])
        distances.append(np.minimum(place, length - place) / np.hypot(by_x, by_y))
    return np.minimum(*distances)


def _spoil(
    xy: np.ndarray, spacing: np.ndarray, suspect: np.ndarray, zoom: float, side: int, rng: np.random.Generator
) -> Planted:
    low, high = SPACING_RANGE
    scale = spacing.clip(low * rng.uniform(0.8, 1.4), high * rng.uniform(0.75, 1.25)) * 2**zoom
    # An unsteady hand is no mistake. It also hides which labels lay on whole pixels.
    unsteady = 0.4 + scale[:, None] * rng.uniform(0, 0.06) * (rng.random() < 0.25)
    rates = varied_rates(xy, scale, rng)
    sound = ~suspect
    rates = replace(
        rates, missing=rates.missing * sound, duplicate=rates.duplicate * sound, shifted=rates.shifted * sound
    )
    return plant(xy + rng.normal(size=xy.shape) * unsteady, rng, rates, (side, side), scale)


def _fate_columns(planted: Planted, linked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label's right column of the critic's fates, and whether it has one: a twin may lie beyond its links."""
    twin = linked == planted.partner[:, None]
    first = np.array([critic.FINE, critic.SHIFTED, critic.STRAY, critic.COPY_OF, critic.COPIED_BY])[planted.kinds]
    findable = twin.any(1) | (planted.partner < 0)
    return np.where(findable, first + twin.argmax(1), critic.FINE), findable
