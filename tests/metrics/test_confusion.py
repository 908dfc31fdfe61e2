import numpy as np
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix, jaccard_score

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
