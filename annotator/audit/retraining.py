"""One-click retraining: fit a model to a data set without learning its mistakes, then check it on held-out images."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from annotator.audit.course import Course
from annotator.audit.held_out import HeldOut, judged, trial
from annotator.audit.syllabus import TRIAL_POINTS, Syllabus, reviewed, syllabus
from annotator.learning.devices import can_compile, free_memory
from annotator.learning.examples import Example
from annotator.learning.lessons import Lesson
from annotator.learning.method import Method
from annotator.learning.model import Model
from annotator.learning.prediction import Prediction, predict_at
from annotator.learning.recipe import recipe_for
from annotator.learning.recounting import count_gain
from annotator.learning.sharpening import fitted_blur
from annotator.learning.starting import assumed_noise, chosen_loss, starting_model
from annotator.learning.training import Budget, Step, draw_back, train

MOST_PASSES = 30  # over the data; beyond this the default network only learns the labels by heart
MOST_PLAIN_PASSES = 300  # the others start from much less
# Of the way to the starting weights, which had learnt none of these labels' habits. The trunk and the critic's point
# layers stay as trained, or fewer duplicates would be found.
DRAWN_BACK = {"counter.trunk": 0.0, "counter": 0.55, "critic.maps": 0.6}
CLEAR_GAIN = 0.01  # in average precision; a smaller one is within the check's own noise
_READING_SHARE = 0.15  # of the time, for decoding the images and finding their scales
_LOOKING_SHARE = 0.1  # of the time, that the counter's look at all the chosen images may take
_LONG_RUN = Budget(seconds=600, steps=20_000)  # from which compiling earns its time back


@dataclass(frozen=True)
class Outcome:
    model: Model
    before: HeldOut
    after: HeldOut
    better: bool
    message: str
    steps: int


def default_seconds(device: torch.device) -> float:
    return {"cpu": 300.0, "mps": 120.0}.get(device.type, 40.0)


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
    """`budget.seconds` covers the whole call. When `should_stop` says so, what was learnt is checked and kept.

    `estimate` is the data set's own noise: its shift in the images' pixels, and its rate of mistakes.
    """
    began, check, method = time.monotonic(), should_stop or (lambda: False), method or Method()
    torch.manual_seed(seed)
    fresh = starting_model(start, method)
    network, net = fresh.network, fresh.settings.net
    first = copy.deepcopy(network) if fresh.has_critic else None
    plan, pace = _planned(start, fresh, examples, budget, check)
    noise = assumed_noise(network, method, estimate, plan.settings.usual_scale)
    recipe = recipe_for(net, start.device)
    objective = recipe.objective(network, chosen_loss(fresh, method, noise, plan.lessons))
    recipe = recipe.fitted(objective, plan.lessons, free_memory(start.device))

    checking = time.monotonic()
    rounds = int(np.clip(TRIAL_POINTS / sum(len(lesson.xy) + 100 for lesson in plan.held_out), 1, 8))
    before = _checked(start, plan.held_out, rounds)
    if budget.seconds is not None:
        closing = 1.3 * (time.monotonic() - checking) + min(6, 2 + budget.seconds / 50)
        if not fresh.has_critic:  # it is looked through twice, and at a pace of its own
            closing += 2 * pace * sum(lesson.area for lesson in plan.held_out)
        budget = replace(budget, seconds=budget.seconds - (time.monotonic() - began) - closing)
    if can_compile(start.device) and _LONG_RUN.fraction(budget.steps or 0, budget.seconds or 0) >= 1:
        objective.compile_parts()

    course = Course(network, plan, recipe, seed, budget.seconds, check)
    passes = (MOST_PASSES if fresh.has_critic else MOST_PLAIN_PASSES) * (plan.rest.helpings if plan.rest else 1)
    budget = replace(budget, steps=budget.steps or max(300, round(passes * course.steps_a_pass)))
    steps = train(
        *(objective, recipe.optimiser(network), course, budget),
        checkpoint=checkpoint,
        on_step=on_step,
        should_stop=should_stop,
        lighten=course.lighten,
    )
    network.zero_grad()
    if first:
        draw_back(network, first, DRAWN_BACK)

    notes = {"loss": method.loss or "noise-aware", "without": list(method.without), "noise": asdict(noise)}
    model = _focused(Model(network, replace(plan.settings, net=net, options={}, notes=notes)), plan.held_out)
    predictions = _predictions(model, plan.held_out)
    if first:  # drawing back biases the counts of new objects
        predictions = _recounted(network.counter.unit, plan.held_out, predictions)
    results = trial(model, plan.held_out, predictions, rounds)
    after = judged(results, plan.held_out, predictions)
    model = Model(network, replace(model.settings, lines=results.lines(fresh.settings.lines)))
    if checkpoint:
        checkpoint.unlink(missing_ok=True)
    better = steps > 0 and after.mean_ap > before.mean_ap + _margin(plan)
    return Outcome(model, before, after, better, _verdict(before, after, better, steps), steps)


def _planned(
    start: Model, fresh: Model, examples: Sequence[Example], budget: Budget, check: Callable[[], bool]
) -> tuple[Syllabus, float]:
    """No more images than training gets through twice, or than can be looked over. Also the new network's pace."""
    if budget.seconds is None:
        step = recipe_for(fresh.settings.net, fresh.device).area / fresh.network.counter.magnification**2
        return syllabus(start, examples, (budget.steps or 0) * step / 2, check), 0.0
    pace = _pace(fresh)
    old_pace = pace if fresh.settings.net == start.settings.net else _pace(start)
    # A plain counter's labels are not looked over. Its step costs three looks, so it can get through more.
    area = (_LOOKING_SHARE if fresh.has_critic else 1 / 3) * budget.seconds / pace
    judged_area = _LOOKING_SHARE * budget.seconds / max(pace, old_pace)
    return syllabus(start, examples, area, check, _READING_SHARE * budget.seconds, judged_area), pace


