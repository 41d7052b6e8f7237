"""How the findings of one image stand, by what the edit log says of it. The caller holds the workspace's lock."""

from typing import TYPE_CHECKING

import numpy as np

from annotator.labels.edits import Decision, Verdict
from annotator.project.finding_table import FindingTable, State, records_of
from annotator.workflows import settling

if TYPE_CHECKING:
    from annotator.workflows.workspace import Workspace


def states(workspace: "Workspace", name: str, records: np.ndarray) -> np.ndarray:
    found = settling.decided(records, [made for _, made in workspace.log.decisions_on(name)])
    closed = settling.settled_since(records, workspace.log.history(name))
    closed |= settling.unwanted(records, workspace.regions(name), workspace.roi()) | workspace.is_done(name)
    found[closed] = State.CLOSED
    return found


def notes(workspace: "Workspace", name: str, records: np.ndarray) -> dict[int, str]:
    """By row, for the findings that are set aside as unsure. The latest note counts."""
    if not len(rows := np.flatnonzero(records["state"] == State.UNSURE)):
        return {}
    unsure = [made for _, made in reversed(_unsure(workspace, name))]
    found = settling.same_mistake(records[rows], records_of(made.finding for made in unsure))
    return {row: unsure[which].note for row, which in zip(rows.tolist(), found.tolist(), strict=True)}


def with_unsure(workspace: "Workspace", name: str, table: FindingTable) -> FindingTable:
    """A finding that someone was unsure of stays on their list, whatever a later audit thinks."""
    for step, made in _unsure(workspace, name):
        if settling.anchored(made.finding, workspace.points(name)):
            unsure = FindingTable.of([made.finding], step)
            if settling.same_mistake(unsure.records, table.records)[0] < 0:
                table += unsure
    return table


def _unsure(workspace: "Workspace", name: str) -> list[tuple[int, Decision]]:
    return [(step, made) for step, made in workspace.log.decisions_on(name) if made.verdict == Verdict.UNSURE]
