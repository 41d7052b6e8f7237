"""What a data set's points stand for."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line's help names the tasks, and must not wait for numpy
    from annotator.labels.points import Points
    from annotator.labels.skeleton import Skeleton


class Task(StrEnum):
    COUNTING = "counting"  # one point for each object
    KEYPOINTS = "keypoints"  # named joints, gathered into instances
    TRACKS = "tracks"  # one point or box a frame for each target


def recognise(some: Iterable["Points"], skeleton: "Skeleton | None", sequence: bool) -> Task:
    """By what most of the points of some images are."""
    if skeleton and len(skeleton.joints) > 1:
        return Task.KEYPOINTS
    total = joints = tracked = 0
    for points in some:
        total += len(points)
        joints += _joints(points)
        tracked += 0 if points.track is None else int((points.track >= 0).sum())
    if 2 * joints > total:
        return Task.KEYPOINTS
    return Task.TRACKS if sequence and 2 * tracked > total else Task.COUNTING


def _joints(points: "Points") -> int:
    """How many points are in groups of several, all named and no two alike."""
    if points.label is None or points.instance is None:
        return 0
    groups: dict[int, list[str]] = {}
    for instance, name in zip(points.instance.tolist(), points.label.tolist(), strict=True):
        groups.setdefault(instance, []).append(name)
    groups.pop(-1, None)
    return sum(len(names) for names in groups.values() if 1 < len(names) == len(set(names) - {""}))
