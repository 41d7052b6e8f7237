"""Training a pose network on labels that have mistakes, and checking it on what each head never saw."""

import copy
import math
import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from annotator.audit.keypoints.finder import Finder
from annotator.audit.keypoints.held_out import Check, verdict
from annotator.audit.keypoints.norms import Norms, some_poses
from annotator.audit.task import Retrained, Run, Survey
from annotator.errors import InputError
from annotator.labels.regions import in_polygons
from annotator.learning.examples import Example
from annotator.learning.heat_maps import LOSSES, assumed_noise, require_heat_map
from annotator.learning.keypoints.batches import Instance
from annotator.learning.keypoints.crops import body_axis, frame_round
from annotator.learning.keypoints.network import STRIDE, fold_of
from annotator.learning.keypoints.poses import Poses
from annotator.learning.keypoints.recipe import Recipe, recipe_for, starting_trunk
from annotator.learning.method import Method
from annotator.learning.model import Model, Settings
from annotator.learning.training import Budget, train

_TRUSTED_WEIGHT = 2.0
_READING_SHARE = 0.15  # of the time, for going through the labels; training would not reach more of them
_CHECKING_SHARE = 0.05  # for each look at the poses of the check
_WINDING_UP = 1.0  # seconds
_AT_ONCE = 100  # images


def retrain(start: Model, examples: Sequence[Example], data: Survey, run: Run) -> Retrained:
    """Training ends by itself when it has been through the poses often enough, or else with the budget."""
    assert data.skeleton
    began, method = time.monotonic(), require_heat_map(Method(**run.choices), "poses")
    allowed = math.inf if run.budget.seconds is None else run.budget.seconds
    torch.manual_seed(run.seed)
    old, by_name = Finder.of(start, data.skeleton), {example.name: example for example in examples}
    skeleton = old.skeleton if old else data.skeleton
    norms = Norms.fitted(some_poses(data, list(by_name), skeleton), skeleton)
    if not len(norms.poses.places):
        raise InputError("There is nothing to train on: no pose has two labelled joints.")

    recipe = recipe_for(len(norms.poses.places) * len(examples) // len(set(norms.poses.image)), start.device)
    if old and not method.trunk and (further := recipe.continuing(start.settings.options)):
        recipe, axis, network = further, old.axis, copy.deepcopy(start.network)
    else:
        axis, network = body_axis(norms.cleaned(norms.poses).wholes, skeleton), None
    groups = _instances(examples, data, norms, recipe, axis, run.seed)
    instances = _enough(groups, recipe, run, began + _READING_SHARE * allowed)
    sampler = recipe.sampler(instances, skeleton, run.seed)
    network = network or recipe.network(starting_trunk(method.trunk), sampler, start.device)
    settings = Settings("pose", recipe.options(len(skeleton.joints)), {"loss": method.loss or LOSSES[0]})

    check = Check.within(_CHECKING_SHARE * allowed, norms, by_name, Finder(Model(network, settings), skeleton, axis))
    checking = time.monotonic()
    before = check.of(old)
    # A check is a look at each pose and a trial; this one had the look only if there was a model.
    reserve = 1.5 * (time.monotonic() - checking) + (0 if old else 1.2 * check.seconds) + _WINDING_UP
    seconds = None if run.budget.seconds is None else allowed - (time.monotonic() - began) - reserve
    budget, steps = Budget(seconds, run.budget.steps or recipe.steps(len(instances), len(skeleton.joints))), 0
    if budget.fraction(0, 0) < 1:
        zoom = recipe.side / float(np.median([abs(one.frame.across) for one in instances]))
        objective = recipe.objective(network, *assumed_noise(method, zoom, STRIDE))
        parts = objective, recipe.optimiser(network), recipe.batches(network, sampler), budget
        steps = train(*parts, checkpoint=run.checkpoint, on_step=run.on_step, should_stop=run.should_stop)

    after = check.of(Finder(Model(network, settings), skeleton, axis))
    assert after.finder
    better, message = verdict(before, after, steps)
    return Retrained(after.finder.stored(), steps, better, message, after.figures(before), before.figures(after))


def _enough(groups: Iterator[list[Instance]], recipe: Recipe, run: Run, deadline: float) -> list[Instance]:
    """All of them, unless that takes too long or is more than the steps will reach."""
    most, instances = (run.budget.steps or math.inf) * recipe.batch * recipe.folds, list[Instance]()
    for group in groups:
        instances += group
        if instances and (
            len(instances) > most or time.monotonic() > deadline or (run.should_stop and run.should_stop())
        ):
            break
    if not instances:
        raise InputError("There is nothing to train on: every pose reaches into a region to ignore.")
    return instances


def _instances(
    examples: Sequence[Example], data: Survey, norms: Norms, recipe: Recipe, axis: Sequence[float], seed: int
) -> Iterator[list[Instance]]:
    """A few images at a time, in random order, with the labels that their shape doubts left out."""
    skeleton, order = norms.judge.geometry.skeleton, np.random.default_rng(seed).permutation(len(examples))
    for first in range(0, len(order), _AT_ONCE):
        group = {examples[row].name: examples[row] for row in order[first : first + _AT_ONCE]}
        parts, trusted = [], [np.zeros((0, len(skeleton.joints)), bool)]
        for name, example in group.items():
            if (points := data.points(name)) is not None:
                own, ignored = Poses.of(name, points, skeleton), np.flatnonzero(in_polygons(points.xy, example.ignore))
                parts.append(own.take(np.flatnonzero(~np.isin(own.rows, ignored).any(1))))
                vouched = example.trusted if example.trusted is not None else np.zeros(0, bool)
                trusted.append(np.isin(parts[-1].rows, np.flatnonzero(vouched)) | example.done)
        poses, sure = Poses.joined(parts, skeleton), np.concatenate(trusted)
        yield [
            Instance(group[name].load, fold_of(name, recipe.folds), frame_round(whole, axis), pose, weight, shown)
            for name, weight, pose, shown, whole in zip(
                poses.image, np.where(sure, _TRUSTED_WEIGHT, 1), *norms.cleaned(poses, sure), strict=True
            )
        ]
