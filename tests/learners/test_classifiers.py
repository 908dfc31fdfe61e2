import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_blobs
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from vicinal.lattice.workspace import workspace
from vicinal.learners import AdaBoost, OutputCodes
from vicinal.learners.learner import Examples

TIES = {"check_sample_weight_equivalence_on_dense_data": "rounding picks among equal stumps"}


@parametrize_with_checks(
    [AdaBoost(10), OutputCodes(AdaBoost(10), code="tree")], expected_failed_checks=lambda _: TIES
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weighted", [False, True])
def test_adaboost_has_the_margins_of_scikit_learns(weighted):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 200, (600, 6)).astype(float)
    y = (X[:, 0] - 100) ** 2 / 50 + X[:, 1] + rng.normal(0, 40, 600) > 170
    weights = rng.random(600) + 0.1 if weighted else None
    peer = AdaBoostClassifier(n_estimators=30).fit(X, y, weights)
    # scikit-learn's votes are twice the usual ones.
    margins = sum(
        vote / 2 * (2 * stump.predict(X) - 1)
        for vote, stump in zip(peer.estimator_weights_, peer.estimators_, strict=True)
    )
    ours = AdaBoost(30, beta=0.7).fit(X, y, weights).predict_proba(X)[:, 1]
    np.testing.assert_allclose(ours, (1 + np.tanh(0.7 * margins / 2)) / 2, atol=1e-5)


def test_adaboost_on_constant_columns_gives_the_classes_shares():
    model = AdaBoost().fit(np.ones((8, 2)), [0, 0, 1, 1, 1, 1, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[1, 1]]), [[0.25, 0.75]], atol=1e-6)


CODE = np.array([[1, 1, 0, 1], [-1, 0, 1, 1], [0, -1, -1, 1], [-1, -1, 1, -1]])


@pytest.mark.parametrize("decoding", ["euclidean", "hamming", "loss-weighted"])
def test_decodings_follow_their_formulas(decoding):
    X, y = make_blobs(300, centers=4, cluster_std=3, random_state=0)
    X = X.astype(np.float32)
    outputs, accuracies = [], []
    for side in CODE.T:
        used = side[y] != 0
        member = LogisticRegression().fit(X[used], side[y][used])
        outputs.append(2 * expit(member.decision_function(X)) - 1)
        accuracies.append([np.mean(member.predict(X[y == c]) == side[c]) for c in range(4)])
    outputs, accuracies = np.transpose(outputs)[:, None], np.transpose(accuracies)
    distance = {
        "euclidean": np.sqrt((abs(CODE) * (CODE - outputs) ** 2).sum(axis=2)) / 4,
        "hamming": (CODE * outputs < 0).sum(axis=2) / 4,
        "loss-weighted": (accuracies * (1 - CODE * outputs) / 2).sum(axis=2) / accuracies.sum(1),
    }[decoding]
    expected = 0.01**distance
    model = OutputCodes(LogisticRegression(), code=CODE, decoding=decoding, epsilon=0.01)
    np.testing.assert_allclose(
        model.fit(X, y).predict_proba(X), expected / expected.sum(1, keepdims=True), atol=1e-3
    )


def test_loss_weighted_decoding_by_hand():
    """One classifier tells a from b and c, and another tells b from c.

    At x = 0 lie 3 of a and 1 of b, at 1 lie 3 of b and 1 of c, and at 2 lie 3 of c. So the first
    is right on 3/3, 3/4 and 4/4 of the classes, and the second on 4/4 of b and 3/4 of c.
    """
    X, y = np.repeat([[0], [1], [2]], [4, 4, 3], axis=0), list("aaabbbbcccc")
    code = [[1, 0], [-1, 1], [-1, -1]]
    model = OutputCodes(DecisionTreeClassifier(), code=code, decoding="loss-weighted").fit(X, y)
    # At x = 0 they say 1/2 and 1. The rows of weights are (1, 0), (3/7, 4/7) and (4/7, 3/7).
    distances = np.array([1 / 4, 3 / 7 * 3 / 4, 4 / 7 * 3 / 4 + 3 / 7])
    expected = 0.001**distances
    np.testing.assert_allclose(model.predict_proba([[0]])[0], expected / expected.sum(), atol=1e-4)


@pytest.mark.parametrize("classifier", [None, LinearSVC(), RandomForestClassifier(15)])
@pytest.mark.parametrize(("code", "members"), [("one-vs-one", 10), ("one-vs-all", 5), ("tree", 4)])
def test_each_code_separates_separate_classes(classifier, code, members):
    X, y = make_blobs(300, centers=10 * np.eye(5), random_state=0)
    model = OutputCodes(classifier, code=code).fit(X[:200], y[:200])
    assert model._fitted.model.matrix.shape == (5, members)
    assert model.score(X[200:], y[200:]) > 0.95


def test_the_tree_first_splits_the_classes_that_differ_most():
    X, y = make_blobs(200, centers=[[0], [100], [5], [105]], random_state=0)
    root = OutputCodes(code="tree").fit(X, y)._fitted.model.matrix[:, 0]
    assert (root * root[0]).tolist() == [1, -1, 1, -1]


def test_folds_share_one_tree_even_if_their_own_rows_would_give_another():
    # The middle class lies near the last one in the first half, and near the first in the second.
    places, codes = np.uint8([0, 90, 100, 0, 30, 100]).repeat(10), np.tile([0, 1, 2], 2).repeat(10)
    examples = Examples(places[None], codes, None, np.arange(3), None)
    subsets = [np.arange(60), np.arange(30), np.arange(30, 60)]
    with workspace(1) as work:
        fitted = OutputCodes(AdaBoost(3), code="tree")._learner(0).fit(examples, subsets, work, "")
    for each in fitted:
        assert (each.model.matrix * each.model.matrix[1]).tolist() == [[-1, 0], [1, 1], [1, -1]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"code": "random"}, "code must be one of"),
        ({"code": [[1, 2], [0, 1]]}, "matrix of -1, 0 and 1"),
        ({"code": [[1], [-1]]}, "2 rows, but there are 3 classes"),
        ({"code": [[1], [-1], [-1]]}, "rows 1 and 2 apart"),
        ({"code": [[1, 1], [-1, 1], [0, 1]]}, "Each column"),
        ({"decoding": "nearest"}, "decoding must be"),
    ],
)
def test_bad_codes_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        OutputCodes(**settings).fit(np.arange(6)[:, None], [0, 0, 1, 1, 2, 2])
