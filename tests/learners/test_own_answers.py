"""However a classifier is run, a stage gives that classifier's own answers."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

from vicinal import SequenceLabeler, load
from vicinal.errors import InputError
from vicinal.lattice.workspace import workspace
from vicinal.learners import classifiers
from vicinal.learners.classifiers import ClassifierLearner
from vicinal.learners.forest import Forest
from vicinal.learners.learner import Examples

X = np.random.default_rng(0).integers(0, 9, (300, 3), np.uint8)
BAGGING = {"subsample": 0.7, "subsample_freq": 1}
EARLY = {"pred_early_stop": True, "pred_early_stop_freq": 1, "pred_early_stop_margin": 0.1}


class Reversed(RandomForestClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


def boosted(**settings):
    return LGBMClassifier(n_estimators=8, verbosity=-1, n_jobs=1, random_state=0, **settings)


def labels(n_classes):
    return (3 * X[:, 0].astype(int) + X[:, 1]) // 4 % n_classes


def staged(classifier, y):
    learner, rows = ClassifierLearner(classifier, 0), np.arange(len(X))
    columns = np.ascontiguousarray(X.T, np.uint8 if learner.quantized else np.float32)
    with workspace(1) as work:
        (fitted,) = learner.fit(Examples(columns, y, None, np.unique(y), None), [rows], work, "")
    return fitted.model, fitted.probabilities_of(columns, rows).T


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("classifier", "is_converted"),
    [
        (boosted(), True),
        (boosted(boosting_type="dart"), True),
        (RandomForestClassifier(3, random_state=0), True),
        (boosted(boost="rf", **BAGGING), False),
        (boosted(boosting_type="RF", **BAGGING), False),
        (boosted(linear_tree=True), False),
        (boosted(sigmoid=2.0), False),
        (boosted(zero_as_missing=True), False),
        (boosted(**EARLY), False),
        (Reversed(3, random_state=0), False),
    ],
)
def test_a_stage_answers_as_its_classifier(classifier, is_converted, n_classes):
    model, ours = staged(classifier, labels(n_classes))
    rows = X.astype(np.float32)
    own = clone(classifier).fit(rows, labels(n_classes)).predict_proba(rows)
    np.testing.assert_allclose(ours, own, atol=1e-5)
    assert isinstance(model, Forest) == is_converted


def test_a_wrong_conversion_is_not_used(monkeypatch):
    forest = RandomForestClassifier(3, random_state=0)
    expected = staged(forest, labels(2))[1]
    convert = classifiers.forest_from_sklearn
    monkeypatch.setattr(classifiers, "forest_from_sklearn", lambda f: convert(f.estimators_[0]))
    np.testing.assert_allclose(staged(forest, labels(2))[1], expected, atol=1e-6)


def test_margins_of_an_own_objective_become_probabilities():
    def logistic(truth, margins):
        p = 1 / (1 + np.exp(-margins))
        return p - truth, p * (1 - p)

    expected = staged(boosted(boost_from_average=False), labels(2))[1]
    np.testing.assert_allclose(
        staged(boosted(objective=logistic), labels(2))[1], expected, atol=1e-4
    )


def test_probabilities_of_the_wrong_shape_are_refused():
    with pytest.raises(InputError, match="a column a class"):
        staged(boosted(objective="multiclassova", num_class=3), labels(2))


def test_an_unconverted_classifier_is_saved(runs, tmp_path):
    pytest.importorskip("skops")
    table, y = runs(2, 100, signal=3)
    model = SequenceLabeler(boosted(learning_rate=1, **EARLY), stages=1, folds=2)
    model.fit(table[["a"]], y)
    assert not isinstance(model._stack.stages[0].model.classifier.model, Forest)
    model.save(tmp_path / "m")
    again = load(tmp_path / "m", trust=True).predict_proba(table[["a"]])
    np.testing.assert_array_equal(again, model.predict_proba(table[["a"]]))
    assert model.score(table[["a"]], y) > 0.85
