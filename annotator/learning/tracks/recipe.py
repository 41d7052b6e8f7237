"""Training the tracker: each window must find its target with a template made from other frames of its track.

The template is never the window's own and the learnt part is small, so there is no way to learn a label by heart.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from annotator.learning.losses import HeatMapLoss
from annotator.learning.tracks.templates import Scene
from annotator.learning.tracks.track import Track
from annotator.learning.tracks.tracker import STRIDE, TARGET, Embedding, Tracker
from annotator.learning.tracks.window_maps import Frames, View, Viewer
from annotator.learning.training import adam
from annotator.learning.windows import Window, as_xy

WIDTH = 0.2 * TARGET  # of the response's peak, px of a window
_HINGE = 0.05
_SIDE = 4 * TARGET
_OFF_CENTRE = 0.8  # extents, at most. A target that is always in the middle would teach where it is, not how it looks
_ZOOM = 0.1  # the deviation of the log of the scale
_TURN = 0.1  # radians
_BATCH = 16
_TEMPLATE_SHARE = 0.3  # of the batch's other frames make a window's template
_TRUSTED_WEIGHT = 2.0
_RATE = 4e-3
_DECAY = 0.05


class Shots(NamedTuple):
    """Windows on one target."""

    features: Tensor  # (N, FEATURES, H, W)
    xy: Tensor  # (N, 2) its label in each
    weight: Tensor  # (N,)


class Batch(NamedTuple):
    features: Tensor
    xy: Tensor
    weight: Tensor
    mixture: Tensor  # (N, N): each row has the shares of the windows in one window's template

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in self))


class Objective(nn.Module):
    """`shift` and `width` are in a window's pixels. A shift of 0 gives the plain squared error."""

    replayable = False  # a GPU's solver cannot be recorded

    def __init__(self, embedding: Embedding, shift: float | None = None, width: float | None = None) -> None:
        super().__init__()
        self.embedding = embedding
        self.loss = HeatMapLoss(width or WIDTH, shift, stride=STRIDE, hinge=_HINGE)
        self.gain = nn.Parameter(torch.zeros((), device=embedding.project.weight.device))

    def forward(self, batch: Batch) -> Tensor:
        maps = self.embedding(batch.features)
        scene = Scene(maps)
        templates = batch.mixture @ scene.templates(maps, batch.xy)
        heat = scene.response(maps, templates) / (templates.norm(dim=1).mean() + 1e-6) * self.gain.exp()
        # The response's first cell is centred on the window's corner. The sum keeps the gradients of a usable size.
        return self.loss.at_points(heat * self.loss.peak, batch.xy + STRIDE / 2, batch.weight) * heat[0].numel()

    def optimiser(self) -> torch.optim.Optimizer:
        return adam([(self.parameters(), _RATE)], _DECAY)


def shots_of(tracker: Tracker, frames: Frames, tracks: Sequence[Track], rng: np.random.Generator) -> list[Shots]:
    """The trunk is frozen, so each box goes through it once, in a window that is moved, zoomed and turned a little."""
    views = [_jittered(track, rng) for track in tracks]
    shots = []
    for track, view, maps in zip(tracks, views, Viewer(tracker.features).maps(frames, views), strict=True):
        places = np.array([window.from_image(xy @ [1, 1j]) for (_, window), xy in zip(view, track.xy, strict=True)])
        weight = np.where(track.trusted, _TRUSTED_WEIGHT, 1 - track.covered / 2)
        shots.append(Shots(torch.stack(maps), torch.tensor(as_xy(places)).float(), torch.tensor(weight).float()))
    return shots


def batches(shots: Sequence[Shots], seed: int) -> Iterator[Batch]:
    """Without end. Each is of one target, which needs two windows at least."""
    rng = np.random.default_rng(seed)
    counts = np.array([len(one.xy) for one in shots])
    while True:
        one = shots[rng.choice(len(shots), p=counts / counts.sum())]
        rows = torch.from_numpy(rng.permutation(len(one.xy))[:_BATCH])
        mixture = (rng.random((len(rows),) * 2) < _TEMPLATE_SHARE) + 1e-3
        np.fill_diagonal(mixture, 0)
        mixture /= mixture.sum(1, keepdims=True)
        yield Batch(one.features[rows], one.xy[rows], one.weight[rows], torch.tensor(mixture).float())


def _jittered(track: Track, rng: np.random.Generator) -> View:
    centres = (track.xy + track.extent[:, None] * rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, (len(track), 2))) @ [1, 1j]
    steps = track.extent / TARGET * np.exp(rng.normal(size=(len(track), 2)) @ [_ZOOM, _TURN * 1j])
    columns = track.frames.tolist(), centres.tolist(), steps.tolist()
    return [(frame, Window(centre, step, _SIDE)) for frame, centre, step in zip(*columns, strict=True)]
