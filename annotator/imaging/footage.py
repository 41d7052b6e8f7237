"""A data set's pictures as consecutive frames: its clips, their scene cuts, and the flow between frames."""

import re
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from cachetools import LRUCache, cached

from annotator.errors import InputError
from annotator.imaging.decoding import is_video, read_image

if TYPE_CHECKING:
    from annotator.imaging.flow import Flow

_KEPT_FLOW_BYTES = 100_000_000
_KEPT_THUMBNAILS = 512
_STILL = 4  # grey levels by which noise alone may change a thumbnail
_GAP = 3  # times the usual step between frame numbers; a longer one ends a clip


class Frame(Protocol):
    @property
    def source(self) -> Path | None: ...
    @property
    def frame(self) -> int | None: ...
    @property
    def upright(self) -> bool: ...


class Footage:
    """Frames go by their place in `frames`. Any thread may call anything, and nothing is decoded until it is needed.

    A *clip* is one video, or one run of numbered images. A *shot* is a stretch of a clip with no cut in it.
    """

    def __init__(self, frames: Sequence[Frame], consecutive: bool = True) -> None:
        self._frames, self._consecutive = frames, consecutive
        self._unlikeness = np.full(len(frames), np.nan, np.float32)  # of each frame to the one before
        self._cuts = np.zeros(len(frames), bool)
        flows: LRUCache = LRUCache(_KEPT_FLOW_BYTES, lambda flow: flow.values.nbytes)
        self._kept_flow = cached(flows, condition=threading.Condition())(self._flow)
        self._kept_look = cached(LRUCache(_KEPT_THUMBNAILS), lock=threading.Lock())(self._look)

    def __len__(self) -> int:
        return len(self._frames)

    @cached_property
    def clips(self) -> tuple[range, ...]:
        """From the names alone. Empty where the pictures are not consecutive frames."""
        starts, at = [], 0
        for holder, group in groupby(self._frames if self._consecutive else (), _holder):
            run = list(group)
            starts += [at + offset for offset in (_breaks(run) if holder else range(len(run)))]
            at += len(run)
        return tuple(range(start, stop) for start, stop in pairwise([*starts, at]))

    def clip(self, index: int) -> range:
        if not self.clips:
            return range(index, index + 1)
        return self.clips[bisect_right(self.clips, index, key=lambda clip: clip.start) - 1]

    def rate(self, index: int) -> float | None:
        """Frames a second, which only a video file tells."""
        from annotator.imaging.video_index import index_of

        source = self._frames[index].source
        return index_of(source).rate if source and is_video(source) else None

    def pixels(self, index: int) -> np.ndarray:
        frame = self._frames[index]
        if frame.source is None:
            raise InputError("A frame's image was not found. Say where the images are with --images.")
        return read_image(frame.source, upright=frame.upright, frame=frame.frame)

    def follows(self, index: int) -> bool:
        """Whether the frame continues the one before it. One that cannot be read continues nothing."""
        from annotator.imaging.cuts import is_cut, may_be_cut

        if not 0 < index < len(self) or index == (clip := self.clip(index)).start:
            return False
        if may_be_cut(here := self._change(index)):
            near = [at for at in range(index - 2, index + 3) if at != index and clip.start < at < clip.stop]
            self._cuts[index] = is_cut(here, [self._change(at) for at in near])
        return not self._cuts[index]

    def around(self, index: int, reach: int) -> range:
        """The frames of its shot that lie within `reach` of it, itself included."""
        start = stop = index
        while start > index - reach and self.follows(start):
            start -= 1
        while stop < index + reach and self.follows(stop + 1):
            stop += 1
        return range(start, stop + 1)

    def cuts(self) -> Iterator[int]:
        """The frames that start a new shot inside a clip. This decodes every frame."""
        return (index for clip in self.clips for index in clip[1:] if not self.follows(index))

    def known_cuts(self) -> list[int]:
        """Those met so far."""
        return np.flatnonzero(self._cuts).tolist()

    def moves(self, one: int, other: int) -> bool:
        """Whether anything differs between two frames. It needs only their thumbnails."""
        first, second = self._kept_look(one), self._kept_look(other)
        return bool(first and second and np.abs(first[1].astype(int) - second[1]).max() > _STILL)

    def flow(self, start: int, end: int) -> "Flow":
        """Between two frames of one shot."""
        return self._kept_flow(start, end)

    def _flow(self, start: int, end: int) -> "Flow":
        from annotator.imaging.flow import flow_between

        return flow_between(self.pixels(start), self.pixels(end))

    def _change(self, index: int) -> float:
        from annotator.imaging.cuts import unlikeness

        if np.isnan(self._unlikeness[index]):
            before, here = self._kept_look(index - 1), self._kept_look(index)
            self._unlikeness[index] = unlikeness(before[1], here[1]) if before and here and before[0] == here[0] else 1
        return float(self._unlikeness[index])

    def _look(self, index: int) -> tuple[tuple[int, ...], np.ndarray] | None:
        """The frame's shape and its thumbnail."""
        from annotator.imaging.cuts import thumbnail

        try:
            pixels = self.pixels(index)
        except InputError:
            return None
        return pixels.shape, thumbnail(pixels)


def _holder(frame: Frame) -> Path | None:
    """The video or stack, or else the folder."""
    return frame.source.parent if frame.source and frame.frame is None else frame.source


def _breaks(run: Sequence[Frame]) -> list[int]:
    """Where clips start among the pictures of one holder: where the numbering jumps, or starts again."""
    if run[0].frame is not None:
        numbers = np.array([one.frame for one in run])
        parts, steps = np.zeros(len(run) - 1), np.diff(numbers)
    else:
        names = (re.split(r"(\d+)", one.source.stem.lower()) for one in run if one.source)
        parts, steps = np.array([_first_difference(*pair) for pair in pairwise(names)]).reshape(-1, 2).T
    if not len(steps):
        return [0]
    counting = parts == Counter(parts.tolist()).most_common(1)[0][0]
    return [0, *(np.flatnonzero(~counting | (steps > _GAP * np.median(steps[counting]))) + 1).tolist()]


def _first_difference(one: list[str], other: list[str]) -> tuple[int, float]:
    """Which part of two names differs first, and by how much if it is a number. The odd parts are the numbers."""
    for part, (mine, theirs) in enumerate(zip(one, other, strict=False)):
        if mine != theirs:
            return part, abs(float(int(theirs) - int(mine))) if part % 2 else 1.0
    return -1, 1.0
