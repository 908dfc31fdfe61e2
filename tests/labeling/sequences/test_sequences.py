import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from vicinal import SequenceLabeler
from vicinal.evaluation import SequenceKFold

EXCEPTIONS = {
    "check_methods_sample_order_invariance": "A row's neighbors are its context.",
    "check_methods_subset_invariance": "A row alone has lost its context.",
    "check_sample_weight_equivalence_on_dense_data": "Repeating a row changes the context.",
}


@pytest.mark.slow
@parametrize_with_checks(
    [SequenceLabeler(stages=2, folds=2)], expected_failed_checks=lambda _: EXCEPTIONS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def trips(*args, **settings):
    return SequenceLabeler(*args, **{"sequence": "trip", "stages": 2, "neighbors": 0, **settings})


class SignOfMean(ClassifierMixin, BaseEstimator):
    """Has neither probabilities nor margins."""

    def fit(self, X, y):
        self.inner_ = RidgeClassifier().fit(X, y)
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, X):
        return self.inner_.predict(X)


@pytest.mark.slow
@pytest.mark.parametrize("names", [("rest", "walk"), ("rest", "run", "walk")])
@pytest.mark.parametrize(
    "classifier",
    [
        None,
        LGBMClassifier(n_estimators=20),
        RandomForestClassifier(20),
        make_pipeline(StandardScaler(), LogisticRegression()),
        [RidgeClassifier(), None],
        [SignOfMean(), KNeighborsClassifier()],
    ],
    ids=["default", "LightGBM", "forest", "pipeline", "margins", "labels only"],
)
def test_context_helps_any_classifier(runs, classifier, names):
    model = trips(classifier).fit(*runs(40, names=names))
    table, labels = runs(20, seed=1, names=names)
    first, last = ((each == labels).mean() for each in model.staged_predict(table))
    assert last > first + 0.08
    assert model.stage_scores_ == pytest.approx([first, last], abs=0.07)


def test_rows_may_be_shuffled_and_columns_moved(runs):
    table, labels = runs()
    table["time"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(table)), "s")
    expected = trips(order="time").fit(table, labels).predict_proba(table)
    shuffled = table.sample(frac=1, random_state=0)
    model = trips(order="time").fit(shuffled, labels[shuffled.index])
    moved = shuffled.iloc[:, ::-1].assign(note="unused")
    np.testing.assert_array_equal(model.predict_proba(moved), expected[shuffled.index])


def test_a_list_equals_a_table(runs):
    table, labels = runs()
    cuts = [1, 2, 200, 700]
    table["trip"] = np.searchsorted(cuts, table.index, side="right")
    arrays = np.split(table[["a", "b"]].to_numpy(), cuts)
    model = SequenceLabeler(stages=2, neighbors=0).fit(arrays, np.split(labels, cuts))
    predicted = model.predict(arrays)
    assert [len(each) for each in predicted] == [1, 1, 198, 500, 500]
    np.testing.assert_array_equal(
        np.concatenate(predicted), trips().fit(table, labels).predict(table)
    )


def test_sequences_of_one_row(runs):
    table, labels = runs(200, 1, signal=8, run=1)
    assert trips().fit(table, labels).score(table, labels) == 1


def test_unlabeled_rows_are_no_class(runs):
    table, labels = runs()
    hidden = np.arange(len(labels)) % 3 == 0
    models = [
        trips().fit(table, [blank if h else y for y, h in zip(labels, hidden, strict=True)])
        for blank in (None, np.nan, "")
    ]
    for model in models:
        assert model.classes_.tolist() == ["rest", "walk"]
        assert model.class_counts_.sum() == 800
        np.testing.assert_array_equal(model.predict(table), models[0].predict(table))


def test_being_missing_can_be_the_signal(runs):
    table, labels = runs(signal=0)
    table.loc[labels == "walk", "b"] = np.nan
    assert trips().fit(table, labels).stage_scores_[0] > 0.995


@pytest.mark.parametrize(
    "classifier",
    [
        HistGradientBoostingClassifier(max_iter=10),
        make_pipeline(make_column_transformer((OneHotEncoder(), ["mood"])), LogisticRegression()),
    ],
)
def test_other_classifiers_get_the_tables_own_columns(runs, classifier):
    table, labels = runs(signal=0)
    table["mood"] = np.where(labels == "walk", "brisk", "calm")
    table.loc[::5, "a"] = np.nan
    assert trips(classifier).fit(table, labels).score(table, labels) == 1


def test_weights_reach_a_pipeline_and_go_by_label(runs):
    table, labels = runs()
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    weights = {"rest": 1, "walk": 9}
    models = [
        trips(pipeline, class_weight=weights).fit(table, labels),
        trips(pipeline).fit(table, labels, sample_weight=np.where(labels == "walk", 9, 1)),
        trips(clone(pipeline).set_params(logisticregression__class_weight=weights)).fit(
            table, labels
        ),
    ]
    for model in models:
        assert (next(model.staged_predict(table)) == "walk").mean() > 0.85
        np.testing.assert_allclose(
            model.predict_proba(table), models[0].predict_proba(table), atol=0.02
        )
    with pytest.raises(ValueError, match="KNeighborsClassifier takes no sample weights"):
        trips(KNeighborsClassifier(), class_weight="balanced").fit(table, labels)


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_folds_that_lack_a_class(runs, classifier):
    table, _ = runs(3, signal=0)
    labels = np.array(["x", "y", "x"])[table.trip]
    table["a"] += 10 * (labels == "y")
    model = trips(classifier, stages="auto").fit(table, labels)
    assert model.stage_scores_[0] == pytest.approx(2 / 3, abs=0.01)
    assert model.score(table, labels) > 0.99


def test_clone_pickle_and_grid_search(runs):
    table, labels = runs()
    search = GridSearchCV(trips(), {"stages": [1, 2]}, cv=SequenceKFold(2, sequence="trip"))
    best = search.fit(table, labels).best_estimator_
    assert best.n_stages_ == 2
    for copy in (pickle.loads(pickle.dumps(best)), clone(best).fit(table, labels)):
        np.testing.assert_array_equal(copy.predict_proba(table), best.predict_proba(table))


def test_bad_tables_are_explained(runs):
    table, labels = runs()
    model = trips(stages=1).fit(table, labels)
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(table.drop(columns="b"))
    with pytest.raises(ValueError, match=r"'a' was numeric.*'1,5'"):
        model.predict(table.assign(a="1,5"))
    with pytest.raises(ValueError, match="'trip' is empty in row 3"):
        model.predict(table.assign(trip=table.trip.where(table.index != 2)))
    with pytest.raises(ValueError, match="several groups"):
        trips().fit(table, labels, groups=table.index % 2)
    with pytest.raises(ValueError, match="mix text and numbers"):
        trips().fit(table, [1, *labels[1:]])
