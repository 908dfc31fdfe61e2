import json
import sys
from typing import ClassVar

import numpy as np
import pytest
from numba import njit
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.baselines import GraphCut
from vicinal.evaluation import compare, scorer
from vicinal.features import FilterBank
from vicinal.progress import listening

IMAGE_SHAPE = 32, 40
TREE = DecisionTreeClassifier(max_depth=3)


def without_context(**settings):
    return SequenceLabeler(TREE, stages=1, folds=2, **settings)


class Spy(BaseEstimator):
    """Notes the values of the first column that each fold trains and is tested on."""

    sides: ClassVar[list] = []

    def fit(self, X, y, groups=None):
        self.classes_ = np.unique(np.concatenate(y) if isinstance(y, list) else y)
        self.sides.append((self._marks(X), set()))
        return self

    def predict(self, X):
        self.sides[-1][1].update(self._marks(X))
        if isinstance(X, list):
            return [np.full(len(each), self.classes_[0]) for each in X]
        return np.full(X.shape if X.shape == IMAGE_SHAPE else len(X), self.classes_[0])

    def _marks(self, X):
        if isinstance(X, list):
            return set().union(*map(self._marks, X))
        return set(np.asarray(X)[:, 0])


@pytest.fixture
def sides():
    Spy.sides.clear()
    return Spy.sides


def assert_each_is_held_out_once(sides, marks):
    assert sorted(mark for _, tested in sides for mark in tested) == list(marks)
    assert all(trained == set(marks) - tested for trained, tested in sides)


@pytest.mark.parametrize("cv, n_folds", [(3, 3), ("leave-one-out", 4), (9, 4)])
@pytest.mark.parametrize("as_list", [False, True])
def test_no_group_of_sequences_is_on_both_sides(runs, sides, cv, n_folds, as_list):
    X, y = runs()
    X.insert(0, "person", X["trip"] % 4)
    groups = X["person"]
    if as_list:
        X, y, groups = [rows for _, rows in X.groupby("trip")], np.split(y, 8), [0, 1, 2, 3] * 2
    result = compare(without_context(sequence="trip"), X, y, groups, methods={"spy": Spy()}, cv=cv)
    assert len(sides) == n_folds
    assert_each_is_held_out_once(sides, range(4))
    assert (result.unit, result.unit_scores.index.tolist()) == ("group", list("0123"))
    assert "too few groups" in result.verdict[1]


def test_no_group_of_images_is_on_both_sides(blobs, sides):
    images, masks = zip(*(blobs(IMAGE_SHAPE, seed) for seed in range(5)), strict=True)
    groups = [0, 1, 0, 2, 1]
    for image, group in zip(images, groups, strict=True):
        image[:, 0] = group
    model = PixelLabeler(TREE, stages=1, folds=2, features=FilterBank((1,)))
    compare(model, images, masks, groups, methods={"spy": Spy()}, cv=2)
    assert_each_is_held_out_once(sides, range(3))


def test_a_lone_sequence_is_cut_into_contiguous_blocks(runs, sides):
    table, y = runs(n_sequences=1, length=600)
    X = np.column_stack([np.arange(600), table["a"]])
    result = compare(without_context(), X, y, methods={"spy": Spy()})
    assert [tested for _, tested in sides] == [set(range(i, i + 200)) for i in (0, 200, 400)]
    assert_each_is_held_out_once(sides, range(600))
    assert result.unit == "block"
    assert "aren't independent" in result.verdict[-1]


def test_scores_equal_scikit_learns_cross_validation(runs):
    X, y = runs(n_sequences=4)
    X, y, model = X[70:], y[70:], without_context(sequence="trip")
    result = compare(model, X, y, methods=[], cv="leave-one-out")
    right = y == cross_val_predict(clone(model), X, y, groups=X["trip"], cv=LeaveOneGroupOut())
    by_trip = [right[X["trip"] == trip].mean() for trip in range(4)]
    assert result.unit_scores["Vicinal"].tolist() == pytest.approx(by_trip)
    assert result.table.loc["Vicinal", "score"] == pytest.approx(right.mean())
    assert result.table.loc["Vicinal", "spread"] == pytest.approx(np.std(by_trip, ddof=1))
    assert not hasattr(model, "classes_")


