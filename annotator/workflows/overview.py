"""Figures for each image and for the whole data set."""

from dataclasses import dataclass

import numpy as np

from annotator.labels.edits import MarkKind, Verdict
from annotator.labels.findings import Kind
from annotator.project.finding_table import KINDS, State
from annotator.workflows.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Overview:
    """The columns have a row for each of the workspace's names."""

    points: np.ndarray  # -1 until the label file has been read
    predicted: np.ndarray  # NaN until audited
    open_findings: np.ndarray
    mistakes_left: np.ndarray  # an estimate; NaN until audited, and while the model does not know the objects
    audited: np.ndarray
    done: np.ndarray
    edited: np.ndarray
    by_kind: dict[Kind, int]  # open findings
    left_by_kind: dict[Kind, float]
    total_left: float  # in the audited images
    decided: dict[Verdict, int]  # unsure: those that are still set aside


def overview(workspace: Workspace) -> Overview:
    with workspace.lock:
        queue, log, names = workspace.queue, workspace.log, workspace.names
        audits = [queue.audits.get(name) for name in names]
        counts, done, edited = workspace.labels.counts.copy(), set(log.marked(MarkKind.DONE)), log.edited.copy()
        shown = () if queue.retrain_first else (State.OPEN, State.UNSURE)
        findings, unseen = queue.ranking.in_state(*shown), queue.ranking.calibration.unseen
        decided = {verdict: log.count(verdict) for verdict in Verdict}

    pairs = list(zip(names, audits, strict=True))
    points = np.array([counts.get(name, audit.points if audit else -1) for name, audit in pairs], np.int64)
    predicted = np.array([audit.count if audit else np.nan for audit in audits], float)
    audited = np.array([audit is not None for audit in audits], bool)
    is_done, is_edited = (np.array([name in chosen for name in names], bool) for chosen in (done, edited))
    at_risk = np.where(audited & ~is_done & bool(shown), points, 0)  # the points among which faint mistakes may hide

    # One count by image, kind and state gives all the sums.
    cells = (findings["image"] * len(KINDS) + findings["kind"]) * 2 + findings["state"]
    shape = (len(names), len(KINDS), 2)
    number = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    left = np.bincount(cells, findings["confidence"], np.prod(shape)).reshape(shape)
    left = left[..., 0] + left[..., 1] + np.outer(at_risk, [unseen.get(kind, 0.0) for kind in KINDS])
    return Overview(
        points,
        predicted,
        number[..., State.OPEN].sum(axis=1),
        np.where(audited & bool(shown), left.sum(axis=1), np.nan),
        audited,
        is_done,
        is_edited,
        dict(zip(KINDS, number[..., State.OPEN].sum(axis=0).tolist(), strict=True)),
        dict(zip(KINDS, left.sum(axis=0).tolist(), strict=True)),
        float(left.sum()),
        decided | {Verdict.UNSURE: int(number[..., State.UNSURE].sum())},
    )


def all_gamma(workspace: Workspace) -> np.ndarray:
    """γ of every audited point."""
    with workspace.lock:
        audits = list(workspace.queue.audits.values())
    return np.concatenate([np.zeros(0, np.float32), *(audit.gamma["value"] for audit in audits)])
