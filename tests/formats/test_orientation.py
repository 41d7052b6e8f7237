"""Photos with an EXIF rotation: the points must lie on their objects, or the doubt must be told."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from annotator.formats.registry import read_dataset
from annotator.imaging.decoding import read_image

from .editing import export
from .files import put

_UNDO = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}


def photo(path, orientation, size, xy=(), *, upright):
    """With a dark spot at each point, in the frame that the points use."""
    image = Image.new("RGB", size, "white")
    for x, y in xy:
        ImageDraw.Draw(image).circle((x, y), 3, "black")
    exif = Image.Exif()
    exif[0x0112] = orientation
    path.parent.mkdir(exist_ok=True)
    (image.transpose(_UNDO[orientation]) if upright else image).save(path, exif=exif)


def text(xy):
    return "".join(f"{x} {y}\n" for x, y in xy)


def on_their_spots(path):
    dataset = read_dataset(path)
    for sample in dataset.samples:
        pixels, xy = read_image(sample.source, upright=sample.upright), dataset.read_points(sample).xy.astype(int)
        if sample.doubt or not (xy < pixels.shape[1::-1]).all() or pixels[xy[:, 1], xy[:, 0]].max() > 100:
            return False
    return True


@pytest.mark.parametrize("upright", [True, False])
@pytest.mark.parametrize(("orientation", "size"), [(6, (300, 100)), (8, (100, 300)), (6, (200, 200)), (3, (300, 200))])
def test_the_evidence_settles_it_and_survives_conversion(orientation, size, upright, tmp_path):
    xy = np.random.default_rng(1).integers(5, np.subtract(size, 5), (40, 2)).tolist()
    photo(tmp_path / "set" / "a.jpg", orientation, size, xy, upright=upright)
    put(tmp_path / "set" / "a.txt", text(xy))
    assert on_their_spots(tmp_path / "set")
    for format in ("csv", "labelme", "cvat", "coco"):
        export(read_dataset(tmp_path / "set"), tmp_path / format, format=format)
        assert on_their_spots(tmp_path / format)


def test_other_images_speak_for_one_that_is_in_doubt(tmp_path):
    for name, xy in (("a", [(20, 30)]), ("b", [(250, 30), (280, 60)])):
        photo(tmp_path / f"{name}.jpg", 6, (300, 100), xy, upright=False)
        put(tmp_path / f"{name}.txt", text(xy))
    assert on_their_spots(tmp_path)


def test_doubt_is_told_and_can_be_settled(tmp_path):
    photo(tmp_path / "a.jpg", 6, (300, 100), upright=False)
    put(tmp_path / "a.txt", "20 30\n")
    assert "--exif ignore" in read_dataset(tmp_path).samples[0].doubt
    (sample,) = read_dataset(tmp_path, exif="ignore").samples
    assert (sample.upright, sample.doubt) == (False, "")


_SHAPES = [{"shape_type": "point", "points": [[20, 30]]}]


@pytest.mark.parametrize(
    ("name", "content", "upright"),
    [
        ("a.csv", "index,axis-0,axis-1\n0,30,20\n", False),
        ("a.pnt", {"classes": [], "points": {"a.jpg": {"c": [{"x": 20, "y": 30}]}}}, False),
        ("a.json", {"shapes": _SHAPES}, True),
        ("a.json", {"shapes": _SHAPES, "imageWidth": 300, "imageHeight": 100}, False),
    ],
)
def test_the_tools_convention_unless_the_stated_size_says_otherwise(name, content, upright, tmp_path):
    photo(tmp_path / "a.jpg", 6, (300, 100), upright=False)
    put(tmp_path / name, content)
    (sample,) = read_dataset(tmp_path).samples
    assert (sample.upright, sample.doubt) == (upright, "")
