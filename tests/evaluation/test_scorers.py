import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.features import FilterBank
from vicinal.labeling.pixels.scoring import PixelScorer, count_pixels
from vicinal.labeling.sequences.scoring import SequenceScorer, score_sequences
from vicinal.lattice import geometry
from vicinal.lattice.axes import Axes, as_raster

LIGHT = {"classifier": DecisionTreeClassifier(max_depth=4), "stages": 2, "folds": 2}


def test_pixels_score_as_the_model_does(blobs):
    images, masks = zip(*(blobs(seed=seed, channels=2) for seed in range(4)), strict=True)
    images = [np.moveaxis(image, -1, 0) for image in images]
    masks = [mask.astype(float) for mask in masks]
    model = PixelLabeler(features=FilterBank((1,)), ignore_label=9, **LIGHT)
    model.fit(images[:2], masks[:2])
    images[0][:, :5] = np.nan
    masks[1][:4], masks[2][:3], masks[3][:] = 9, np.nan, 9
    result, _ = PixelScorer.evaluate(model, images, masks, list("abcd"), explain=True)
    assert result.stage_scores[-1] == result.scores["IoU"] == model.score(images, masks)
    assert result.by_class["samples"].sum() == (3 * 48 - 5 - 4 - 3) * 56
    assert result.case_scores.to_dict() == {
        name: model.score(images[i], masks[i]) for i, name in enumerate("abc")
    }
    assert len(result.stages) == len(result.influences) == 2
    assert result.worst[0].picture.shape == (48, 56)


def test_sequences_are_put_in_order_and_score_as_the_model_does(runs):
    table, labels = runs(n_sequences=4)
    table["time"], labels = np.arange(len(table)), labels.astype(object)
    labels[::7] = None
    model = SequenceLabeler(sequence="trip", order="time", **LIGHT).fit(table, labels)
    shuffled = np.random.default_rng(0).permutation(len(table))
    result, _ = SequenceScorer.evaluate(model, table.iloc[shuffled], labels[shuffled])
    assert result.scores["accuracy"] == model.score(table, labels)
    assert result.scores == SequenceScorer.evaluate(model, table, labels)[0].scores
    assert result.case_scores["2"] == model.score(table[300:450], labels[300:450])
    two, _ = SequenceScorer.evaluate(
        model, [table[:150], table[:300]], [labels[:150], labels[:300]], ["x", "y"]
    )
    assert two.case_scores.index.tolist() == ["x: 0", "y: 0", "y: 1"]


@pytest.mark.parametrize(
    "errors, worst, best",
    [([3, 9, 0, 5, 1, 8, 4, 7], "987", "013"), ([2, 1, 4], "42", "1"), ([1], "1", "")],
)
def test_the_extreme_cases_are_kept(errors, worst, best):
    truth, scored = np.zeros(10, bool), np.ones(10, bool)
    result, _ = score_sequences((str(n), truth, [np.arange(10) < n], scored) for n in errors)
    assert [case.name for case in result.worst] == list(worst)
    assert [case.name for case in result.best] == list(best)


def test_a_model_with_fewer_stages_stays_with_its_last_answer():
    right, wrong = np.ones(4, bool), np.zeros(4, bool)
    models = [right], [wrong, wrong, right], [wrong, right], [wrong]
    result, _ = score_sequences(("", right, stages, right) for stages in models)
    assert result.stage_scores == [0.25, 0.5, 0.75]


def test_a_volume_is_shown_by_its_worst_slice_made_small(monkeypatch):
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 1000)
    truth = np.zeros((3, 1100, 10), np.uint8)
    predicted = truth.copy()
    predicted[1, :550] = 1
    image, mask = as_raster(predicted * 1e4 - 3, "image"), as_raster(truth, "mask")
    axes = Axes("ZYX", truth.shape)
    _, (shown, _, _, picture) = count_pixels(image, mask, axes, [predicted], [0, 1], None)
    assert shown.shape == (367, 4)
    np.testing.assert_array_equal(picture, 255 * predicted[1, ::3, ::3])


def test_nothing_labeled():
    with pytest.raises(ValueError, match="no labeled samples"):
        score_sequences([("", np.zeros(4), [np.zeros(4)], np.zeros(4, bool))])
