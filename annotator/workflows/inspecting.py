"""Running the queue's model on one image. Importing this imports torch."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from annotator.audit.auditor import audit_image
from annotator.errors import InputError
from annotator.labels.edits import Verdict
from annotator.labels.findings import Finding, ImageAudit, Kind
from annotator.labels.points import Points
from annotator.labels.spacing import spacing
from annotator.learning.devices import describe_device, pick_device
from annotator.learning.model import Model, load_model
from annotator.learning.prediction import Prediction, predict
from annotator.workflows.checking import has_mismatch
from annotator.workflows.counting import count_within
from annotator.workflows.queue import Basis, Window
from annotator.workflows.workspace import Workspace

_EVERYWHERE = (-inf, -inf, inf, inf)
_SWAY = (48.0, 3.0)  # an edit sways findings this far: pixels as the network sees them, or spacings if that is more
_WIDEST_SWAY = 128.0
_CONTEXT = 256.0  # the same pixels; points farther than this from a window have no part in its findings


class Seen(NamedTuple):
    prediction: Prediction
    image: tuple[str, str]  # the stamp and the digest of the file
    model: str


def ready_model(weights: Path, device: str, seed: int) -> Model:
    torch.manual_seed(seed)
    return load_model(weights, pick_device(device))


def guarded_predict(
    model: Model, name: str, pixels: np.ndarray, xy: np.ndarray | None, should_stop: Callable[[], bool] | None = None
) -> Prediction:
    try:
        return predict(model, pixels, xy, should_stop)
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise InputError(
            f"{name}: there is not enough memory for it on the {describe_device(model.device)}. "
            "Close other programs, or choose another device with --device."
        ) from error


class Inspector:
    def __init__(self, workspace: Workspace, device: str, seed: int) -> None:
        self._workspace = workspace
        with workspace.lock:
            queue = workspace.queue
            self.key, self._finder, weights = queue.model, queue.finder, queue.weights
        self._model = ready_model(weights, device, seed)
        self.device = describe_device(self._model.device)

    def look(
        self, name: str, pixels: np.ndarray, image: tuple[str, str], should_stop: Callable[[], bool] | None = None
    ) -> Seen:
        """The costly pass, which no edit makes stale."""
        xy = self._workspace.points(name).xy
        with self._workspace.noting_problems(name):
            prediction = guarded_predict(self._model, name, pixels, xy if len(xy) else None, should_stop)
        return Seen(prediction, image, self.key)

    def audit(self, name: str, seen: Seen) -> None:
        basis = self._basis(name)
        found = self._find(name, seen, basis.labels.points, None)
        if any(finding.kind == Kind.MISMATCH for finding in found.findings) and self._mismatch_decided(name):
            found = replace(self._find(name, seen, basis.labels.points, _EVERYWHERE), agreement=found.agreement)
        self._workspace.queue.put(name, found, basis, seen.image)

    def catch_up(self, name: str, seen: Seen) -> None:
        """Rerun the critic round the edits since the last run, or on the whole image where that will not do."""
        workspace, basis = self._workspace, self._basis(name)
        with workspace.lock:
            audit = workspace.queue.audits.get(name)
            whole = not audit or has_mismatch(workspace, name)
            changes = [] if not audit or whole else workspace.log.history(name).since(audit.refreshed)
        if whole:
            self.audit(name, seen)
        elif changes:
            places = np.array([state.place for change in changes for state in (change.before, change.after) if state])
            self._rerun(name, seen, basis, _window_round(places, basis.labels.points.xy, seen.prediction.scale))

    def _rerun(self, name: str, seen: Seen, basis: Basis, window: Window) -> None:
        """Only the points round the window take part, so that the time does not grow with the image."""
        queue, points = self._workspace.queue, basis.labels.points
        rows = np.flatnonzero(_inside(points.xy, window, _CONTEXT / seen.prediction.scale))
        found = self._find(name, seen, points.take(rows), window)
        gamma, renewed = queue.gamma(name, points), _inside(points.xy[rows], window, 0)
        gamma[rows[renewed]] = found.gamma[renewed]
        queue.refresh(name, replace(found, gamma=gamma), window, basis)

    def _basis(self, name: str) -> Basis:
        return self._workspace.queue.basis(name)._replace(model=self.key)

    def _find(self, name: str, seen: Seen, points: Points, window: Window | None) -> ImageAudit:
        found = audit_image(self._model, seen.prediction, name, points, self._finder, window)
        region = self._workspace.dataset.read_region(self._workspace.sample(name))
        if region is None:
            return found
        findings = tuple(finding for finding in found.findings if _wanted(finding, region))
        return replace(found, findings=findings, count=count_within(seen.prediction, region))

    def _mismatch_decided(self, name: str) -> bool:
        with self._workspace.lock:
            decisions = self._workspace.log.decisions_on(name)
        return any(made.finding.kind == Kind.MISMATCH and made.verdict != Verdict.UNSURE for _, made in decisions)


def _window_round(places: np.ndarray, xy: np.ndarray, scale: float) -> Window:
    low, high = places.min(axis=0), places.max(axis=0)
    widest = _WIDEST_SWAY / scale
    near = xy[_inside(xy, (*low, *high), widest)]
    margin = np.clip(_SWAY[1] * spacing(near, places).max(), _SWAY[0] / scale, widest)
    return (*(low - margin).tolist(), *(high + margin).tolist())


def _inside(xy: np.ndarray, window: Window, margin: float) -> np.ndarray:
    (x, y), (left, top, right, bottom) = xy.T, window
    return (x >= left - margin) & (x <= right + margin) & (y >= top - margin) & (y <= bottom + margin)


def _wanted(finding: Finding, region: np.ndarray) -> bool:
    """Nothing is missing where the data set never meant to label."""
    row, column = np.clip((int(finding.y), int(finding.x)), 0, np.array(region.shape) - 1)
    return finding.kind != Kind.MISSING or bool(region[row, column])
