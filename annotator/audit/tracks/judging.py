"""Judging each box of a track by appearance and motion together. Lengths are in extents of the target."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import expit
from torch import Tensor

from annotator.audit.tracks.appearance import Appearance, Grid
from annotator.audit.tracks.gaps import Gaps, bridged, judged_gaps
from annotator.audit.tracks.motion import Motion
from annotator.audit.tracks.offsets import Evidence, posterior
from annotator.errors import CancelledError
from annotator.learning.tracks.track import Track
from annotator.learning.tracks.tracker import SIDE, TARGET
from annotator.learning.tracks.viewing import Frames, Viewer, stacked, view_of

# Frames that make a template, in each round. The first asks the whole track, which a long mistake cannot outvote.
_MEMORIES = (300.0, 80.0)
_GAP_MEMORY = 10.0
_LEAST_JITTER = 0.04  # of a right box about its target
_MOST_JITTER = 0.2
_MISTAKE_FROM = 2.2  # jitters
_COMMON_OFFSET = 0.5  # longer ones grow rarer
_SLIP_WEIGHT = 0.7  # below 1, since a box that jitters shows in its slips and in its motion alike
_PLAINEST_SLIP = 3000.0  # odds
_FOUND_AGAIN = (0.3, 0.8)  # the matches between which a box's content comes to count as found in the next frame
_NARROW = 3 * TARGET  # the side of the window for a track that never jumps; it takes a third of the time
_CALM = 0.5  # the longest jump of such a track
_SHORT_GAP = 5  # frames


class Judgement(NamedTuple):
    """One row for each box."""

    odds: np.ndarray  # log-odds that it is off its target
    fix: np.ndarray  # (T, 2) px: the move that would set it right
    match: np.ndarray  # how like the target its content is, 1 being usual
    match_there: np.ndarray  # and that of the box once moved; NaN if that is beyond the window
    motion: Motion
    gaps: Gaps | None


def judge(
    viewer: Viewer, frames: Frames, tracks: Sequence[Track], should_stop: Callable[[], bool] | None = None
) -> list[Judgement]:
    """Each track needs two boxes at least."""
    motions, bridges = [Motion.of(track) for track in tracks], [bridged(track) for track in tracks]
    views = []
    for track, motion, bridge in zip(tracks, motions, bridges, strict=True):
        calm = np.abs(motion.jump).max() < _CALM and len(bridge) <= _SHORT_GAP
        views += [view_of(boxes, _NARROW if calm else SIDE) for boxes in (track, bridge)]
    maps = viewer.maps(frames, views, should_stop)
    judged = []
    for parts in zip(tracks, motions, maps[::2], bridges, maps[1::2], strict=True):
        if should_stop and should_stop():
            raise CancelledError
        judged.append(_judged(*parts))
    return judged


def _judged(track: Track, motion: Motion, maps: list[Tensor], bridge: Track, gap_maps: list[Tensor]) -> Judgement:
    clear = (1 - track.covered).clip(0.2).astype(np.float32)  # behind another target, looks say little
    appearance = Appearance(track.frames, stacked(maps), clear)
    grid = appearance.grid
    starts, ends = _steps(motion, appearance, clear)
    chance, place = np.zeros(len(track)), np.zeros((len(track), 2))
    for memory in _MEMORIES:
        appearance.correct(chance, place)
        match = appearance.matches(memory)
        jitter = _jitter(match, grid, 1 - chance)
        looks = grid.likelihood(match, jitter) ** clear[:, None]
        # Looks that mislead go on doing so, which holds down what each frame adds. The first is not so held.
        first = looks / looks[:, grid.middle, None]
        odds, where = posterior(Evidence(looks, starts * first, ends, track.trusted), _prior(grid, jitter))
        odds = _beyond_jitter(odds, where[:, :-1] @ (grid.radius < 0.8 * _MISTAKE_FROM * jitter))
        chance, place, far = expit(odds), grid.centre_of(where[:, :-1]), where[:, -1] > 0.5
        place[far] = _by_jumps(far, motion)[far]

    fix, there = place * track.extent[:, None], match[np.arange(len(track)), where[:, :-1].argmax(1)]
    gaps = None
    if len(bridge):
        appearance.correct(chance, place)
        seen = appearance.matches_between(bridge.frames, stacked(gap_maps), _GAP_MEMORY)
        gaps = judged_gaps(track, fix * chance[:, None], motion.usual, bridge, seen, grid)
    return Judgement(odds, fix, match[:, grid.middle].copy(), np.where(far, np.nan, there), motion, gaps)


def _steps(motion: Motion, appearance: Appearance, clear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each step says for an offset that starts or ends with it: the box jumps, and its content stays behind."""
    grid = appearance.grid
    far = motion.odds_beyond(grid.reach)[:, None].astype(np.float32)
    starts, ends = (np.hstack([motion.odds(way * grid.places), far]) for way in (-1, 1))
    both_clear = np.minimum(clear[1:], clear[:-1])[:, None]
    for odds, match in zip((starts, ends), appearance.matches_of_neighbours(), strict=True):
        looks = grid.likelihood(match, _LEAST_JITTER)
        odds[1:] *= (looks / looks[:, grid.middle, None]) ** both_clear
        # Where boxes usually hold their content to a pixel or two, a slip tells that is too small to spoil the match.
        slipped = Motion.of_slips(grid.peak_of(match)).odds(grid.places).clip(max=_PLAINEST_SLIP)
        found = np.interp(match.max(1, keepdims=True), _FOUND_AGAIN, (0, 1))
        odds[1:, :-1] *= slipped ** (_SLIP_WEIGHT * found * both_clear).astype(np.float32)
    return starts, ends


def _jitter(match: np.ndarray, grid: Grid, right: np.ndarray) -> float:
    """The deviation, along each axis, between the boxes that are right and where the tracker sees their targets."""
    near = grid.radius < 2 * _MOST_JITTER
    apart = grid.radius[near][match[:, near].argmax(1)].clip(max=_MOST_JITTER)
    return max(float(np.average(apart, weights=right + 1e-3)) / np.sqrt(np.pi / 2), _LEAST_JITTER)


def _prior(grid: Grid, jitter: float) -> np.ndarray:
    onset = 1 - 1 / (1 + (grid.radius / (_MISTAKE_FROM * jitter)) ** 6)
    return (onset / (grid.radius**2 + _COMMON_OFFSET**2)).reshape(grid.side, grid.side)


def _beyond_jitter(odds: np.ndarray, slight: np.ndarray) -> np.ndarray:
    """The log-odds once the `slight` share of each offset, which nobody would call a mistake, counts as right."""
    slight = slight.clip(1e-30, 1 - 1e-9)
    return np.log1p(-slight) - np.logaddexp(-odds, np.log(slight))


def _by_jumps(far: np.ndarray, motion: Motion) -> np.ndarray:
    """Where the target is out of the window, only the jumps away from it and back say where it is."""
    place = np.zeros((len(far), 2))
    for (run,) in ndimage.find_objects(ndimage.label(far)[0]):
        ends = [-motion.jump[run.start]] * (run.start > 0) + list(motion.jump[run.stop : run.stop + 1])
        if ends:
            place[run] = np.linspace(ends[0], ends[-1], run.stop - run.start + 2)[1:-1]
    return place
