import numpy as np
import pytest
from sklearn.metrics import (
    accuracy_score,
    cohen_kappa_score,
    confusion_matrix,
    jaccard_score,
    precision_recall_fscore_support,
)

from vicinal.metrics import Confusion, mean_iou


@pytest.mark.parametrize("names", [np.array([9, -1, 300, 4]), np.array(list("dacb"))])
def test_pieces_add_up_to_scikit_learns_scores(names):
    rng = np.random.default_rng(0)
    truth, predicted = names[np.sort(rng.integers(3, size=90))], names[rng.integers(4, size=90)]
    confusion = Confusion()
    for piece in np.array_split(np.arange(90), 30):
        confusion.add(truth[piece], predicted[piece])
    np.testing.assert_array_equal(confusion.counts, confusion_matrix(truth, predicted))
    assert confusion.accuracy() == accuracy_score(truth, predicted)
    assert mean_iou(truth, predicted) == pytest.approx(
        jaccard_score(truth, predicted, average="macro")
    )


def test_nothing_to_score():
    with pytest.raises(ValueError, match="no labeled samples"):
        Confusion().add([], []).mean_iou()


@pytest.mark.parametrize("weighted", [False, True])
def test_precision_recall_f1_and_kappa_equal_scikit_learns(weighted):
    rng = np.random.default_rng(1)
    # Class 0 is never predicted, and class 3 is never true.
    truth, predicted = rng.integers(0, 3, 200), rng.integers(1, 4, 200)
    weights = rng.random(200) if weighted else None
    confusion = Confusion().add(truth, predicted, weights)
    expected = precision_recall_fscore_support(
        truth, predicted, sample_weight=weights, zero_division=0
    )[:3]
    by_class = confusion.precision(), confusion.recall(), confusion.f1()
    np.testing.assert_allclose([[each[c] for c in range(4)] for each in by_class], expected)
    means = confusion.mean_precision(), confusion.mean_recall(), confusion.mean_f1()
    np.testing.assert_allclose(means, np.mean(expected, axis=1))
    assert confusion.kappa() == pytest.approx(
        cohen_kappa_score(truth, predicted, sample_weight=weights)
    )


def test_kappa_of_one_class_is_undefined():
    assert np.isnan(Confusion().add([1, 1], [1, 1]).kappa())
