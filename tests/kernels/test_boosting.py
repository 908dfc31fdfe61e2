"""The boosted trees against plain NumPy."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit, softmax

from vicinal.kernels.trees import as_levels
from vicinal.lattice.workspace import workspace
from vicinal.learners.boosting import Boosting
from vicinal.learners.learner import Examples, InitialMargins


def table(n_classes, n_columns=40, n=1500, seed=0):
    rng = np.random.default_rng(seed)
    columns = rng.integers(256, size=(n_columns, n), dtype=np.uint8)
    codes = (columns[:n_classes] + rng.normal(0, 20, (n_classes, n))).argmax(axis=0)
    return columns, codes.astype(np.uint8)


def fit(learner, columns, codes, weights=None, subsets=None, threads=1, **others):
    examples = Examples(columns, codes, weights, np.arange(codes.max() + 1), None, **others)
    with workspace(threads) as work:
        return learner.fit(examples, subsets or [np.arange(len(codes))], work, "")


def leaves_of(forest, tree, columns):
    """Walk each row through a tree."""
    leaves = []
    for row in columns.T:
        split, leaf, size = forest.starts[tree], 0, np.diff(forest.starts)[tree] + 1
        while size > 1:
            left = forest.left_leaves[split]
            if row[forest.split_columns[split]] > forest.thresholds[split]:
                split, leaf, size = split + left, leaf + left, size - left
            else:
                split, size = split + 1, left
        leaves.append(leaf)
    return np.array(leaves)


@pytest.mark.parametrize(("n_classes", "is_weighted"), [*product([2, 4], [False, True])])
def test_every_leaf_takes_the_newton_step_of_its_training_rows(n_classes, is_weighted):
    columns, codes = table(n_classes, n=600)
    weights = np.random.default_rng(1).uniform(0.1, 5, 600) if is_weighted else np.ones(600)
    rows = np.arange(100, 600)
    (fitted,) = fit(Boosting(0, rounds=1, leaves=8), columns, codes, weights, [rows])
    forest, columns, codes = fitted.model, columns[:, rows], codes[rows]
    weights = weights[rows] / weights[rows].mean()

    shares = np.log(np.bincount(codes, weights))
    prior = shares[1:] - shares[0] if n_classes == 2 else shares - shares.max()
    truth = np.eye(n_classes)[codes].T[-len(prior) :]
    margins, curvature = prior[:, None] + 0 * truth, 1 if n_classes == 2 else 4 / 3
    for tree in range(len(forest.starts) - 1):
        output, is_first = tree % len(prior), tree < len(prior)
        if output == 0:
            chances = expit(margins) if n_classes == 2 else softmax(margins, axis=0)
        leaves, own = leaves_of(forest, tree, columns), chances[output]
        gradients = np.bincount(leaves, weights * (own - truth[output]))
        hessians = np.bincount(leaves, weights * own * (1 - own) * curvature)
        steps = 0.4 * np.clip(-gradients / (hessians + 0.5), -3, 3)
        values = forest.values[forest.starts[tree] + tree :, 0][: len(steps)]
        np.testing.assert_allclose(values, steps + is_first * prior[output], atol=1e-4)
        margins[output] += steps[leaves]
    assert tree + 1 == 10 * len(prior)


@pytest.mark.parametrize("thresholds", ["local", "exact"])
def test_trees_by_level_read_few_columns_and_run_as_they_are_walked(thresholds):
    columns, codes = table(2, n=700)
    (fitted,) = fit(Boosting(0, rounds=20, thresholds=thresholds, by_level=True), columns, codes)
    forest, walked = fitted.model, 0
    assert as_levels(forest.starts, forest._splits, forest.left_leaves)[0].all()
    assert np.diff(forest.starts).max() > 20
    for tree in range(forest.n_rounds):
        walked += forest.values[forest.starts[tree] + tree + leaves_of(forest, tree, columns), 0]
    np.testing.assert_allclose(forest.scores(columns)[0], walked, atol=1e-6)
    assert ((walked > 0) == codes).mean() > 0.9


def test_a_searched_split_is_the_best_of_all():
    columns, codes = table(2, n_columns=2, n=500)
    columns = columns[[0]]
    (fitted,) = fit(Boosting(0, leaves=2), np.vstack([columns, columns * 0]), codes)
    gradients, hessian = codes.mean() - codes, codes.var()

    def gain(threshold):
        sides = columns[0] > threshold, columns[0] <= threshold
        return sum(gradients[side].sum() ** 2 / (hessian * side.sum() + 0.5) for side in sides)

    assert gain(fitted.model.thresholds[0]) == pytest.approx(max(map(gain, range(256))))


def test_rare_flags_and_counts_get_their_sharp_thresholds():
    rng = np.random.default_rng(0)
    columns = rng.integers(1, 200, (60, 6000), dtype=np.uint8)
    columns[0], columns[1] = 1 + (rng.random(6000) < 0.01), 1 + (rng.random(6000) < 0.99)
    codes = ((columns[0] == 2) | (columns[1] == 1) | (columns[2] > 137)).astype(np.uint8)
    learner = Boosting(0, thresholds="exact", ample_rows=1)
    (fitted,) = fit(learner, columns, codes, subsets=[np.arange(4000)])
    found = fitted.probabilities_of(columns, np.arange(4000, 6000)).argmax(axis=0)
    np.testing.assert_array_equal(found, codes[4000:])


def test_a_sample_of_the_rows_finds_a_class_that_is_rare():
    columns, _ = table(2, n=120_000)
    codes = ((columns[3] > 240) & (columns[7] < 16)).astype(np.uint8)
    (fitted,) = fit(Boosting(0), columns, codes, subsets=[np.arange(100_000)])
    found = fitted.probabilities_of(columns, np.arange(100_000, 120_000)).argmax(axis=0)
    assert (found != codes[100_000:]).sum() <= 0.1 * codes[100_000:].sum()


def test_a_later_stage_starts_from_the_last_one():
    columns, _ = table(2)
    levels = np.linspace(0.01, 0.99, 256)
    codes = (np.random.default_rng(0).random(1500) < levels[columns[5]]).astype(np.uint8)
    start = InitialMargins(np.array([5]), levels)
    (fitted,) = fit(Boosting(0, pace=1e-6, corrects=True), columns, codes, initial_margins=start)
    found = fitted.probabilities_of(columns, np.arange(1500))[1]
    assert np.corrcoef(found, levels[columns[5]])[0, 1] > 0.99


def test_the_trees_are_the_same_on_any_number_of_threads():
    columns, codes = table(3)
    subsets = [np.arange(start, 1500) for start in (0, 200, 400)]
    one, many = (fit(Boosting(0), columns, codes, None, subsets, threads) for threads in (1, 3))
    for first, second in zip(one, many, strict=True):
        np.testing.assert_array_equal(first.model.values, second.model.values)
        np.testing.assert_array_equal(first.model.thresholds, second.model.thresholds)


def test_columns_that_never_vary_give_the_classes_shares():
    codes = (np.arange(100) < 20).astype(np.uint8)
    (fitted,) = fit(Boosting(0), np.ones((3, 100), np.uint8), codes)
    found = fitted.probabilities_of(np.ones((3, 1), np.uint8), np.arange(1))
    np.testing.assert_allclose(found[:, 0], [0.8, 0.2], atol=1e-4)
