import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from skimage.measure import label

from vicinal.metrics import ObjectScores


def naive_outcomes(truth, predicted, threshold):
    true, found = ([each == n for n in np.unique(each) if n] for each in (truth, predicted))
    hits = sum((a & b).sum() / (a | b).sum() > threshold for a in true for b in found)
    return hits, len(found) - hits, len(true) - hits


@pytest.mark.parametrize("threshold", [0.5, 0.7])
def test_outcomes_are_those_of_comparing_every_pair(threshold):
    rng, scores, expected = np.random.default_rng(0), ObjectScores(), []
    for _ in range(3):
        noise = rng.normal(size=(2, 50, 50))
        truth, predicted = (
            label(gaussian_filter(noise[0] + k * noise[1], 2) > 0.1) for k in (0, 0.4)
        )
        scores.add(truth * 1000, predicted)
        expected.append(naive_outcomes(truth, predicted, threshold))
    assert scores.outcomes(threshold) == tuple(np.sum(expected, axis=0))
    assert all(scores.outcomes(threshold))


def test_empty_images_unscored_regions_and_counts():
    assert ObjectScores().add([0, 0], [0, 0]).score() == 1
    assert ObjectScores().add([0, 0], [0, 1]).score() == 0
    scored = [True, True, True, False, False, False]
    assert ObjectScores().add([1, 1, 0, 0, 0, 0], [4, 4, 5, 5, 5, 6], scored).outcomes() == (
        1,
        0,
        0,
    )
    assert ObjectScores().add([1, 2, 3], [1, 1, 1]).add([1], [0]).count_error() == 3 / 4