def _pace(model: Model) -> float:
    """Seconds that a prediction takes for each pixel at the working scale."""
    blank, now = np.zeros((480, 480, 3), np.uint8), Model(model.network)
    predict_at(now, blank, 1)
    began = time.perf_counter()
    predict_at(now, blank, 1)
    return (time.perf_counter() - began) / 480**2


def _predictions(model: Model, lessons: Sequence[Lesson]) -> list[Prediction]:
    return [predict_at(model, lesson.pixels, lesson.scale) for lesson in lessons]


def _recounted(unit: torch.Tensor, lessons: Sequence[Lesson], predictions: list[Prediction]) -> list[Prediction]:
    """Fit the counter's `unit` to the labels' counts, in place, and give the predictions that it then makes."""
    gain = count_gain(np.array([len(one.xy) for one in lessons]), np.array([seen.count for seen in predictions]))
    unit *= gain
    return [replace(seen, sight=seen.sight._replace(density=seen.sight.density * gain)) for seen in predictions]


def _checked(model: Model, lessons: Sequence[Lesson], rounds: int) -> HeldOut:
    model = Model(model.network, replace(model.settings, lines={}))  # as the new one is tried
    predictions = _predictions(model, lessons)
    return judged(trial(model, lessons, predictions, rounds), lessons, predictions)


def _focused(model: Model, lessons: Sequence[Lesson]) -> Model:
    """A plain counter is told how blurred its density is."""
    if model.has_critic:
        return model
    blur = fitted_blur([seen.density for seen in _predictions(model, lessons)], [lesson.xy for lesson in lessons])
    return Model(model.network, replace(model.settings, notes=model.settings.notes | {"blur": blur}))


def _margin(plan: Syllabus) -> float:
    """What a person's decisions have taught does not show in the check, so the more is reviewed, the less is asked."""
    return CLEAR_GAIN * (1 - sum(map(reviewed, plan.lessons)) / len(plan.lessons))


def _verdict(before: HeldOut, after: HeldOut, better: bool, steps: int) -> str:
    if not steps:
        return "There was no time to train, so the model in use stays."
    images = f"{after.images} held-out image{'s' * (after.images > 1)}"
    figures = f"average precision {after.mean_ap:.2f} against {before.mean_ap:.2f} on mistakes planted in {images}"
    if better:
        return f"The new model passed its check: {figures}."
    how = "worse" if after.mean_ap < before.mean_ap - CLEAR_GAIN else "not clearly better"
    return f"The new model is {how}, so the one in use stays: {figures}."
