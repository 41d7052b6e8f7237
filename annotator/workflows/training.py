"""Retraining on a data set's labels as they stand."""

import hashlib
import json
import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from annotator.audit.task import TRAITS, Retrained, Run
from annotator.errors import CancelledError, InputError
from annotator.learning.method import Method
from annotator.project import files
from annotator.project.locking import claim
from annotator.project.models import ModelInfo
from annotator.workflows.workspace import Workspace

if TYPE_CHECKING:
    from annotator.learning.model import Model
    from annotator.learning.training import Step

_WINDING_UP = 1.5  # seconds for saving the model and for torch to shut down


@dataclass(frozen=True)
class Trained:
    path: Path  # the new weights; those that it started from if there was no time for one step
    model: ModelInfo | None  # their place among the project's models; None where they did not join them
    better: bool  # whether they passed the held-out check
    message: str
    steps: int
    figures: Mapping[str, float] = field(default_factory=dict)  # of the check, by their titles


@dataclass
class Terms:
    """The arguments of `train`, which says what each means."""

    out: Path | str | None = None
    minutes: float | None = None
    steps: int | None = None
    start: Path | str | None = None
    device: str = "auto"
    seed: int = 0
    started: float | None = None
    on_device: Callable[[str], object] | None = None
    on_step: "Callable[[Step], None] | None" = None
    should_stop: Callable[[], bool] | None = None
    choices: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._began = time.monotonic() if self.started is None else self.started
        if self.minutes is not None and self.steps is not None:
            raise InputError("Give the minutes to train or the steps, not both.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise InputError(f"The minutes to train must be a number above zero, not {self.minutes:g}.")

    @property
    def seconds_gone(self) -> float:
        return time.monotonic() - self._began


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
    **choices: Any,
) -> Trained:
    """Train from the active model, or from the file `start`. `choices` are the fields of `Method`: net, loss and so on.

    The new model joins the project's, and becomes active if it passes the held-out check. With `out` it is written
    there instead, whatever the check says. `minutes` runs from `started`, a `time.monotonic()`, or else from now.
    `should_stop` ends training early and keeps what it has learnt; raising CancelledError from it throws that away.
    A run that is interrupted in any other way is taken up again by the next one.
    """
    terms = Terms(out, minutes, steps, start, device, seed, started, on_device, on_step, should_stop, choices)
    Method(**choices)  # refuses a wrong one before anything slow

    from annotator.workflows.snapshot import snapshot

    examples, noise = snapshot(workspace), workspace.noise()

    def retrain(model: "Model", run: Run) -> Retrained:
        return TRAITS[workspace.task].load().retrain(model, examples, workspace.survey, replace(run, noise=noise))

    return run_training(workspace, "train", retrain, terms)


def run_training(workspace: Workspace, job: str, work: "Callable[[Model, Run], Retrained]", terms: Terms) -> Trained:
    """What all training has in common: the starting model, the time, the checkpoint and the new model's place."""
    from annotator.audit.retraining import default_seconds
    from annotator.learning.devices import describe_device, is_out_of_memory
    from annotator.learning.model import save_model
    from annotator.learning.training import Budget
    from annotator.workflows.inspecting import model_for

    active, out = workspace.models.active, terms.out
    weights = Path(terms.start) if terms.start else active.path
    model = model_for(workspace, weights, terms.device, terms.seed)
    if terms.on_device:
        terms.on_device(describe_device(model.device))
    checkpoint = _checkpoint(workspace, job, weights, terms)
    with ExitStack() as cleanup:
        _take_turn(workspace, checkpoint, cleanup, shared=out is not None)
        seconds = default_seconds(model.device) if terms.minutes is None else terms.minutes * 60
        left = max(seconds - terms.seconds_gone - _WINDING_UP, 0.0)
        budget = Budget(seconds=left) if terms.steps is None else Budget(steps=terms.steps)
        try:
            new = work(model, Run(budget, terms.seed, terms.choices, checkpoint, terms.on_step, terms.should_stop))
        except (CancelledError, InputError):
            checkpoint.unlink(missing_ok=True)
            raise
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"Training ran out of memory on the {describe_device(model.device)}. The model is unchanged. "
                "Close other programs, or choose another device with --device."
            ) from error
        checkpoint.unlink(missing_ok=True)
        if not out and (new.model is model or not (new.steps or new.better)):
            return Trained(weights, None, False, new.message, 0)
        path = Path(out) if out else workspace.models.next_path()
        save_model(new.model, path)
        if out:
            return Trained(path, None, new.better, new.message, new.steps, new.figures)
        origin = "" if terms.start else active.key
        info = workspace.models.add(
            path, steps=new.steps, message=new.message, start=origin, before=new.figures_before, after=new.figures
        )
        if new.better:
            workspace.use_model(info.key)
        return Trained(path, info, new.better, new.message, new.steps, new.figures)


def _checkpoint(workspace: Workspace, job: str, weights: Path, terms: Terms) -> Path:
    """A run takes up the checkpoint of one that was just like it, and no other."""
    data = [workspace.task, workspace.names, sorted(workspace.locked_folders())]
    run = json.dumps([job, files.digest(weights), terms.seed, terms.choices, terms.out, *data], default=str)
    return workspace.models.folder / f"{hashlib.sha256(run.encode()).hexdigest()[:16]}.checkpoint"


def _take_turn(workspace: Workspace, checkpoint: Path, cleanup: ExitStack, *, shared: bool) -> None:
    """One run at a time adds to a project's models. Runs that write their model elsewhere may share it."""
    try:
        checkpoint.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{checkpoint.parent}: cannot be written: {error.strerror}") from error
    if shared:
        return
    if not (turn := claim(checkpoint.parent / "training.lock")):
        raise InputError(f"{workspace.address.path}: is being trained on already, by a window or another command.")
    cleanup.callback(turn.release)
    for other in set(checkpoint.parent.glob("*.checkpoint")) - {checkpoint}:
        other.unlink(missing_ok=True)
