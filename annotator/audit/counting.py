"""Counting as a task: one point for each object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from annotator.audit import retraining
from annotator.audit.auditor import audit_image
from annotator.audit.held_out import HeldOut
from annotator.audit.signals import Box
from annotator.audit.task import Retrained, Run, ShouldStop, Survey
from annotator.labels.findings import ImageAudit
from annotator.labels.points import Points
from annotator.learning.examples import Example
from annotator.learning.method import Method
from annotator.learning.model import Model
from annotator.learning.prediction import Prediction, predict


@dataclass(frozen=True)
class CountingExaminer:
    model: Model
    data: Survey
    finder: str = "critic"

    def look(self, name: str, pixels: np.ndarray, should_stop: ShouldStop) -> Prediction:
        points = self.data.points(name)
        return predict(self.model, pixels, points.xy if points else None, should_stop)

    def find(self, name: str, sight: Prediction, points: Points, window: Box | None = None) -> ImageAudit:
        return audit_image(self.model, sight, name, points, self.finder, window)


examiner = CountingExaminer


def retrain(start: Model, examples: Sequence[Example], data: Survey, run: Run) -> Retrained:
    outcome = retraining.retrain(
        start,
        examples,
        run.budget,
        method=Method(**run.choices),
        estimate=run.noise and (run.noise.shift, max(run.noise.missing, run.noise.duplicate)),
        seed=run.seed,
        checkpoint=run.checkpoint,
        on_step=run.on_step,
        should_stop=run.should_stop,
    )
    after, before = _figures(outcome.after), _figures(outcome.before)
    return Retrained(outcome.model, outcome.steps, outcome.better, outcome.message, after, before)


def _figures(held_out: HeldOut) -> dict[str, float]:
    return {"Average precision": held_out.mean_ap, "Count error": held_out.count_error}
