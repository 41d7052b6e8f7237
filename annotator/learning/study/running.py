"""One training of a study, on the one training loop."""

import time
from collections.abc import Callable
from pathlib import Path

import torch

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

    train(objective, optimiser, batches, Budget(steps=steps), checkpoint=checkpoint, on_step=report)
    # The first report includes compiling, and any steps from before an interruption.
    (began, first), (ended, last) = marks[len(marks) > 2], marks[-1]
    figures = {name: float(value) for name, value in measure().items()}
    checkpoint.unlink(missing_ok=True)
    return Outcome(figures, (ended - began) / max(last - first, 1))
