import numpy as np
import pytest

from annotator.errors import InputError
from annotator.formats.registry import read_dataset
from annotator.noise.planting import Fate
from annotator.workflows import demo


@pytest.fixture(autouse=True)
def two_images(monkeypatch):
    monkeypatch.setattr(demo, "IMAGES", 2)


def test_the_demo_opens_with_its_planted_labels(user_home):
    folder = demo.make_demo()
    dataset = read_dataset(folder)
    assert folder.is_relative_to(user_home)
    assert (len(dataset.samples), dataset.problems) == (2, ())
    planted = [demo.demo_scene(number)[1] for number in (1, 2)]
    for sample, truth in zip(dataset.samples, planted, strict=True):
        np.testing.assert_allclose(dataset.read_points(sample).xy, truth.xy, atol=0.051)
    assert sum(len(truth.missing) for truth in planted) > 0
    assert {Fate.COPY, Fate.SHIFTED} <= {fate for truth in planted for fate in truth.kinds}


def test_a_second_start_keeps_the_work_done_on_it(tmp_path):
    labels = demo.make_demo(tmp_path) / "crowd_01.txt"
    labels.write_text("1 2\n")
    demo.make_demo(tmp_path)
    assert labels.read_text() == "1 2\n"


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="the demo cannot be written"):
        demo.make_demo(tmp_path / "file" / "demo")
