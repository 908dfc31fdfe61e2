import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.baselines import GraphCut
from vicinal.baselines import images as graph_cut
from vicinal.baselines.images import later_halves
from vicinal.errors import InputError
from vicinal.features import Channels
from vicinal.lattice import geometry
from vicinal.lattice.axes import as_raster

SETTINGS = {"folds": 2, "class_weight": "balanced", "n_jobs": 1}


def pixel_labeler(**settings):
    return PixelLabeler(LogisticRegression(), features=Channels(), **SETTINGS, **settings)


def gain(model, X, y, **options):
    uncut = pickle.loads(pickle.dumps(model)).labeler_.set_params(graph_cut=None)
    return model.score(X, y, **options) - uncut.score(X, y, **options)


def test_a_given_weight_equals_a_one_stage_labeler(blobs):
    image, mask = blobs()
    model = GraphCut(pixel_labeler(stages=3), weight=2).fit(image, mask)
    expected = pixel_labeler(stages=1, graph_cut=2).fit(image, mask).predict(image)
    np.testing.assert_array_equal(model.predict(image), expected)
    assert model.weight_ == 2 and model.labeler.stages == 3 and model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("count", [1, 4])
def test_the_chosen_weight_helps_on_new_images(blobs, count):
    images, masks = zip(*(blobs(seed=seed, noise=0.8) for seed in range(count)), strict=True)
    model = clone(GraphCut(pixel_labeler())).fit(images, masks)
    assert gain(model, *blobs(seed=9, noise=0.8)) > 0.05


def test_large_images_are_scored_on_crops_with_their_maps(blobs, monkeypatch):
    monkeypatch.setattr(graph_cut, "_MOST_SCORED", 2000)
    image, mask = blobs(noise=1.2, channels=2)
    image, maps = np.moveaxis(image, -1, 0), np.random.default_rng(0).random(mask.shape)
    model = GraphCut(pixel_labeler()).fit(image, mask, axes="CYX", maps=maps, sample_weight=2)
    assert gain(model, image, mask, maps=maps) > 0.05


@pytest.mark.parametrize("shape", [(23, 31), (5, 9, 14)])
def test_a_mask_is_halved_in_tiles_as_it_would_be_whole(monkeypatch, shape):
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 50)
    rng = np.random.default_rng(0)
    mask = np.ma.array(rng.integers(4, size=shape), mask=rng.random(shape) < 0.2)
    labeled = mask.filled(3) != 3
    later = later_halves(mask.data, labeled)
    halves = graph_cut._halves(as_raster(mask, "mask"), 3)
    for half, expected in zip(halves, [labeled & ~later, later], strict=True):
        box = (slice(1, None),) * len(shape)
        np.testing.assert_array_equal(half.read()[box].filled(9), np.where(expected, mask, 9)[box])


def test_images_of_one_class_each(blobs):
    image, mask = blobs(noise=0.8)
    masks = [np.where(mask == label, mask, 9) for label in (0, 1)]
    model = GraphCut(pixel_labeler(ignore_label=9)).fit([image, image], masks)
    assert gain(model, image, mask) > 0.05


@pytest.mark.parametrize("count", [1, 6])
def test_sequences_get_a_weight_that_suits_their_runs(runs, count):
    model = GraphCut(SequenceLabeler(LogisticRegression(), sequence="trip", **SETTINGS))
    long, short = (clone(model).fit(*runs(count, 1200 // count, run=run)) for run in (50, 1))
    assert short.weight_ == 0.5 < long.weight_
    assert gain(long, *runs(seed=1, run=50)) > 0.1


@pytest.mark.parametrize("settings", [{"weight": -1}, {"weight": "best"}, {"labeler": "pixels"}])
def test_bad_settings(blobs, settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        GraphCut(**settings).fit(*blobs())
