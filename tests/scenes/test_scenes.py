import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from annotator.scenes.crowd import crowd_scene
from annotator.scenes.objects import object_scene


@pytest.mark.parametrize("generate", [crowd_scene, object_scene])
def test_a_seed_gives_one_scene(generate):
    first, again, other = (generate(np.random.default_rng(seed), 256, 192) for seed in (1, 1, 2))
    assert np.array_equal(first.pixels, again.pixels)
    assert np.array_equal(first.xy, again.xy)
    assert not np.array_equal(first.pixels, other.pixels)


@pytest.mark.parametrize(("generate", "seeds"), [(crowd_scene, 6), (object_scene, 60)])
def test_labels_lie_inside_an_image_of_the_size_asked_for(generate, seeds):
    for seed in range(seeds):
        scene = generate(np.random.default_rng(seed), 250, 170)
        assert scene.pixels.shape == (170, 250, 3)
        assert scene.pixels.dtype == np.uint8
        assert ((scene.xy >= 0) & (scene.xy < (250, 170))).all()
        assert 4 <= scene.size <= 35


def test_no_labelled_head_is_hidden_behind_another():
    for seed in range(4):
        scene = crowd_scene(np.random.default_rng(seed))
        assert len(scene.xy) >= 30
        assert KDTree(scene.xy).query(scene.xy, 2)[0][:, 1].min() > 3


def test_labels_sit_on_the_objects():
    """What lies under the labels, averaged, stands out from what lies a little way off."""
    for seed in range(30):
        scene = object_scene(np.random.default_rng(seed))
        side, away = round(scene.size), np.random.default_rng(0).uniform(-2, 2, scene.xy.shape) * scene.size

        def relief(places, scene=scene, side=side):
            patches = [cv2.getRectSubPix(scene.pixels, (2 * side, 2 * side), tuple(place - 0.5)) for place in places]
            return np.mean(patches, axis=0).std(axis=(0, 1)).max()

        assert relief(scene.xy) > relief((scene.xy + away).clip(0, 383)), seed
