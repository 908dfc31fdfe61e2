import pickle
import tracemalloc
from copy import deepcopy

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from vicinal import PixelLabeler
from vicinal.context import MultiScale
from vicinal.features import FilterBank
from vicinal.lattice import workspace
from vicinal.lattice.raster import Raster
from vicinal.metrics import mean_iou
from vicinal.progress import listening


def quick(**settings):
    return PixelLabeler(**{"stages": 2, "max_samples": 2000, **settings})


@pytest.fixture(scope="module")
def model(blobs):
    return quick().fit(*blobs((80, 80)))


@pytest.mark.parametrize("pass_on", ["likelihoods", "labels"])
@pytest.mark.parametrize("shape", [(90, 90), (44, 50, 48)])
def test_context_helps_where_pixels_are_noisy(blobs, shape, pass_on):
    images, masks = zip(*(blobs(shape, seed, noise=1) for seed in range(9)), strict=True)
    model = quick(features=FilterBank([]), pass_on=pass_on, max_samples=8000)
    model.fit(images[1:], masks[1:])
    first, last = (mean_iou(masks[0], labels) for labels in model.staged_predict(images[0]))
    assert last > first + 0.15
    assert model.stage_scores_ == pytest.approx([first, last], abs=0.08)
    assert model.score(images[0], masks[0]) == last


@pytest.mark.parametrize(
    "values",
    [np.array([0, 255], np.uint8), np.array([-7, 3000], ">i2"), np.array([False, True])],
)
def test_labels_come_back_as_given(blobs, values):
    image, mask = blobs(noise=0.05)
    model = quick().fit(image, values[mask])
    labels, probabilities = model.predict(image), model.predict_proba(image)
    assert labels.dtype == values.dtype.newbyteorder("=")
    assert (labels == values[mask]).mean() > 0.99
    np.testing.assert_array_equal(labels, model.classes_[probabilities.argmax(axis=-1)])
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, atol=1e-6)


def test_every_spelling_of_unlabeled_is_the_same(blobs):
    image, mask = blobs()
    hidden = np.indices(mask.shape)[0] % 12 > 0
    expected = quick(ignore_label=9).fit(image, np.where(hidden, 9, mask)).predict_proba(image)
    for scribbles in (
        np.ma.array(mask, mask=hidden),
        np.where(hidden, np.nan, mask),
        np.where(hidden, None, mask),
    ):
        np.testing.assert_array_equal(quick().fit(image, scribbles).predict_proba(image), expected)


def test_axes_are_found_from_the_mask_or_named(blobs):
    image, mask = blobs((30, 36), channels=5)
    expected = quick().fit(image, mask).predict(image)
    model = quick().fit(image.transpose(2, 0, 1), mask)
    np.testing.assert_array_equal(model.predict(image.transpose(2, 0, 1)), expected)
    np.testing.assert_array_equal(model.predict(image.transpose(1, 2, 0), axes="XCY"), expected.T)
    with pytest.raises(ValueError, match="CYX or YCX or YXC"):
        quick().fit(image[:5, :5], mask[:5, :5])


def test_color_ignores_alpha_but_not_a_fourth_band(blobs):
    image, mask = blobs(channels=4, noise=0.1)
    bands = np.clip(image * 100 + 70, 0, 255).astype(np.uint8)
    bands[..., :3] = np.random.default_rng(0).integers(0, 256, (*mask.shape, 3))
    assert quick().fit(bands, mask).stage_scores_[0] > 0.95
    rgb, rgba = bands[..., 1:], np.dstack([bands[..., 1:], np.full_like(mask, 255)])
    model = quick().fit(rgba, mask)
    np.testing.assert_array_equal(model.predict_proba(rgb), model.predict_proba(rgba))


def test_a_change_of_gain_and_type_changes_little_by_the_images_own_levels(blobs, model):
    image, model = blobs(seed=5)[0], deepcopy(model).set_params(scaling="image")
    assert (
        model.predict((image * 900 + 20_000).astype(np.uint16)) == model.predict(image)
    ).mean() > 0.995


def test_no_data_stays_out_and_stays_no_data(blobs, model):
    image, _ = blobs(seed=5)
    hole = np.zeros(image.shape, bool)
    hole[10:20, 5:30] = True
    labels = model.predict(np.where(hole, np.nan, image))
    np.testing.assert_array_equal(labels == 255, hole)
    np.testing.assert_array_equal(model.predict(np.ma.array(image + 1e6 * hole, mask=hole)), labels)
    assert (labels == model.predict(image))[~hole].mean() > 0.93
    assert (model.predict(np.full((5, 5), np.nan)) == 255).all()


