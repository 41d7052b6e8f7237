"""Findings for one frame, from a judgement of the tracks over the stretch of frames that it lies in."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from annotator.audit.task import ShouldStop, Survey
from annotator.audit.tracks.findings import missing, shifted
from annotator.audit.tracks.gaps import LONGEST
from annotator.audit.tracks.track_odds import Judgement, judge
from annotator.labels.findings import Finding, ImageAudit
from annotator.labels.points import Points
from annotator.learning.model import Model
from annotator.learning.tracks.excerpts import even_parts
from annotator.learning.tracks.track import Track, tracks_in
from annotator.learning.tracks.tracker import as_tracker
from annotator.learning.tracks.window_maps import Frames, Viewer

_STRETCH = (40, 200)  # frames that are judged at once: fewer where there are many targets, to bound the wait
_BOXES = 4000  # in a stretch
_CONTEXT = 32  # boxes of a track on either side, which are looked at but judged with the next stretch
_MARGIN = LONGEST + 1  # frames in which they are sought, so that a gap across the border has both its ends
_KEPT_BYTES = 300e6
_KEPT_STRETCHES = 16


class Shape(NamedTuple):
    """All that is kept of a frame's pixels."""

    height: int
    width: int
    nbytes: int = 64


@dataclass
class _Stretch:
    frames: Frames  # with the margins
    own: dict[str, int]  # the frames that it answers for
    revision: int | None = None
    judged: dict[int, tuple[Track, Judgement]] = field(default_factory=dict)
    labels: dict[int, str] = field(default_factory=dict)


class TrackExaminer:
    """Memory does not grow with the length of a sequence. After an edit only the track that changed is judged again."""

    def __init__(self, model: Model, data: Survey) -> None:
        self._data, self._viewer = data, Viewer(as_tracker(model).frozen, _KEPT_BYTES)
        self._stretches: LRUCache[str, _Stretch] = LRUCache(_KEPT_STRETCHES)
        self._lengths: dict[str, int] = {}  # by a clip's first frame, so that an edit does not move the stretches

    def look(self, name: str, pixels: np.ndarray, should_stop: ShouldStop) -> Shape:
        self._bring_up_to_date(self._stretch_of(name), should_stop)
        return Shape(*pixels.shape[:2])

    def find(self, name: str, sight: Shape, points: Points) -> ImageAudit:
        stretch = self._stretch_of(name)
        self._bring_up_to_date(stretch, None, (name, points))
        frame, findings = stretch.own[name], list[Finding]()
        for number, (track, judged) in stretch.judged.items():
            findings += shifted(name, points, number, track, judged, frame)
            findings += missing(name, points, sight[:2], number, stretch.labels.get(number, ""), judged, frame)
        findings.sort(key=lambda finding: -finding.score)
        return ImageAudit(tuple(findings), np.full(len(points), np.nan, np.float32), math.nan, math.nan)

    def _stretch_of(self, name: str) -> _Stretch:
        if key := next((key for key, stretch in self._stretches.items() if name in stretch.own), None):
            return self._stretches[key]
        clip = self._data.clip(name)
        if clip[0] not in self._lengths:
            targets = max(len(self._data.points(one) or ()) for one in clip[:: len(clip) // 5 + 1])
            self._lengths[clip[0]] = int(np.clip(_BOXES / max(targets, 1), *_STRETCH))
        at = clip.index(name)
        part = next(part for part in even_parts(len(clip), self._lengths[clip[0]]) if at in part)
        first = max(part.start - _MARGIN, 0)
        frames = Frames(clip[first : part.stop + _MARGIN], self._data.pixels)
        self._stretches[clip[part.start]] = stretch = _Stretch(frames, {clip[own]: own - first for own in part})
        return stretch

    def _bring_up_to_date(
        self, stretch: _Stretch, should_stop: ShouldStop | None, asked: tuple[str, Points] | None = None
    ) -> None:
        """`asked` has the points that findings are wanted for, which an edit may have overtaken meanwhile."""
        revision, names = self._data.revision, stretch.frames.names
        overtaken = asked and self._data.points(asked[0]) is not asked[1]
        if revision == stretch.revision and not overtaken:
            return
        points = {name: self._data.points(name) for name in names} | dict([asked] if asked else [])
        trusted = [self._trusted(name, own) for name, own in points.items()]
        first, last = min(stretch.own.values()), max(stretch.own.values())
        tracks = {
            number: _around(track, first, last)
            for number, track in tracks_in(list(points.values()), trusted).items()
            if len(track) > 1 and track.frames[0] <= last and track.frames[-1] >= first
        }
        kept = {
            number: old for number, old in stretch.judged.items() if number in tracks and old[0].same_as(tracks[number])
        }
        changed = {number: track for number, track in tracks.items() if number not in kept}
        judged = judge(self._viewer, stretch.frames, list(changed.values()), should_stop)
        stretch.judged = kept | dict(zip(changed, zip(changed.values(), judged, strict=True), strict=True))
        stretch.labels = {
            number: label
            for one in points.values()
            if one is not None and one.track is not None and one.label is not None
            for number, label in zip(one.track.tolist(), one.label.tolist(), strict=True)
        }
        stretch.revision = None if overtaken else revision

    def _trusted(self, name: str, points: Points | None) -> np.ndarray | None:
        trusted = self._data.trusted(name) if points else None
        return trusted if trusted is not None and points and len(trusted) == len(points) else None


def _around(track: Track, first: int, last: int) -> Track:
    start, stop = np.searchsorted(track.frames, [first, last + 1]).tolist()
    return track.take(slice(max(start - _CONTEXT, 0), stop + _CONTEXT))
