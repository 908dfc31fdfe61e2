"""Tiles, threads, memory and company change nothing."""

from copy import copy

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from sklearn.linear_model import LogisticRegression

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.context import Context, MultiScale, Pyramid, Window
from vicinal.features import Features, FilterBank
from vicinal.lattice import geometry, workspace


class Peak(Context):
    halo = 2

    def transform(self, maps, inputs):
        from scipy.ndimage import maximum_filter

        return maximum_filter(maps, 5, axes=range(maps.ndim - 1), mode="nearest") * inputs[..., :1]


class Mean(Features):
    halo = 1

    def transform(self, image):
        return uniform_filter(image[..., 0].round(2).astype(float), 3, mode="nearest").round(4)


CONTEXTS = {
    "default": "auto",  # MultiScale, EdgeAware, Appearance and Ridges
    "window": Window(1),
    "exact": MultiScale(3, 2, exact=True),
    "pyramid": Pyramid(3, 3),
    "smooth pyramid": Pyramid(2, 3, interpolate=True),
    "own": Peak(),
}


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("shape", [(61, 75), (13, 22, 25)])
def test_tiled_equals_whole(blobs, monkeypatch, shape, context):
    image, mask = blobs(shape, n_classes=3)
    model = PixelLabeler(context=CONTEXTS[context], stages=2, max_samples=1500)
    if context != "default":  # whose slow features need checking only once
        model.set_params(features=FilterBank([1]), folds=2)
    model.fit(image, mask)
    holed = image.copy()
    holed[..., 3:9, 10:20] = np.nan
    whole = model.predict_proba([image, holed])
    for samples in (333, 1700):
        monkeypatch.setattr(geometry, "TILE_SAMPLES", samples)
        np.testing.assert_array_equal(model.predict_proba([image, holed]), whole)


def test_tiled_equals_whole_on_a_sequence(runs, monkeypatch):
    table, labels = runs(1, 3000)
    model = SequenceLabeler(sequence="trip", stages=3).fit(table, labels)
    whole = model.predict_proba(table)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 77)
    np.testing.assert_array_equal(model.predict_proba(table), whole)


def test_tiled_equals_whole_with_a_users_own_parts(blobs, monkeypatch):
    image, mask = blobs(channels=2)
    model = PixelLabeler(LogisticRegression(), features=[Mean(), FilterBank([2])], stages=2)
    whole = model.fit(image, mask).predict_proba(image)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 300)
    np.testing.assert_allclose(model.predict_proba(image), whole, atol=1e-5)


@pytest.fixture(scope="module")
def collection(blobs):
    return list(zip(*(blobs((40 + 9 * i, 50), seed=i) for i in range(4)), strict=True))


@pytest.fixture(scope="module")
def reference(collection):
    return PixelLabeler(stages=3, max_samples=3000, n_jobs=1).fit(*collection)


def assert_same(model, reference, images):
    np.testing.assert_array_equal(model.stage_scores_, reference.stage_scores_)
    for pair in zip(model.predict_proba(images), reference.predict_proba(images), strict=True):
        np.testing.assert_array_equal(*pair)


@pytest.mark.slow
@pytest.mark.parametrize("n_jobs", [2, 9])
def test_threads_change_nothing(collection, reference, monkeypatch, n_jobs):
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 1000)
    model = PixelLabeler(stages=3, max_samples=3000, n_jobs=n_jobs).fit(*collection)
    assert_same(model, reference, collection[0])


def test_spilling_to_disk_changes_nothing_and_leaves_nothing(
    collection, reference, monkeypatch, tmp_path
):
    files = []
    create = workspace.ChunkedArray.__init__
    monkeypatch.setattr(
        workspace.ChunkedArray, "__init__", lambda *a: files.append(a[1]) or create(*a)
    )
    monkeypatch.setattr(workspace, "MEMORY", 0)
    model = PixelLabeler(stages=3, max_samples=3000).fit(*collection)
    assert_same(model, reference, collection[0])
    assert files
    assert not any(file.parent.exists() for file in files)


def test_companions_change_nothing(collection, reference):
    images = collection[0]
    lenient = copy(reference).set_params(allow_unfamiliar=True)
    together = lenient.predict_proba([images[1] * 50, images[0], images[2]])
    np.testing.assert_array_equal(together[1], reference.predict_proba(images[0]))


def test_context_stays_within_a_sequence(runs):
    table, labels = runs()
    model = SequenceLabeler(sequence="trip", stages=3).fit(table, labels)
    third = (table.trip == 3).to_numpy()
    np.testing.assert_array_equal(
        model.predict_proba(table)[third], model.predict_proba(table[third])
    )