def test_the_label_for_no_data_is_never_a_class(blobs):
    image, mask = blobs()
    image[0] = np.nan
    model = quick().fit(image, mask * 255)
    assert (model.nodata_label_, model.class_counts_.sum()) == (254, mask[1:].size)
    assert (quick(nodata_label=-1).fit(image, mask).predict(image)[0] == -1).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2)])
def test_images_smaller_than_the_reach(blobs, model, shape):
    image, mask = blobs(shape)
    assert np.isin(model.predict(image), [0, 1]).all()
    large, its_mask = blobs()
    fitted = quick(context=MultiScale(scales=9)).fit([large, image], [its_mask, mask])
    assert fitted.predict(image).shape == shape


def test_a_class_in_only_one_image_survives(blobs):
    images, masks = zip(*(blobs((70, 70), seed, noise=0.1) for seed in range(4)), strict=True)
    images[0][30:34, 30:34], masks[0][30:34, 30:34] = 5, 2
    labels = quick(stages=3).fit(images, masks).predict(images[0])
    assert (labels[30:34, 30:34] == 2).mean() > 0.8
    assert (labels == 2).sum() < 25


def test_weights_reach_the_learner(blobs):
    image, mask = blobs((80, 80), noise=4)
    plain, by_class, by_sample = (
        quick(stages=1, features=FilterBank([]), class_weight=weights).fit(
            image, mask, sample_weight=each
        )
        for weights, each in [({0: 1}, None), ({1: 20}, None), (None, np.where(mask, 20, 1))]
    )
    assert by_class.predict(image).mean() > 0.95 > 0.8 > plain.predict(image).mean()
    np.testing.assert_allclose(
        by_class.predict_proba(image), by_sample.predict_proba(image), atol=1e-4
    )


def test_clone_pickle_and_grid_search(blobs, model):
    image, mask = blobs((80, 80))
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(image, mask)):
        np.testing.assert_array_equal(copy.predict_proba(image), model.predict_proba(image))
    images, masks = map(
        list, zip(*(blobs((90, 90), seed, noise=1) for seed in range(6)), strict=True)
    )
    search = GridSearchCV(
        quick(features=FilterBank([]), context=MultiScale(scales=1, blur=0)),
        {"context__radius": [0, 2]},
        cv=2,
    ).fit(images, masks)
    assert search.best_params_ == {"context__radius": 2}


@pytest.mark.slow
def test_memory_follows_the_sample_and_not_the_collection(blobs, monkeypatch):
    monkeypatch.setattr(workspace, "MEMORY", 2**20)
    image, mask = blobs((256, 256))

    def peak(count):
        """Count arrays alone: Python's own tables now and then grow by megabytes."""
        held, arrays = [], tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)

        def measure(task, done, total):
            if done == total:
                traces = tracemalloc.take_snapshot().filter_traces([arrays]).traces
                held.append(sum(trace.size for trace in traces))

        rasters = [[Raster("", a.shape, a.dtype, a.copy)] * count for a in (image, mask)]
        tracemalloc.start()
        with listening(measure):
            quick(n_jobs=1, features=FilterBank([1])).fit(*rasters)
        tracemalloc.stop()
        return max(held)

    assert peak(24) - peak(8) < 16 * image.nbytes / 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x, y[1:]), r"mask has shape \(47, 56\)"),
        (lambda x, y: (x, y * 0), "only one class, 0"),
        (lambda x, y: (x, y / 2), "value 0.5"),
        (lambda x, y: (x, np.arange(y.size).reshape(y.shape)), "instance numbers"),
        (lambda x, y: ([x, x], [y]), "one mask per image"),
        (lambda x, y: ([x, np.dstack([x, x])], [y, y]), "image 1 has 2 channel"),
        (lambda x, y: ("cells.png", y), "is a path"),
    ],
)
def test_bad_input_is_explained(blobs, change, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(*change(*blobs()))


@pytest.mark.parametrize(
    "setting",
    [
        {"stages": 0},
        {"folds": 1},
        {"context": "window"},
        {"pass_on": "x"},
        {"spacing": (1,)},
        {"axes": "TYX"},
        {"class_weight": {7: 2}},
        {"classifier": "svm"},
        {"n_jobs": 0},
    ],
)
def test_a_bad_setting_is_named(blobs, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        quick(**setting).fit(*blobs())
