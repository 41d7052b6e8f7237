"""One training of a study, on the one training loop."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

from annotator.errors import InputError
from annotator.learning.devices import is_out_of_memory
from annotator.learning.study.protocol import Outcome, Subject, Trial
from annotator.learning.training import Budget, Step, train


def run_trial(subject: Subject, trial: Trial, steps: int, checkpoint: Path, on_step: Callable[[Step], None]) -> Outcome:
    """If `on_step` raises, the next call goes on from the checkpoint."""
    torch.manual_seed(trial.seed)
    objective, optimiser, batches, measure = subject.prepare(trial)
    marks = [(time.perf_counter(), 0)]

    def report(step: Step) -> None:
        marks.append((time.perf_counter(), step.step))
        on_step(step)

    try:
        train(objective, optimiser, batches, Budget(steps=steps), checkpoint=checkpoint, on_step=report)
        figures = {name: float(value) for name, value in measure().items()}
    except InputError as error:
        raise InputError(f"{trial}: {error}") from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(f"{trial}: ran out of memory. Close other programs, or choose another --device.") from error
    # The first report includes compiling, and any steps from before an interruption.
    (began, first), (ended, last) = marks[len(marks) > 2], marks[-1]
    checkpoint.unlink(missing_ok=True)
    return Outcome(figures, (ended - began) / max(last - first, 1))
