import warnings
from itertools import product

import numpy as np
import pytest

from vicinal import PixelLabeler, SequenceLabeler, Tagger
from vicinal.features import Channels
from vicinal.metrics.confusion import AT_CHANCE, chance_mean_iou, chance_micro_f1, mean_iou_of


@pytest.mark.parametrize("counts", [(1, 1, 1), (90, 9, 1), (5, 3, 2)])
def test_no_blind_guess_beats_chance_in_mean_iou(counts):
    guesses = [(a, b, 40 - a - b) for a, b in product(range(41), repeat=2) if a + b <= 40]
    best = max(mean_iou_of(np.outer(counts, guess)) for guess in guesses)
    assert best - 1e-9 <= chance_mean_iou(np.array(counts)) < best + 0.002


def test_no_fixed_set_of_tags_beats_chance_in_micro_f1():
    truth = np.random.default_rng(0).random((50, 4)) < [0.1, 0.9, 0.2, 0.5]
    guesses = np.array(list(product([False, True], repeat=4)))
    best = max(2 * (truth & each).sum() / (truth.sum() + 50 * each.sum()) for each in guesses)
    assert chance_micro_f1(truth.sum(axis=0), 50) == pytest.approx(best)


@pytest.mark.parametrize("kind", ["pixels", "sequences", "tags"])
@pytest.mark.parametrize("belong", [True, False])
def test_fit_warns_of_labels_that_belong_to_other_data(kind, belong):
    rng = np.random.default_rng(0)
    own, other = (rng.random((2, 1600)) < 0.15).astype(np.uint8)  # blind guesses score high
    X, y = own[:, None] + 0.2 * rng.normal(size=(1600, 1)), own if belong else other
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        if kind == "pixels":
            model = PixelLabeler(features=Channels(), stages=1, folds=2)
            model.fit(X.reshape(40, 40), y.reshape(40, 40))
        elif kind == "sequences":
            SequenceLabeler(stages=1, folds=2).fit(X, y)
        else:
            Tagger().fit(X[:100], np.array(["a/b", "a/c"])[y[:100]])
    assert sum(AT_CHANCE in str(each.message) for each in said) == (not belong)
