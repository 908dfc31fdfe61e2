import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from vicinal import SequenceLabeler


def labeler(classifier=None, neighbors=0):
    return SequenceLabeler(classifier, sequence="run", stages=1, neighbors=neighbors, folds=3)


def coded(codes, length=100):
    runs = np.arange(len(codes)) // length
    return pd.DataFrame({"run": runs, "code": [f"c{code}" for code in codes]}, dtype=object)


@pytest.mark.parametrize("classifier", [None, RandomForestClassifier(9)])
@pytest.mark.parametrize(("levels", "n_classes"), [(5, 2), (45, 7), (2500, 3)])
def test_any_function_of_a_category_is_learned(classifier, levels, n_classes):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.arange(max(3 * levels, 1500)) % levels)
    table, labels = coded(codes, 500), rng.permutation(np.arange(levels) % n_classes)[codes]
    assert labeler(classifier).fit(table, labels).score(table, labels) == 1


@pytest.mark.parametrize("length", [100, 1500])
def test_the_folds_meet_unseen_values_as_new_data_will(length):
    rng = np.random.default_rng(0)
    meaning = rng.integers(2, size=2000)
    old, new = rng.integers(2000, size=(2, 1500))
    model = labeler().fit(coded(old, length), meaning[old])
    # A fold sees two thirds of the rows, or fewer with its buffer: 39 % of the codes, against 53 %.
    assert 0.6 < model.stage_scores_[0] < model.score(coded(new), meaning[new]) < 0.8


def test_unseen_missing_and_past_the_edge_are_three_things():
    def sentences(seed):
        rng = np.random.default_rng(seed)
        word = rng.choice(["the", "cat", "sat", "rare", "gap"], 2000)
        table = pd.DataFrame({"run": np.arange(2000) // 10, "word": word}, dtype=object)
        following = table.groupby("run").word.shift(-1, fill_value="end")
        table.loc[word == "rare", "word"] = [f"{seed}-{i}" for i in range((word == "rare").sum())]
        table.loc[word == "gap", "word"] = None
        return table, following.where(following.isin(["rare", "gap", "end"]), "known")

    assert labeler(neighbors=1).fit(*sentences(0)).score(*sentences(1)) == 1


def test_an_unseen_value_leaves_the_decision_to_the_other_columns():
    rng = np.random.default_rng(0)
    codes = rng.integers(12, size=2000)
    table = coded(codes).assign(reading=codes % 2 + rng.normal(0, 0.3, 2000))
    model = labeler().fit(table, codes % 2)
    assert model.score(table, codes % 2) == 1
    assert model.score(table.assign(code="new"), codes % 2) > 0.9  # the reading allows 0.95


@pytest.mark.parametrize("levels", [4, 12])
def test_how_often_a_value_occurs_means_the_same_in_the_folds_as_later(levels):
    # A fold counts under 31 of the rarer values, and the model more.
    codes = np.tile(np.repeat(np.arange(levels), 1 + np.arange(levels) % 2), 36)
    assert labeler().fit(coded(codes, 6 * levels), codes % 2).score(coded(codes), codes % 2) == 1


@pytest.mark.filterwarnings("ignore:.*chance")
@pytest.mark.parametrize("length", [20, 800])
def test_a_value_that_only_one_fold_has_is_learned_but_scored_as_unseen(length):
    codes = np.arange(800) // 20
    table, labels = coded(codes, length), np.random.default_rng(0).integers(3, size=40)[codes]
    model = labeler().fit(table, labels)
    assert model.score(table, labels) == 1
    assert model.stage_scores_[0] < 0.6
