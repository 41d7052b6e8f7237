"""Figures for each image and for the whole data set."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from annotator.labels.edits import MarkKind, Verdict
from annotator.labels.findings import Kind
from annotator.project.finding_table import KINDS, State
from annotator.workflows.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Overview:
    """The columns have a row for each of the workspace's names."""

    points: np.ndarray  # -1 until the label file has been read
    inside: np.ndarray  # the same without those that the audit found outside the region of interest
    predicted: np.ndarray  # NaN until audited, or counted for the timeline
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
    """Its time grows with the labelled images, and hardly at all with the bare frames of a video."""
    with workspace.lock:
        queue, log, size = workspace.queue, workspace.log, len(workspace.names)

        def column(values: Mapping[str, Any], others: np.ndarray) -> np.ndarray:
            known = {workspace.index(name): value for name, value in values.items() if workspace.has_image(name)}
            others[list(known)] = list(known.values())
            return others

        audits = queue.audits.items()
        counts = {name: audit.points for name, audit in audits} | workspace.labels.counts
        points = column(counts, -workspace.has_file.astype(np.int64))
        outside = column({name: audit.outside for name, audit in audits}, np.zeros(size, np.int64))
        counted = workspace.timeline.counts | {name: audit.count for name, audit in audits}
        predicted = column(counted, np.full(size, np.nan))
        audited, done, edited = (
            column(dict.fromkeys(names, True), np.zeros(size, bool))
            for names in (queue.audits, log.marked(MarkKind.DONE), log.edited)
        )
        shown = () if queue.retrain_first else (State.OPEN, State.UNSURE)
        findings, unseen = queue.ranking.in_state(*shown), queue.ranking.calibration.unseen
        decided = {verdict: log.count(verdict) for verdict in Verdict}

    at_risk = np.where(audited & ~done & bool(shown), points, 0)  # the points among which faint mistakes may hide
    faint = np.array([unseen.get(kind, 0.0) for kind in KINDS])
    is_open = findings["state"] == State.OPEN
    left = np.bincount(findings["image"], findings["confidence"], size) + at_risk * faint.sum()
    left_by_kind = np.bincount(findings["kind"], findings["confidence"], len(KINDS)) + at_risk.sum() * faint
    return Overview(
        points,
        np.minimum(points, (points - outside).clip(0)),
        predicted,
        np.bincount(findings["image"][is_open], minlength=size),
        np.where(audited & bool(shown), left, np.nan),
        audited,
        done,
        edited,
        dict(zip(KINDS, np.bincount(findings["kind"][is_open], minlength=len(KINDS)).tolist(), strict=True)),
        dict(zip(KINDS, left_by_kind.tolist(), strict=True)),
        float(left_by_kind.sum()),
        decided | {Verdict.UNSURE: int((~is_open).sum())},
    )


def all_gamma(workspace: Workspace) -> np.ndarray:
    """γ of every audited point."""
    with workspace.lock:
        audits = list(workspace.queue.audits.values())
    return np.concatenate([np.zeros(0, np.float32), *(audit.gamma["value"] for audit in audits)])
