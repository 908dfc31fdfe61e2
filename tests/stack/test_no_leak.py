"""With features of pure noise and labels in long runs, every score must stay at chance."""

import numpy as np
import pytest

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.stack import fit as fitting
from vicinal.stack.folds import Folds, Holdout, make_folds


def noise_scores(runs, n_sequences):
    length = 12_000 // n_sequences
    model = SequenceLabeler(sequence="trip", stages=3)
    model.fit(*runs(n_sequences, length, seed=1, signal=0, run=100))
    return model.stage_scores_, model.score(*runs(n_sequences, length, seed=2, signal=0, run=100))


@pytest.mark.slow
@pytest.mark.parametrize("n_sequences", [1, 20])
def test_sequences_stay_at_chance(runs, n_sequences):
    out_of_fold, held_out = noise_scores(runs, n_sequences)
    # 120 runs decide the score, so chance is 0.5 with a standard error of 0.045 at most.
    assert np.abs(out_of_fold - 0.5).max() < 0.1
    assert abs(held_out - 0.5) < 0.1


def test_folds_of_scattered_rows_would_leak(runs, monkeypatch):
    """Shows that the test above can fail."""

    def scattered(scenes, *_):
        owner = np.random.default_rng(0).integers(3, size=scenes[0].shape)
        trainable = np.stack([owner != fold for fold in range(3)])
        return Folds(3, "row", [Holdout(0, f, (1, 1, 1), owner == f, trainable) for f in range(3)])

    monkeypatch.setattr(fitting, "make_folds", scattered)
    assert noise_scores(runs, 1)[0].max() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("labels", ["one image", "strokes", "four images"])
def test_pixels_stay_at_chance(labels):
    rng = np.random.default_rng(0)
    side, count = (6, 4) if labels == "four images" else (12, 1)

    def make():
        masks = [
            np.kron(rng.integers(1, 3, (side, side)), np.ones((20, 20), int)) for _ in range(count)
        ]
        return [rng.normal(size=mask.shape) for mask in masks], masks

    images, masks = make()
    if labels == "strokes":
        y, x = np.indices(masks[0].shape) % 20
        masks = [masks[0] * ((y == 10) & (abs(x - 10) < 7))]
    model = PixelLabeler(stages=3, ignore_label=0, max_samples=10_000).fit(images, masks)
    # Guessing gives a mean IoU of 1/3 at most.
    assert model.stage_scores_.max() < 0.42
    assert model.score(*make()) < 0.42


@pytest.fixture
def folds_of(monkeypatch):
    def fit(model, *args, **kwargs):
        made = []
        monkeypatch.setattr(
            fitting, "make_folds", lambda *a: made.append(make_folds(*a)) or made[0]
        )
        model.set_params(stages=1, max_samples=500, folds=3).fit(*args, **kwargs)
        return made[0]

    return fit


def test_groups_stay_together(blobs, folds_of):
    images, masks = zip(*(blobs((20, 20), seed) for seed in range(8)), strict=True)
    folds = folds_of(PixelLabeler(), images, masks, groups=list("abcdabcd"))
    owners = [holdout.fold for holdout in folds.holdouts]
    assert (folds.by, owners[:4], set(owners)) == ("group", owners[4:], {0, 1, 2})


def test_blocks_leave_a_buffer(runs, folds_of):
    folds = folds_of(SequenceLabeler(sequence="trip"), *runs(1, 1800))
    for holdout in folds.holdouts:
        held, learned = (
            np.flatnonzero(holdout.held),
            np.flatnonzero(holdout.trainable[holdout.fold]),
        )
        assert len(held) == 600
        assert np.abs(held[:, None] - learned).min() > 50


def test_strokes_stay_whole_but_a_class_never_vanishes(blobs, folds_of):
    strokes = np.zeros((90, 90), np.uint8)
    strokes[5:60:10, 10:80], strokes[80, 10:80] = 1, 2
    folds = folds_of(PixelLabeler(ignore_label=0), blobs((90, 90))[0], strokes)
    assert folds.by == "stroke"
    for holdout in folds.holdouts:
        assert set(holdout.held[0, 5:60:10, 10:80].sum(axis=1)) == {0, 70}
        assert holdout.trainable[holdout.fold, 0, 80, 10:80].any()
