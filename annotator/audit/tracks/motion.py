"""What a track's own motion says. Lengths are in extents of the target."""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import median_filter

from annotator.learning.tracks.track import Track

_STEADIEST = 0.04  # no track is taken to be smoother than this, though interpolated ones are
_FREEDOM = 3.0  # of Student's t: real targets and cameras do jerk
_FEWEST_STEPS = 4  # with fewer, little is known of how the target moves
_UNKNOWN = 0.3


class Motion(NamedTuple):
    """Of the step into each frame. The first has none."""

    jump: np.ndarray  # (T, 2) the part that the steps round it do not account for
    usual: np.ndarray  # (T,) the scale of such parts thereabouts

    @classmethod
    def of(cls, track: Track) -> Self:
        if len(track) < 2:
            return cls(np.zeros((len(track), 2)), np.full(len(track), _UNKNOWN))
        frames = np.diff(track.frames)[:, None]
        speeds = np.diff(track.xy, axis=0) / frames
        # A median of the two steps either side is not swayed by the jump back from a wrong box.
        around = sliding_window_view(np.pad(speeds, ((2, 2), (0, 0)), constant_values=np.nan), 5, axis=0)
        expected = np.ma.median(np.ma.masked_invalid(around[..., [0, 1, 3, 4]]), axis=-1).filled(0)
        jump = (speeds - expected) * frames / track.extent[1:, None]
        lengths = np.hypot(*jump.T) / frames[:, 0]
        usual = np.maximum(median_filter(lengths, 11, mode="reflect"), 0.7 * np.median(lengths))
        usual = np.hypot(usual, _STEADIEST if len(usual) >= _FEWEST_STEPS else _UNKNOWN) * frames[:, 0]
        return cls(np.vstack([[0, 0], jump]), np.append(usual[0], usual))

    def odds(self, change: np.ndarray) -> np.ndarray:
        """(T, S): how much likelier each step is if the box moved by one of the (S, 2) changes against its target."""
        jump, change = self.jump.astype(np.float32), change.astype(np.float32)
        spread = (_FREEDOM * self.usual[:, None] ** 2).astype(np.float32)
        whole = np.square(jump).sum(1, keepdims=True)
        left = (whole - 2 * jump @ change.T + np.square(change).sum(1)).clip(0)
        return ((spread + whole) / (spread + left)) ** np.float32(_FREEDOM / 2 + 1)

    def odds_beyond(self, reach: float) -> np.ndarray:
        """(T,): the same for a change of any length beyond `reach`, longer ones being rarer."""
        square, spread = np.square(self.jump).sum(1), _FREEDOM * self.usual**2
        # The share of such changes that land within the usual of this jump, over the chance of the jump without one.
        within = self.usual**2 / np.maximum(square, reach**2) / 2
        short = (reach - np.abs(self.jump).max(1)).clip(0) ** 2
        return within * ((spread + square) / (spread + short)) ** (_FREEDOM / 2 + 1)
