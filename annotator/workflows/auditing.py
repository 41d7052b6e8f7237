"""Auditing a whole data set, and writing its findings file."""

import csv
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from annotator.audit.task import TRAITS
from annotator.errors import InputError
from annotator.formats.writing import spreadsheet_text
from annotator.saving import replacing
from annotator.workflows.calibrating import recalibrate
from annotator.workflows.checking import can_audit, needs_audit, nothing_usable
from annotator.workflows.progress import Pace, Progress, ahead
from annotator.workflows.queue import View
from annotator.workflows.workspace import Workspace

COLUMNS = ("image", "kind", "x", "y", "confidence", "fix_x", "fix_y", "label", "gamma", "reason")


def audit(
    workspace: Workspace,
    model: Path | str | None = None,
    finder: Literal["critic", "density"] = "critic",
    device: str = "auto",
    on_progress: Callable[[Progress], object] | None = None,
    seed: int = 0,
) -> View:
    """Find the mistakes, surest first, with the active model or with the one in the file `model`.

    Each image is saved as it is done, and only images that have changed are looked at again. Broken files go to
    `workspace.problems()`. To stop, raise from `on_progress`.
    """
    if finder != "critic":
        workspace.require_counting(f"The {finder} finder")
    workspace.queue.use(Path(model) if model else workspace.models.active.path, finder)
    workspace.check()
    pending = [name for name in workspace.worth_checking() if needs_audit(workspace, name)]
    if pending:
        _inspect(workspace, pending, device, seed, on_progress or (lambda _: None))
    if not workspace.queue.audits:
        raise nothing_usable(workspace, "audit")
    recalibrate(workspace)
    workspace.queue.save()
    return workspace.queue.view()


def _inspect(
    workspace: Workspace, names: list[str], device: str, seed: int, report: Callable[[Progress], object]
) -> None:
    total, pace = (
        sum(can_audit(workspace, name) for name in workspace.worth_checking()),
        Pace(TRAITS[workspace.task].stretch),
    )
    report(Progress(total - len(names), total, None))

    from annotator.workflows.inspecting import inspector_for

    inspector = inspector_for(workspace, device, seed)
    pace.tick()
    reading = ahead(lambda name: (workspace.image_identity(name), workspace.decode(name)), names)
    for number, (name, read) in enumerate(reading, 1):
        with suppress(InputError):  # it is among the workspace's problems
            identity, pixels = read.result()
            inspector.audit(name, inspector.look(name, pixels, identity))
        pace.tick()
        left = len(names) - number
        report(Progress(total - left, total, pace.seconds_for(left)))


def write_findings(findings: View, out: Path | str) -> None:
    with replacing(Path(out)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        writer.writerows(_rows(findings))


def _rows(findings: View) -> Iterator[tuple]:
    for entry in findings:
        found = entry.finding
        # Every digit of a labelled point's place, so that a script can find it again; and of the confidence, for ties.
        x, y = (found.x, found.y) if found.point_id is not None else (round(found.x, 2), round(found.y, 2))
        fix = [round(value, 2) for value in found.fix] if found.fix else ("", "")
        gamma = "" if found.gamma is None else f"{found.gamma:.3f}"
        image, label, reason = map(spreadsheet_text, (found.image, found.label, found.reason))
        yield image, found.kind, x, y, f"{entry.confidence:.10f}", *fix, label, gamma, reason
