from dataclasses import replace

import numpy as np
import pytest

from annotator.audit import retraining
from annotator.audit.cleaning import cleaned
from annotator.audit.retraining import retrain
from annotator.audit.syllabus import syllabus
from annotator.errors import InputError
from annotator.labels.spacing import spacing
from annotator.learning.examples import Example
from annotator.learning.lessons import Lesson
from annotator.learning.training import Budget
from annotator.scenes.crowd import crowd_scene


def example(number, points=None, **more):
    scene = crowd_scene(np.random.default_rng([9, number]), 224, 160)
    return Example(f"{number}.png", lambda: scene.pixels, scene.xy[:points], **more)


def broken():
    raise InputError("cut short")


def test_a_worse_model_is_said_to_be_worse(model, monkeypatch):
    monkeypatch.setattr(
        retraining, "CPU_RECIPE", replace(retraining.CPU_RECIPE, batch=1, trunk_rate=0.05, head_rate=0.05)
    )
    outcome = retrain(model, [example(number) for number in range(4)], Budget(steps=3))
    assert outcome.after.mean_ap < outcome.before.mean_ap
    assert not outcome.better and "worse" in outcome.message


def test_one_image_with_one_point_trains(model):
    outcome = retrain(model, [example(0, 1), example(1, 0), Example("bad", broken, np.ones((3, 2)))], Budget(steps=1))
    assert outcome.steps == 1 and np.isfinite(outcome.after.count_error)


def test_no_points_at_all_get_a_message(model):
    with pytest.raises(InputError, match="nothing to train on"):
        retrain(model, [example(0, 0)], Budget(steps=1))


def test_the_same_image_is_held_out_in_any_order_and_reviewed_ones_come_first(model):
    examples = [example(number, done=number == 2) for number in range(5)]
    plans = [syllabus(model, ordered, 1, lambda: None) for ordered in (examples, examples[::-1])]
    assert np.array_equal(plans[0].held_out[0].xy, plans[1].held_out[0].xy)
    assert [lesson.done for lesson in plans[0].lessons] == [True]


def test_suspect_labels_are_set_aside_unless_a_person_settled_them(model, scene, prediction):
    gone, moved = np.argsort(-spacing(scene.xy))[[4, 9]]
    xy = scene.xy.copy()
    xy[moved] += (0, 14)
    xy, trusted = np.delete(xy, gone, 0), np.delete(np.arange(len(xy)) == moved, gone)

    def set_aside(**review):
        lesson = Lesson.of(Example("scene", None, xy, **review), scene.pixels, prediction.scale)
        (lesson,) = cleaned(model, [lesson], [prediction])
        return [(np.hypot(*(lesson.xy[lesson.suspect] - scene.xy[row]).T) < 4).any() for row in (gone, moved)]

    assert set_aside() == [True, True]
    assert set_aside(trusted=trusted, cleared=scene.xy[[gone]]) == [False, False]
    assert set_aside(done=True) == [False, False]


def test_an_image_with_anothers_labels_is_left_out(model, scene, prediction):
    lessons = [Lesson.of(Example("", None, xy), scene.pixels, prediction.scale) for xy in (scene.xy, example(0).xy * 2)]
    assert [lesson is None for lesson in cleaned(model, lessons, [prediction] * 2)] == [False, True]
