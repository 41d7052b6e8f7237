"""One-click retraining: fit a model to a data set without learning its mistakes, then check it on held-out images."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from pathlib import Path

import numpy as np
import torch

from annotator.audit.cleaning import cleaned
from annotator.audit.held_out import HeldOut, fitted_lines, judged, trial
from annotator.audit.syllabus import syllabus
from annotator.learning.crops import Batch
from annotator.learning.examples import Example
from annotator.learning.lessons import Lesson
from annotator.learning.method import Method
from annotator.learning.model import Model
from annotator.learning.network import Network
from annotator.learning.prediction import Prediction, predict_at
from annotator.learning.recipe import Recipe, chances
from annotator.learning.training import Budget, Step, train

CPU_RECIPE = Recipe(side=192, batch=4, trunk_rate=1e-4, head_rate=4e-4, decay=0.01, doubt=0.4, crowding=0.8, brief=True)
GPU_RECIPE = replace(CPU_RECIPE, side=320, batch=12)
MOST_PASSES = 30  # over the data; beyond this a network only learns the labels by heart
CLEAN_EVERY = 3  # passes
RAW_SHARE = 0.3  # of the crops keep the labels as they are, or a false finding would never meet the evidence against it
_READING_SHARE = 0.1  # of the time, that one look at all the chosen images may take
_MOST_AREA = 1e9  # px at the working scale; this bounds memory
_TRIAL_POINTS = 8000  # labels that the held-out check goes through, planting again where there are fewer


@dataclass(frozen=True)
class Outcome:
    model: Model
    before: HeldOut
    after: HeldOut
    better: bool
    message: str
    steps: int


def default_seconds(device: torch.device) -> float:
    return {"cpu": 300.0, "mps": 120.0}.get(device.type, 45.0)


def retrain(
    start: Model,
    examples: Sequence[Example],
    budget: Budget,
    *,
    method: Method | None = None,
    estimate: tuple[float, float] | None = None,
    seed: int = 0,
    checkpoint: Path | None = None,
    on_step: Callable[[Step], None] | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> Outcome:
    """`budget.seconds` covers the whole call. When `should_stop` says so, what was learnt is checked and kept."""
    began, check = time.monotonic(), should_stop or (lambda: False)
    torch.manual_seed(seed)
    recipe = CPU_RECIPE if start.device.type == "cpu" else GPU_RECIPE
    plan = syllabus(start, examples, _affordable_area(start, recipe, budget), check)

    checking = time.monotonic()
    rounds = int(np.clip(_TRIAL_POINTS / sum(len(lesson.xy) + 100 for lesson in plan.held_out), 1, 8))
    predictions = _predictions(start, plan.held_out)
    before = judged(trial(start, plan.held_out, predictions, rounds), plan.held_out, predictions)
    if budget.seconds is not None:
        now = time.monotonic()
        budget = replace(budget, seconds=budget.seconds - (now - began) - 2.2 * (now - checking) - 6)
    passes = MOST_PASSES * sum(lesson.area for lesson in plan.lessons) / recipe.area
    budget = replace(budget, steps=budget.steps or max(300, round(passes)))

    network = copy.deepcopy(start.network)
    batches = _batches(network, plan.lessons, recipe, seed, check)
    objective, optimiser = recipe.objective(network), recipe.optimiser(network)
    steps = train(
        objective, optimiser, batches, budget, checkpoint=checkpoint, on_step=on_step, should_stop=should_stop
    )

    model = Model(network, plan.settings)
    predictions = _predictions(model, plan.held_out)
    after = judged(trial(model, plan.held_out, predictions, rounds), plan.held_out, predictions)
    model = Model(network, replace(plan.settings, lines=fitted_lines(model, plan.held_out, predictions, rounds)))
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    better = steps > 0 and after.mean_ap > before.mean_ap
    return Outcome(model, before, after, better, _verdict(before, after, better, steps), steps)


def _affordable_area(model: Model, recipe: Recipe, budget: Budget) -> float:
    """How many pixels to take in: no more than training will get through a couple of times."""
    area = _MOST_AREA if budget.steps is None else min(_MOST_AREA, budget.steps * recipe.area / 2)
    if budget.seconds is None:
        return area
    blank = np.zeros((512, 512, 3), np.uint8)
    predict_at(model, blank, 1)
    began = time.monotonic()
    predict_at(model, blank, 1)
    return min(area, _READING_SHARE * budget.seconds * 512**2 / (time.monotonic() - began))


def _predictions(model: Model, lessons: Sequence[Lesson]) -> list[Prediction]:
    return [predict_at(model, lesson.pixels, lesson.scale) for lesson in lessons]


def _batches(
    network: Network, lessons: list[Lesson], recipe: Recipe, seed: int, should_stop: Callable[[], bool]
) -> Iterator[Batch]:
    """Crops of the labels as the network under training would repair them, looked over again every few passes."""
    drawn, weights = lessons * 2, np.outer([1 - RAW_SHARE, RAW_SHARE], chances(lessons))
    source = iter(recipe.batches(drawn, weights.ravel(), seed, Model(network).device))  # it sees changes to both
    steps = max(round(CLEAN_EVERY * sum(lesson.area for lesson in lessons) / recipe.area), 30)
    while True:
        now = Model(network)
        seen = (predict_at(now, one.pixels, one.scale) for one in takewhile(lambda _: not should_stop(), lessons))
        repaired = cleaned(now, lessons, seen)
        drawn[: len(lessons)] = [new or old for new, old in zip(repaired, lessons, strict=True)]
        weights[:] = np.outer([1 - RAW_SHARE, RAW_SHARE], chances(lessons) * [new is not None for new in repaired])
        yield from islice(source, steps)


def _verdict(before: HeldOut, after: HeldOut, better: bool, steps: int) -> str:
    if not steps:
        return "There was no time to train, so the model in use stays."
    images = f"{after.images} held-out image{'s' * (after.images > 1)}"
    figures = f"average precision {after.mean_ap:.2f} against {before.mean_ap:.2f} on mistakes planted in {images}"
    if better:
        return f"The new model passed its check: {figures}."
    how = "worse" if after.mean_ap < before.mean_ap else "no better"
    return f"The new model is {how}, so the one in use stays: {figures}."
