"""Retraining on a data set's labels as they stand."""

import hashlib
import json
import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from annotator.errors import CancelledError, InputError
from annotator.project import files
from annotator.project.locking import claim
from annotator.project.models import ModelInfo
from annotator.workflows.workspace import Workspace

if TYPE_CHECKING:
    from annotator.learning.training import Step

_WINDING_UP = 1.5  # seconds for saving the model and for torch to shut down


@dataclass(frozen=True)
class Trained:
    path: Path  # the new weights; those that it started from if there was no time for one step
    model: ModelInfo | None  # their place among the project's models; None where they did not join them
    better: bool  # whether they passed the held-out check
    message: str
    steps: int


def train(
    workspace: Workspace,
    *,
    out: Path | str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    start: Path | str | None = None,
    device: str = "auto",
    seed: int = 0,
    started: float | None = None,
    on_device: Callable[[str], object] | None = None,
    on_step: "Callable[[Step], None] | None" = None,
    should_stop: Callable[[], bool] | None = None,
) -> Trained:
    """Train from the active model, or from the file `start`.

    The new model joins the project's, and becomes active if it passes the held-out check. With `out` it is written
    there instead, whatever the check says. `minutes` runs from `started`, a `time.monotonic()`, or else from now.
    `should_stop` ends training early and keeps what it has learnt; raising CancelledError from it throws that away.
    A run that is interrupted in any other way is taken up again by the next one.
    """
    started = time.monotonic() if started is None else started
    if minutes is not None and steps is not None:
        raise InputError("Give the minutes to train or the steps, not both.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"The minutes to train must be a number above zero, not {minutes:g}.")

    from annotator.workflows.snapshot import snapshot

    examples = snapshot(workspace)

    import torch

    from annotator.audit.retraining import default_seconds, retrain
    from annotator.learning.devices import describe_device
    from annotator.learning.model import save_model
    from annotator.learning.training import Budget
    from annotator.workflows.inspecting import ready_model

    active = workspace.models.active
    weights = Path(start) if start else active.path
    model = ready_model(weights, device, seed)
    if on_device:
        on_device(describe_device(model.device))
    run = json.dumps([files.digest(weights), seed, workspace.names, sorted(workspace.locked_folders()), str(out)])
    checkpoint = workspace.models.folder / f"{hashlib.sha256(run.encode()).hexdigest()[:16]}.checkpoint"
    with ExitStack() as cleanup:
        _take_turn(workspace, checkpoint, cleanup, shared=out is not None)
        seconds = default_seconds(model.device) if minutes is None else minutes * 60
        left = max(seconds - (time.monotonic() - started) - _WINDING_UP, 0.0)
        budget = Budget(seconds=left) if steps is None else Budget(steps=steps)
        try:
            outcome = retrain(
                model, examples, budget, seed=seed, checkpoint=checkpoint, on_step=on_step, should_stop=should_stop
            )
        except (CancelledError, InputError):
            checkpoint.unlink(missing_ok=True)
            raise
        except (torch.OutOfMemoryError, MemoryError) as error:
            raise InputError(
                f"Training ran out of memory on the {describe_device(model.device)}. The model is unchanged. "
                "Close other programs, or choose another device with --device."
            ) from error
        if not outcome.steps and not out:
            return Trained(weights, None, False, outcome.message, 0)
        path = Path(out) if out else workspace.models.next_path()
        save_model(outcome.model, path)
        if out:
            return Trained(path, None, outcome.better, outcome.message, outcome.steps)
        before, after = ((held.mean_ap, held.count_error) for held in (outcome.before, outcome.after))
        origin = "" if start else active.key
        info = workspace.models.add(
            path, steps=outcome.steps, message=outcome.message, start=origin, before=before, after=after
        )
        if outcome.better:
            workspace.use_model(info.key)
        return Trained(path, info, outcome.better, outcome.message, outcome.steps)


def _take_turn(workspace: Workspace, checkpoint: Path, cleanup: ExitStack, *, shared: bool) -> None:
    """One run at a time adds to a project's models. Runs that write their model elsewhere may share it."""
    try:
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{checkpoint.parent}: cannot be written: {error.strerror}") from error
    if shared:
        return
    if not (turn := claim(checkpoint.parent / "training.lock")):
        raise InputError(f"{workspace.dataset.root}: is being trained on already, by a window or another command.")
    cleanup.callback(turn.release)
    for other in set(checkpoint.parent.glob("*.checkpoint")) - {checkpoint}:
        other.unlink(missing_ok=True)
