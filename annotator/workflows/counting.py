"""Predicted counts, for which the labels are never looked at."""

import csv
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from annotator.errors import InputError
from annotator.formats.writing import spreadsheet_text
from annotator.labels.regions import in_polygons
from annotator.saving import replacing
from annotator.workflows.progress import Pace, Progress, ahead
from annotator.workflows.workspace import Workspace


class Count(NamedTuple):
    image: str
    predicted: float
    labelled: int | None  # within the region of interest, if one was drawn; None where the image has no labels


def count(
    workspace: Workspace,
    model: Path | str | None = None,
    device: str = "auto",
    on_progress: Callable[[Progress], object] | None = None,
    seed: int = 0,
) -> list[Count]:
    """Count with the active model, or with the one in the file `model`. Broken files go to `workspace.problems()`."""
    workspace.require_counting("Counting")
    names = [sample.name for sample in workspace.dataset.samples if sample.source]
    if not names:
        raise InputError(f"{workspace.address.path}: its images were not found. Say where they are with --images.")

    from annotator.workflows.inspecting import count_in, ready_model

    ready = ready_model(Path(model) if model else workspace.models.active.path, device, seed)
    counts, pace = [], Pace()
    pace.tick()
    for number, (name, pixels) in enumerate(ahead(workspace.decode, names), 1):
        with suppress(InputError), workspace.noting_problems(name):
            counts.append(Count(name, count_in(workspace, ready, name, pixels.result()), _labelled(workspace, name)))
        pace.tick()
        if on_progress:
            on_progress(Progress(number, len(names), pace.seconds_for(len(names) - number)))
    if not counts:
        raise InputError(f"{workspace.address.path}: there is nothing to count: {workspace.broken[names[0]]}")
    return counts


def errors(counts: Sequence[Count]) -> tuple[float, float] | None:
    """MAE and RMSE over the labelled images, if there are any."""
    gaps = np.array([one.predicted - one.labelled for one in counts if one.labelled is not None])
    return (float(np.abs(gaps).mean()), float(np.sqrt((gaps**2).mean()))) if len(gaps) else None


def write_counts(counts: Sequence[Count], out: Path | str) -> None:
    width = 3 if errors(counts) else 2
    rows = [(spreadsheet_text(one.image), f"{one.predicted:.2f}", one.labelled) for one in counts]
    with replacing(Path(out)) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(row[:width] for row in [("image", "count", "labelled"), *rows])


def _labelled(workspace: Workspace, name: str) -> int | None:
    if (points := workspace.survey.points(name)) is None:
        return None
    return int(in_polygons(points.xy, roi).sum()) if (roi := workspace.roi()) else len(points)
