import itertools

import numpy as np
import pytest
import torch

from annotator.errors import CancelledError, InputError
from annotator.learning import training
from annotator.learning.crops import Batch, cut
from annotator.learning.examples import Example
from annotator.learning.lessons import Lesson
from annotator.learning.network import Network
from annotator.learning.objective import Objective
from annotator.learning.training import Budget, adam, train


class Bowl(torch.nn.Linear):
    def __init__(self):
        torch.manual_seed(0)
        super().__init__(2, 1)

    def forward(self, batch):
        return (super().forward(batch) - 1).square().mean()


def fit(bowl, budget, value=1.0, **options):
    return train(
        bowl, adam([(bowl.parameters(), 0.1)], 0), itertools.repeat(torch.full((1, 2), value)), budget, **options
    )


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_REPORT_EVERY", 0)
    monkeypatch.setattr(training, "_SAVE_EVERY", -1)
    whole, resumed, seen = Bowl(), Bowl(), []
    assert fit(whole, Budget(steps=32)) == 32

    def interrupt(step):
        if step.step == 16:
            raise CancelledError

    with pytest.raises(CancelledError):
        fit(Bowl(), Budget(steps=32), checkpoint=tmp_path / "run", on_step=interrupt)
    assert fit(resumed, Budget(steps=32), checkpoint=tmp_path / "run", on_step=seen.append) == 32
    assert seen[0].step == 17
    assert torch.allclose(resumed.weight, whole.weight)


def test_a_damaged_checkpoint_starts_afresh(tmp_path):
    (tmp_path / "run").write_bytes(b"half")
    assert fit(Bowl(), Budget(steps=3), checkpoint=tmp_path / "run") == 3


def test_a_loss_that_is_no_number_stops_with_a_message():
    with pytest.raises(InputError, match="not a number"):
        fit(Bowl(), Budget(steps=3), value=torch.nan)


def dotted(xy, scale=1.5, **more):
    pixels = np.zeros((300, 400, 3), np.uint8)
    for x, y in np.asarray(xy, int):
        pixels[y - 3 : y + 3, x - 3 : x + 3] = 255
    return Lesson.of(Example("dots", None, np.asarray(xy, float).reshape(-1, 2), **more), pixels, scale)


@pytest.mark.parametrize("scale", [0.6, 1.5])
def test_labels_stay_on_their_objects_in_every_crop(scale):
    lesson, rng = (
        dotted(list(itertools.product(range(30, 400, 40), range(30, 300, 40))), scale),
        np.random.default_rng(0),
    )
    crops = [cut(lesson, 128, rng, crowding=0.5) for _ in range(60)]
    under = np.concatenate([crop.pixels[*crop.objects[:, 1::-1].astype(int).T, 0] for crop in crops])
    assert len(under) > 200 and (under > 100).mean() > 0.99


def test_a_region_to_ignore_is_painted_out_with_its_points():
    lesson = dotted([(50, 50), (200, 200)], ignore=[np.array([(0, 0), (100, 0), (100, 100), (0, 100)])])
    assert lesson.xy.tolist() == [[200, 200]]
    assert lesson.pixels[:100, :100].std(axis=(0, 1)).max() == 0


def test_padding_a_batch_for_replay_does_not_change_its_loss():
    rng = np.random.default_rng(1)
    crops = [cut(dotted(xy), 96, rng) for xy in ([], [(200, 150)], rng.uniform(10, 290, (200, 2)))]
    objective, losses = Objective(Network(), doubt=0.3).eval(), []
    for few_shapes in (False, True):
        torch.manual_seed(0)
        losses.append(objective(Batch.of(crops, few_shapes)).item())
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
