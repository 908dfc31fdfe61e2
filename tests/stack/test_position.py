"""A model that took position as a feature still labels crops, tiles and mosaics."""

import numpy as np
import pytest

from vicinal import PixelLabeler, load
from vicinal.features import FilterBank
from vicinal.labeling import summarize
from vicinal.lattice import geometry

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

QUICK = {"stages": 2, "folds": 3, "max_samples": 8000}
NEW = range(20, 32)


def pattern(seed, shape=(64, 64)):
    """A faint disc in the middle, whose outline its position tells better than the image does."""
    rng, places = np.random.default_rng(seed), np.indices(shape)
    middle = np.reshape(
        np.divide(shape, 2) + rng.uniform(-1, 1, len(shape)), (-1, *[1] * len(shape))
    )
    mask = np.linalg.norm(places - middle, axis=0) < 0.28 * shape[-1]
    return np.float32(10 + mask + rng.normal(0, 2.5, shape)), np.uint8(mask)


def examples(seeds, view=np.asarray):
    return zip(*(map(view, pattern(seed)) for seed in seeds), strict=True)


@pytest.fixture(scope="module")
def without_position():
    return PixelLabeler(features=FilterBank(), **QUICK).fit(*examples(range(12)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    fitted = PixelLabeler(**QUICK).fit(*examples(range(12)))
    assert "position" in summarize(fitted)["chosen"]
    fitted.save(path := tmp_path_factory.mktemp("position") / "m.vicinal")
    return load(path)


VIEWS = {
    "a crop": lambda array: array[:36, 20:],
    "a mosaic": lambda array: np.tile(array, (2, 2)),
    "a tile of the training's size": lambda array: np.tile(array, (2, 2))[20:84, 32:96],
}


def test_whole_images_have_the_benefit(model, without_position):
    assert model.score(*examples(NEW)) > without_position.score(*examples(NEW)) + 0.01


@pytest.mark.parametrize("view", VIEWS)
def test_other_views_are_labeled_as_well_as_without_position(model, without_position, view):
    images, masks = examples(NEW, VIEWS[view])
    assert model.score(images, masks) > without_position.score(images, masks) - 0.03


def test_an_answer_depends_on_neither_other_images_nor_the_tile_size(model, monkeypatch):
    images = [np.roll(pattern(20 + index)[0], 32 * (index % 2), axis=1) for index in range(6)]
    together = model.set_params(n_jobs=1).predict_proba(images)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 900)
    for image, expected in zip(images, together, strict=True):
        np.testing.assert_array_equal(model.predict_proba(image), expected)