def test_it_says_so_when_we_lose(runs, tmp_path):
    X, y = runs(n_sequences=10)
    y[:150], reports = "", []
    with listening(lambda *report: reports.append(report)):
        result = compare(without_context(sequence="trip"), X, y, methods=["HMM"])
    assert result.table.index.tolist() == ["HMM", "Vicinal"]
    assert result.verdict[0].startswith("Vicinal loses: HMM")
    assert result.verdict[1] == "Vicinal is significantly worse than HMM."
    assert len(result.unit_scores) == 9
    assert [done for task, done, _ in reports if task == "Comparing methods"] == list(range(7))
    plain = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert [method["p_value"] for method in plain["methods"]] == [2 / 2**9, None]
    result.write_report(tmp_path / "report.html")
    assert result.verdict[1] in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_every_method_for_sequences_runs_on_raw_text(runs, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycrfsuite", None)
    table, y = runs(n_sequences=4, length=100, signal=2, run=10)
    X = table[["trip"]].assign(line=np.where(table["a"] > 1, "> quoted", "Plain text."))
    model = SequenceLabeler(TREE, sequence="trip", text="line", stages=2, folds=2)
    result = compare(model, X, y, cv=2)
    assert list(result.skipped) == ["CRF"]
    assert "pip install" in result.skipped["CRF"]
    assert len(result.table) == 8
    assert result.table["score"].min() > 0.6
    assert result.table.at["plain SSL", "score"] > result.table.at["base classifier", "score"]


def test_every_method_for_pixels_runs(blobs):
    images, masks = zip(*(blobs(IMAGE_SHAPE, seed, noise=0.7) for seed in range(4)), strict=True)
    for mask in masks:
        mask[:2] = 7
    features = FilterBank((0.5,), derivatives=False, displaced=False)
    model = PixelLabeler(TREE, stages=2, folds=2, features=features, ignore_label=7)
    parts = [np.where(mask == 1, 1 + (np.arange(40) > 20), mask) for mask in masks]
    result = compare(model, images, masks, cv=2, names=list("abcd"), parts=parts)
    assert not result.skipped
    assert set(result.table.index) == {
        "Vicinal",
        "base classifier",
        "graph cut",
        "plain SSL",
        "paper",
    }
    assert result.unit_scores.index.tolist() == list("abcd")
    assert max(result.assessments["Vicinal"].influences[0].values()) > 0.05
    assert all(each.stages[-1].classes == [0, 1] for each in result.assessments.values())
    assert result.table.at["graph cut", "score"] > result.table.at["base classifier", "score"]
    # Sharing the base classifier's fit changes nothing.
    rivals = {"graph cut": GraphCut(model), "base classifier": clone(model).set_params(stages=1)}
    apart = compare(model, images, masks, cv=2, names=list("abcd"), methods=rivals)
    assert apart.unit_scores[list(rivals)].equals(result.unit_scores[list(rivals)])


def test_only_our_own_failure_ends_the_run(runs):
    X, y = runs(n_sequences=3)
    X.loc[5, "b"] = np.nan
    result = compare(without_context(sequence="trip"), X, y, methods={"lr": LogisticRegression()})
    assert "NaN" in result.skipped["lr"]
    assert result.friedman is result.critical_difference is None
    with pytest.raises(ValueError, match="stages"):
        compare(SequenceLabeler(sequence="trip", stages=0), X, y)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"methods": ["graph cut"]}, "must be one of .*'HMM'"),
        ({"methods": {"Vicinal": TREE}}, "is the name of"),
        ({"cv": 1}, "leave-one-out"),
        ({"groups": np.zeros(300)}, "only one group"),
        ({"groups": np.arange(300)}, "several groups"),
        ({"groups": np.repeat([1, np.nan], 150)}, "no group"),
        ({"names": "ab"}, "2 names for 1 table"),
        ({"parts": []}, "Only a PixelLabeler"),
    ],
)
def test_bad_input(runs, options, message):
    with pytest.raises(ValueError, match=message):
        compare(without_context(sequence="trip"), *runs(n_sequences=2), **options)


def test_a_lone_image_is_refused(blobs):
    with pytest.raises(ValueError, match="only one image"):
        compare(PixelLabeler(), *blobs())


def test_compiling_is_taken_off_the_time(monkeypatch):
    monkeypatch.setattr(scorer, "perf_counter", lambda: 0.0)
    function, first, second = njit(lambda x: x + 1), scorer.Stopwatch(), scorer.Stopwatch()
    for each in (first, second):
        with each.running():
            function(1)
    assert first.seconds < second.seconds == 0
