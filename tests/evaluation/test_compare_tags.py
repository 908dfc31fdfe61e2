import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

from vicinal import Tagger
from vicinal.evaluation import compare
from vicinal.tagging import KroneckerFeatures


class Memorizer(BaseEstimator):
    """Is right only about rows whose first value it was fitted to."""

    def fit(self, X, y):
        self.known_ = dict(zip(X[:, 0], y, strict=True))
        return self

    def predict(self, X):
        return [self.known_.get(key, set()) for key in X[:, 0]]


def test_no_group_is_on_both_sides_and_unlabeled_items_are_left_out():
    groups = np.repeat(np.arange(9), 4)
    X = np.column_stack([groups, groups % 2]).astype(float)
    y = [None, *("a/b" if group % 2 else "c" for group in groups[1:])]
    methods = {"memory": Memorizer()}
    grouped = compare(Tagger(), X, y, groups, methods=methods)
    assert grouped.table.score["memory"] == 0
    assert (grouped.unit, len(grouped.unit_scores)) == ("group", 9)
    shuffled = compare(Tagger(), X, y, methods=methods)
    assert shuffled.table.score["memory"] > 0.8
    assert len(shuffled.unit_scores) == 35


def test_rivals_take_gaps_categories_and_a_single_tag():
    X = pd.DataFrame({"x": [np.nan, *range(29)], 7: ["a", "b", None] * 10})
    y = [{"yes"} if each == "a" else set() for each in X[7]]
    result = compare(Tagger(), X, y, methods=["one-vs-rest SVC", "random forest"])
    assert result.skipped == {}
    assert result.table.score["one-vs-rest SVC"] == 1


def test_each_kind_of_features_is_computed_once(monkeypatch):
    random, calls, transform = np.random.default_rng(0), [], KroneckerFeatures.transform

    def counting(self, images):
        calls.append((self.method, len(images)))
        return transform(self, images)

    monkeypatch.setattr(KroneckerFeatures, "transform", counting)
    images = [random.random((24, 24)) * (0.2 + 0.8 * (i % 2)) for i in range(16)]
    result = compare(Tagger(), images, ["dark", "light"] * 8, cv=2)
    assert calls == [("multiscale", 16), ("leading", 16)]
    assert result.skipped == {}


def test_two_groups_are_enough():
    X = np.arange(24.0)[:, None] % 2
    result = compare(Tagger(), X, ["a", "b"] * 12, ["p"] * 12 + ["q"] * 12, methods=[])
    assert result.unit_scores["Vicinal"].to_dict() == {"p": 1, "q": 1}


def test_lengths_must_agree():
    with pytest.raises(ValueError, match="3 sets of tags for 4 items"):
        compare(Tagger(), np.eye(4), ["a", "b", "a"])
