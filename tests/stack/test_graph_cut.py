from itertools import product

import numpy as np
import pytest

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.features import Channels
from vicinal.lattice.geometry import Geometry
from vicinal.stack import graph_cut


def problem(shape, n_classes, seed, weight):
    rng = np.random.default_rng(seed)
    geometry = Geometry(sum(side > 1 for side in shape))
    pairs, likeness = graph_cut.neighbors(rng.random((2, *shape)), np.ones(shape, bool), geometry)
    return rng.exponential(size=(n_classes, np.prod(shape))), pairs, weight * likeness


def energies(labelings, costs, pairs, penalties):
    borders = labelings[:, pairs[0]] != labelings[:, pairs[1]]
    return costs[labelings, np.arange(costs.shape[1])].sum(axis=1) + borders @ penalties


@pytest.mark.parametrize("shape", [(1, 1, 12), (1, 3, 4), (2, 2, 3)])
@pytest.mark.parametrize("weight", [0.2, 0.7, graph_cut.LARGEST_WEIGHT])
def test_two_classes_equal_brute_force(shape, weight):
    labelings = np.array(list(product((0, 1), repeat=12)))
    for seed in range(10):
        given = problem(shape, 2, seed, weight)
        best = labelings[energies(labelings, *given).argmin()]
        np.testing.assert_array_equal(graph_cut.cheapest_labels(*given), best)


@pytest.mark.parametrize("seed", range(10))
def test_no_expansion_improves_on_many_classes(seed):
    given = problem((1, 3, 3), 4, seed, 0.8)
    labels = graph_cut.cheapest_labels(*given)
    switches = np.array(list(product((False, True), repeat=9)))
    moves = np.concatenate([np.where(switches, alpha, labels) for alpha in range(4)])
    assert energies(labels[None], *given)[0] <= energies(moves, *given).min() + 0.01


def test_neighbors_skip_no_data_and_follow_contrast_and_spacing():
    guide = np.array([[0.0, 0.0], [2.0, 9.0]]).reshape(1, 1, 2, 2)
    valid = np.array([[[True, True], [True, False]]])
    pairs, likeness = graph_cut.neighbors(guide, valid, Geometry.of(2, (4, 1)))
    assert pairs.T.tolist() == [[0, 2], [0, 1]]
    np.testing.assert_allclose(likeness, [np.exp(-1) / 4, 1])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_cleans_a_noisy_mask_without_a_refit(blobs, n_classes, monkeypatch):
    model = PixelLabeler(features=Channels(), stages=1, max_samples=2000)
    model.fit(*blobs((120, 120), n_classes=n_classes, noise=0.7))
    image, mask = blobs((120, 120), seed=1, n_classes=n_classes, noise=0.7)
    image[:4, :4] = np.nan
    plain, probabilities = model.score(image, mask), model.predict_proba(image)
    model.set_params(graph_cut=1.0)
    labels = model.predict(image)
    assert model.score(image, mask) > plain + 0.15
    np.testing.assert_array_equal(labels == model.nodata_label_, np.isnan(image))
    np.testing.assert_array_equal(model.predict_proba(image), probabilities)
    monkeypatch.setattr(graph_cut, "_BLOCK", 2000)
    monkeypatch.setitem(graph_cut._OVERLAP, 2, 12)
    assert np.mean(model.predict(image) == labels) > 0.98


def test_it_works_on_sequences_down_to_one_row(runs):
    model = SequenceLabeler(sequence="trip", stages=1, neighbors=0).fit(*runs())
    table, labels = runs(seed=1)
    plain = model.score(table, labels)
    assert model.set_params(graph_cut=3).score(table, labels) > plain + 0.1
    assert model.predict(table[:1])[0] in model.classes_
