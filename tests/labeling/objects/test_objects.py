import warnings

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label
from sklearn.base import clone

from vicinal import ObjectLabeler
from vicinal.features import FilterBank
from vicinal.labeling.objects.candidates import BACKGROUND, CONTACT, CORE, EDGE, numbers_and_zones
from vicinal.labeling.pixels import scenes as images
from vicinal.lattice import geometry, numbering
from vicinal.lattice.geometry import Geometry
from vicinal.metrics import ObjectScores


def nuclei(seed, tries=60, shape=(96, 96), spacing=1):
    """Return an image of balls, some of which touch, and their numbers."""
    rng, steps = np.random.default_rng(seed), np.broadcast_to(spacing, len(shape))
    points, centers = np.moveaxis(np.indices(shape), 0, -1) * steps, []
    for center in rng.uniform(0, shape * steps, (tries, len(shape))):
        if all(np.linalg.norm(center - other) > 10 for other in centers):
            centers.append(center)
    distances = np.array(
        [np.full(shape, 6.0), *(np.linalg.norm(points - c, axis=-1) for c in centers)]
    )
    mask = distances.argmin(axis=0)
    return gaussian_filter(100.0 + 400 * (mask > 0), 0.8 / steps) + rng.normal(0, 25, shape), mask


def quick(**settings):
    features = FilterBank((1, 2, 4), displaced=False)
    return ObjectLabeler(**{"stages": 1, "max_samples": 6000, "features": features, **settings})


@pytest.fixture(scope="module")
def model():
    return quick().fit(*zip(*map(nuclei, range(3)), strict=True))


@pytest.mark.parametrize("tries", [10, 60, 1000], ids=["sparse", "alike", "crowded"])
def test_touching_objects_are_told_apart(model, tries):
    image, mask = nuclei(9, tries)
    found = model.predict(image)
    assert found.dtype == np.uint16
    np.testing.assert_array_equal(np.unique(found), np.arange(found.max() + 1))
    score = ObjectScores().add(mask, found).score()
    assert model.score(image, mask) == score > 0.85
    assert tries == 10 or score > ObjectScores().add(mask, label(mask > 0)).score() + 0.2
    assert (found > 0).sum() == pytest.approx((mask > 0).sum(), rel=0.05)


def test_the_size_is_learned_and_the_folds_tell_the_score(model):
    assert model.radius_ == pytest.approx(6, rel=0.1)
    assert model.cv_score_ == pytest.approx(model.score(*nuclei(8)), abs=0.1)


def test_a_judge_finds_the_objects_among_all_routes_candidates(monkeypatch):
    monkeypatch.setattr("vicinal.labeling.objects.cutting._LUCK", 1)
    judged = quick().fit(*zip(*map(nuclei, range(3)), strict=True))
    assert judged._cutter.judge is not None
    assert judged.score(*nuclei(9, 1000)) > 0.85


def test_an_empty_image_and_no_data_have_no_objects(model):
    assert not model.predict(nuclei(9, 0)[0]).any()
    image, mask = nuclei(9)
    image[:, :40] = np.nan
    found = model.predict(image)
    assert not found[:, :40].any()
    assert ObjectScores().add(mask[:, 40:], found[:, 40:]).score() > 0.8
    assert model.predict(image[:1, -1:]).shape == (1, 1)


def test_an_object_that_crosses_tiles_or_blocks_is_one(model, monkeypatch):
    image = nuclei(9, 300, (150, 170))[0]
    whole = model.predict(image)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 5000)
    monkeypatch.setattr("vicinal.lattice.workspace.MEMORY", 0)
    np.testing.assert_array_equal(model.predict(image), whole)
    monkeypatch.setattr(numbering, "BLOCK", 5000)
    assert ObjectScores().add(whole, model.predict(image)).score(0.9) == 1


def test_a_dask_array_gives_a_lazy_one_of_32_bits(model):
    image = nuclei(9)[0]
    lazy = model.predict(pytest.importorskip("dask.array").from_array(image, 40))
    np.testing.assert_array_equal(lazy.compute(), model.predict(image).astype("u4"), strict=True)


def test_a_volume_with_thick_slices():
    (image, mask), other = (nuclei(seed, 150, (14, 48, 48), (2.5, 1, 1)) for seed in range(2))
    model = quick(spacing=(2.5, 1, 1), folds=3).fit(image, mask)
    assert (
        model.score(*other) > 0.75 > 0.4 > ObjectScores().add(other[1], label(other[1] > 0)).score()
    )


def test_regions_that_nobody_annotated_are_neither_learned_nor_scored(monkeypatch):
    monkeypatch.setattr(images, "LARGE_SCENE", 1000)  # so that it is fitted through a crop
    image, mask = nuclei(0, 200, (96, 190))
    partly = np.where(np.arange(190) < 110, mask, -1)
    model = quick(ignore_label=-1, folds=3).fit(image, partly)
    assert model.n_objects_ == len(np.unique(mask[:, :110])) - 1
    assert min(model.score(image, mask), model.score(image, partly), model.cv_score_ + 0.1) > 0.8


def test_a_few_objects_of_one_value_are_enough_to_start():
    image, mask = nuclei(0, 8)
    with pytest.warns(UserWarning, match="one value for all objects"):
        model = quick().fit(image, (mask > 0).astype(np.uint8) * 255)
    assert model._cutter.judge is None
    assert model.score(*nuclei(1, 6)) > 0.7


def test_masks_of_other_images_are_warned_of():
    with pytest.warns(UserWarning, match="finds few objects"):
        quick().fit(nuclei(0)[0], nuclei(1)[1])


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda mask: mask * 0, {}, "no object"),
        (lambda mask: mask / 2, {}, "value 0.5"),
        (lambda mask: mask - 1, {}, "value -1.*label to ignore"),
        (lambda mask: mask[1:], {}, "has shape"),
        (lambda mask: mask, {"ignore_label": 0}, "can't be 0"),
    ],
)
def test_bad_masks_are_refused(model, change, settings, message):
    image, mask = nuclei(0)
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match=message):
        clone(model).set_params(**settings).fit(image, change(mask))


def test_zones_of_two_touching_squares():
    numbers = np.zeros((1, 11, 20), int)
    numbers[0, 1:10, 1:10], numbers[0, 1:10, 10:19] = 70_000, 5
    zones = numbers_and_zones(numbers, numbers >= 0, Geometry(2))[1][0, 5]
    half = [BACKGROUND, EDGE, EDGE, *[CORE] * 5, CONTACT, CONTACT]
    assert zones.tolist() == half + half[::-1]
