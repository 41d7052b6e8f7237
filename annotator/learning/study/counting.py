"""What the studies of counters share: their defaults, their images and their figures."""

from collections.abc import Iterator, Sequence

import numpy as np

from annotator.learning.examples import Example
from annotator.learning.lessons import Lesson
from annotator.learning.method import Method
from annotator.learning.study.protocol import Setting, Trial
from annotator.noise.injection import CLEAN, Injection

_LONGEST_SHORTER_SIDE = 2048  # px


class CountingSubject:
    losses: Sequence[str] = ("noise-aware", "l2", "bayesian")
    noises: Sequence[Injection] = (
        CLEAN,
        Injection("shift", 16),
        Injection("missing", 0.2),
        Injection("duplicate", 0.2),
    )


def lessons(examples: Sequence[Example], setting: Setting) -> Iterator[Lesson]:
    """The images at their own size, unless they are very large, with what is to be ignored painted out."""
    for done, example in enumerate(examples, 1):
        pixels = example.load()
        yield Lesson.of(example, pixels, min(1.0, _LONGEST_SHORTER_SIDE / min(pixels.shape[:2])))
        setting.on_progress(done, len(examples))


def method_of(trial: Trial) -> Method:
    return Method(
        loss=trial.loss, shift=trial.assumed_shift, kernel_width=trial.assumed_width, noise_rate=trial.assumed_rate
    )


def count_errors(predicted: Sequence[float], labelled: Sequence[int]) -> dict[str, float]:
    errors = np.subtract(predicted, labelled)
    return {"MAE": np.abs(errors).mean(), "RMSE": np.sqrt(np.square(errors).mean()), "Bias": errors.mean()}
