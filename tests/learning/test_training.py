import itertools

import pytest
import torch

from annotator.errors import CancelledError, InputError
from annotator.learning import training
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


def test_the_checkpoint_of_another_network_starts_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_SAVE_EVERY", -1)
    other = Bowl()
    other.bias = torch.nn.Parameter(torch.zeros(3))
    other.weight = torch.nn.Parameter(torch.zeros(3, 2))
    fit(other, Budget(steps=2), checkpoint=tmp_path / "run")
    assert fit(Bowl(), Budget(steps=3), checkpoint=tmp_path / "run") == 3


def test_a_loss_that_is_no_number_stops_with_a_message():
    with pytest.raises(InputError, match="not a number"):
        fit(Bowl(), Budget(steps=3), value=torch.nan)
