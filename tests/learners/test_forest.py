import dataclasses

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from vicinal.lattice.fields import ArrayField
from vicinal.lattice.planes import Planes, Taps, Tile
from vicinal.learners.boosting import with_shortcut
from vicinal.learners.forest import (
    Shortcut,
    forest_from_sklearn,
)
from vicinal.learners.learner import FittedClassifier
from vicinal.learners.lightgbm import forest_from_booster, is_plain_lightgbm


def problem(n_classes, n=3001, columns=12):
    rng = np.random.default_rng(n_classes)
    X = rng.integers(0, 256, (n, columns), np.uint8)
    return X, (X[:, :3].sum(axis=1) + rng.integers(0, 120, n)) // 97 % n_classes


def probabilities(forest, X):
    return forest.probabilities(Tile.of_columns(X.T[forest.columns])).T


@pytest.mark.parametrize(
    ("n_classes", "trees", "leaves"),
    [(2, 100, 31), (2, 7, 256), (2, 3, 700), (5, 9, 15), (3, 2, 300)],
)
def test_kernel_matches_lightgbm(n_classes, trees, leaves):
    X, y = problem(n_classes)
    model = LGBMClassifier(
        n_estimators=trees, num_leaves=leaves, min_child_samples=1, verbosity=-1, n_jobs=1
    ).fit(X, y)
    forest = forest_from_booster(model.booster_)
    raw = model.booster_.predict(X, raw_score=True).reshape(len(X), -1)
    np.testing.assert_allclose(forest.scores(X.T).T, raw, atol=1e-7, rtol=0)
    np.testing.assert_allclose(probabilities(forest, X), model.predict_proba(X), atol=1e-6)


def test_a_booster_without_splits_gives_the_prior():
    X, y = np.zeros((40, 2), np.uint8), np.arange(40) < 10
    forest = forest_from_booster(LGBMClassifier(verbosity=-1).fit(X, y).booster_)
    np.testing.assert_allclose(probabilities(forest, X), [[0.75, 0.25]] * 40, atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4, 11])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(8, random_state=0),
        ExtraTreesClassifier(9, max_depth=6, random_state=0),
        DecisionTreeClassifier(max_depth=1),
    ],
    ids=["deep", "shallow", "stump"],
)
def test_kernel_matches_scikit_learn(model, n_classes):
    X, y = problem(n_classes)
    forest = forest_from_sklearn(model.fit(X[:2000], y[:2000]))
    np.testing.assert_allclose(probabilities(forest, X), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 700), (1, 23, 37), (5, 6, 131)])
def test_displaced_taps_reach_the_trees(shape):
    rng = np.random.default_rng(0)
    planes = rng.integers(0, 256, (2, *shape), np.uint8)
    offsets = rng.integers([-3, -9, -150], [4, 10, 150], (6, 3))
    X, y = problem(3)
    model = RandomForestClassifier(5, max_depth=7, random_state=0).fit(X, y)
    forest = forest_from_sklearn(model)
    layout = [Planes("bytes", ArrayField(planes), offsets=offsets)]
    box = tuple(slice(length // 4, length) for length in shape)
    points = np.argwhere(np.ones(shape)[box]) + [side.start for side in box]
    moved = [np.clip(points + offset, 0, np.subtract(shape, 1)) for offset in offsets]
    matrix = np.array([plane[*where.T] for plane in planes for where in moved]).T
    tile = Taps(layout, forest.columns).read(layout, shape, box)
    np.testing.assert_allclose(forest.probabilities(tile).T, model.predict_proba(matrix), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("starts", 10**6),
        ("split_columns", -1),
        ("left_leaves", 0),
        ("left_leaves", 10**6),
        ("values", np.nan),
    ],
)
def test_inconsistent_trees_are_refused(name, value):
    forest = forest_from_sklearn(RandomForestClassifier(3, random_state=0).fit(*problem(2, 200)))
    changed = getattr(forest, name).copy()
    changed[1] = value
    with pytest.raises(ValueError, match="inconsistent"):
        dataclasses.replace(forest, **{name: changed})


def test_unusual_lightgbm_settings_stay_off_the_fast_path():
    assert is_plain_lightgbm(LGBMClassifier(boosting_type="dart", max_bin=31))
    for settings in [
        {"linear_tree": True},
        {"boosting_type": "rf"},
        {"objective": "multiclassova"},
    ]:
        assert not is_plain_lightgbm(LGBMClassifier(**settings))


def boosted(n_classes=2):
    X, y = problem(n_classes)
    model = LGBMClassifier(n_estimators=40, verbosity=-1, n_jobs=1).fit(X, y)
    return X, forest_from_booster(model.booster_)


@pytest.mark.parametrize("n", [1, 17, 512, 3001])
@pytest.mark.parametrize("bars", [(-0.1, 0.15), (-1e-9, 1e-9), (-np.inf, np.inf), (-0.05, np.inf)])
def test_only_samples_beyond_a_bar_take_the_shortcut(n, bars):
    X, forest = boosted()
    columns, hasty = X[:n].T, dataclasses.replace(forest, shortcut=Shortcut(5, bars, (2.0, 3.0)))
    (early,), (whole,) = forest.shortened(5).scores(columns), forest.scores(columns)
    expected = np.select([early <= bars[0], early >= bars[1]], [2 * early, 3 * early], whole)
    is_clear = np.abs(early[:, None] - bars).min(axis=1) > 1e-4  # of the rounding to 16 bits
    np.testing.assert_allclose(hasty.scores(columns)[0, is_clear], expected[is_clear], atol=1e-3)
    np.testing.assert_array_equal(hasty.scores(columns[:, ::-1]), hasty.scores(columns)[:, ::-1])


def test_a_learned_shortcut_saves_trees_and_keeps_the_decisions():
    X = np.random.default_rng(0).integers(0, 256, (20_000, 6), np.uint8)
    y = X[:, 0] + X[:, 1] / 4 > 150
    model = LGBMClassifier(n_estimators=100, verbosity=-1, n_jobs=1).fit(X[::2], y[::2])
    fitted = FittedClassifier(forest_from_booster(model.booster_), np.ones(2, bool))
    decision = np.array([1, 0.2])
    hasty = with_shortcut(fitted, X[::2].T, np.ones(10_000), decision).model
    before, after = (probabilities(each, X[1::2]) * decision for each in (fitted.model, hasty))
    assert hasty.shortcut.rounds <= 35
    assert (before.argmax(axis=1) != after.argmax(axis=1)).mean() < 1e-3


@pytest.mark.parametrize(("n_classes", "rounds"), [(2, 0), (2, 41), (3, 5)])
def test_a_shortcut_must_fit_its_trees(n_classes, rounds):
    with pytest.raises(ValueError, match="inconsistent"):
        dataclasses.replace(boosted(n_classes)[1], shortcut=Shortcut(rounds))
