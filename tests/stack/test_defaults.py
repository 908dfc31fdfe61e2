"""What "auto" chooses, and that it does no harm."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter

from vicinal import PixelLabeler, SequenceLabeler, load
from vicinal.labeling import summarize
from vicinal.lattice import geometry, scales
from vicinal.metrics import mean_iou
from vicinal.stack.fit import is_worth_keeping


def chosen(model):
    return summarize(model)["chosen"]


def test_a_stage_is_kept_only_if_it_wins(runs):
    helped = SequenceLabeler(sequence="trip", neighbors=0).fit(*runs(16))
    assert helped.n_stages_ > 1
    assert (np.diff(helped.stage_scores_[: helped.n_stages_]) > 0).all()
    table, _ = runs(16)
    useless = SequenceLabeler(sequence="trip").fit(table, table.a.round() > 0)
    assert (useless.n_stages_, len(useless.stage_scores_)) == (1, 2)


def test_position_is_used_only_where_it_wins(blobs):
    images, masks = zip(*(blobs((60, 60), seed, noise=0.5) for seed in range(9)), strict=True)
    model = PixelLabeler(stages=1, max_samples=6000)
    assert "position" not in chosen(model.fit(images, masks))
    framed = [np.indices((60, 60))[0] // 20 % 2] * 9
    assert "position" in chosen(model.fit(images, framed))
    assert model.stage_scores_[0] > 0.9  # the image says nothing, and guessing gives 1/3


def hairlines(seed):
    rng = np.random.default_rng(seed)
    mask = (gaussian_filter(rng.normal(size=(120, 120)), 8) > 0).astype(np.uint8) + 1
    mask[rng.integers(120), :] = mask[:, rng.integers(120)] = 3
    return np.array([0, 0, 1, 2.5])[mask] + 0.4 * rng.normal(size=mask.shape), mask


def strokes_on_hairlines(mask):
    rows, columns = np.indices(mask.shape)
    return mask * ((rows % 20 == 5) | ((mask == 3) & (columns < 60)))


@pytest.mark.parametrize("are_strokes", [False, True])
def test_a_rare_class_one_pixel_wide_survives_learned_stages(are_strokes):
    images, masks = map(list, zip(*map(hairlines, range(5)), strict=True))
    model = PixelLabeler(ignore_label=0, max_samples=8000)
    if are_strokes:
        model.fit(images[1], strokes_on_hairlines(masks[1]))
    else:
        model.fit(images[1:], masks[1:])
    assert mean_iou(masks[0] == 3, model.predict(images[0]) == 3) > 0.85  # 0.49 without the lines


def test_smoothing_keeps_a_painted_line_one_pixel_wide():
    image, mask = hairlines(1)
    strokes = strokes_on_hairlines(mask)
    model = PixelLabeler(ignore_label=0).fit(image, strokes)
    assert chosen(model) == ["smoothing"]
    assert (model.predict(image)[strokes == 3] == 3).mean() >= 0.95


@pytest.fixture
def painted(blobs):
    image, mask = blobs((120, 130), n_classes=3, noise=0.8)
    rows, columns = np.indices(mask.shape)
    return image, mask + 1, (mask + 1) * ((rows % 16 == 3) & (columns % 40 < 30))


def test_smoothing_that_contradicts_the_strokes_is_dropped(painted):
    image, _, strokes = painted  # the strokes cross boundaries, which the noise hides
    assert chosen(PixelLabeler(ignore_label=0).fit(image, strokes)) == []


def test_smoothing_helps_scribbles_and_tiles_equal_whole(monkeypatch):
    rows, columns = np.indices((120, 130))
    truth = 1 + (np.hypot(rows - 60, columns - 60) < 40)
    rng = np.random.default_rng(0)
    image = rng.normal(size=truth.shape) * np.where(truth == 1, 1, 1.25) + 0.3 * truth
    strokes = truth * (rows % 40 == 0) * (np.abs(np.hypot(rows - 60, columns - 60) - 40) > 8)
    model = PixelLabeler(ignore_label=0).fit(image, strokes)
    unsmoothed = PixelLabeler(ignore_label=0, stages=1).fit(image, strokes)
    assert chosen(model) == ["smoothing"]
    assert model.score(image, truth) > unsmoothed.score(image, truth)
    holed = np.where(np.eye(*image.shape), np.nan, image)
    whole = model.predict_proba(holed)
    np.testing.assert_array_equal(np.isnan(whole[..., 0]), np.isnan(holed))
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 999)
    np.testing.assert_array_equal(model.predict_proba(holed), whole)


def test_a_refit_reuses_the_planes_and_equals_a_fresh_fit(painted, monkeypatch):
    image, _, strokes = painted
    fresh = PixelLabeler(ignore_label=0).fit(image, strokes).predict_proba(image)
    model = PixelLabeler(ignore_label=0).fit(image, strokes * (np.indices(image.shape)[0] < 70))
    monkeypatch.setattr(scales.filters, "hessian", None)  # any filtering would now fail
    np.testing.assert_array_equal(model.fit(image.copy(), strokes).predict_proba(image), fresh)


def test_a_refit_at_another_spacing_forgets_the_old_one(painted):
    image, _, strokes = painted
    model = PixelLabeler(ignore_label=0).fit(image, strokes, spacing=(1, 1))
    with warnings.catch_warnings(action="error"):
        model.fit(image, strokes, spacing=(5, 5)).predict(image)


@pytest.mark.slow
def test_a_preset_overrules_the_labeled_share(painted):
    image, mask, strokes = painted

    def first_classifier(labels, **settings):
        model = PixelLabeler(ignore_label=0, stages=1, **settings).fit(image, labels)
        return summarize(model)["classifiers"][0]

    assert first_classifier(strokes) == first_classifier(mask, preset="scribbles") == "extra trees"
    assert first_classifier(mask) == first_classifier(strokes, preset="masks") == "boosted trees"
    with pytest.raises(ValueError, match="preset must be one of 'default', 'paper',"):
        SequenceLabeler(preset="masks").fit(image, mask[:, 0])


def test_an_image_that_is_changed_in_place_is_not_mistaken(painted):
    image, _, strokes = painted
    model = PixelLabeler(ignore_label=0).fit(image, strokes)
    without_planes = pickle.loads(pickle.dumps(model))
    original = image.copy()
    image[:] = original[::-1]
    for each in (image, original):
        np.testing.assert_array_equal(model.predict_proba(each), without_planes.predict_proba(each))


def test_neighbors_inputs_reach_the_first_stage(runs):
    table, _ = runs(10, 300)
    labels = table.groupby("trip").b.shift(2, fill_value=0) > 0
    model = SequenceLabeler(sequence="trip", stages=1)
    assert model.fit(table, labels).stage_scores_[0] > 0.95
    assert model.set_params(neighbors=1).fit(table, labels).stage_scores_[0] < 0.6


@pytest.mark.parametrize(
    ("time", "reach"),
    [(np.arange(1200) * 0.25, 4), (pd.date_range("2020", periods=1200, freq="15s"), "4min")],
)
def test_reach_is_in_the_units_of_the_order(runs, time, reach):
    table, labels = runs()
    model = SequenceLabeler(sequence="trip", order="time", reach=reach, stages=1, neighbors=0)
    assert model.fit(table.assign(time=time), labels).context_[0].reach() == 16


def test_a_duration_needs_times_and_is_saved(runs, tmp_path):
    table, labels = runs()
    model = SequenceLabeler(sequence="trip", order="time", reach=pd.Timedelta("1min"), stages=1)
    with pytest.raises(ValueError, match="holds no times"):
        model.fit(table.assign(time=table.index), labels)
    model.fit(table.assign(time=pd.date_range("2020", periods=1200, freq="s")), labels)
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").reach == model.reach


def test_context_stops_at_gaps(runs):
    table, labels = runs()
    table["time"] = table.index + 500 * (table.index % 150 >= 60)
    before = table[:60]
    for max_gap, stops in [("auto", True), (400, True), (600, False), (None, False)]:
        model = SequenceLabeler(sequence="trip", order="time", max_gap=max_gap, stages=2)
        model.fit(table, labels)
        assert np.array_equal(model.predict_proba(table)[:60], model.predict_proba(before)) == stops
        assert summarize(model)["folds"] == "6 by sequence"


@pytest.mark.parametrize(
    ("scores", "corrects", "kept"),
    [
        ([0.5], False, True),
        ([0.5, 0.502], True, False),
        ([0.5, 0.6, 0.599], False, False),
        ([0.5, 0.6, 0.56], True, True),
        ([0.59, 0.6, 0.594], True, True),
        ([0.59, 0.6, 0.59], True, False),
        ([0.5, 0.6, 0.56, 0.59], True, False),
    ],
)
def test_only_a_correcting_third_stage_may_lose_out_of_fold(scores, corrects, kept):
    assert is_worth_keeping(scores, corrects) == kept
