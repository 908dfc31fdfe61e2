from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from vicinal import PixelLabeler, SequenceLabeler, load
from vicinal.context import MultiScale
from vicinal.features import Channels, FilterBank
from vicinal.labeling import influences, summarize
from vicinal.lattice import geometry
from vicinal.lattice.fields import ArrayField
from vicinal.learners import AdaBoost, OutputCodes
from vicinal.metrics import mean_iou
from vicinal.stack.stage import compressed


def reloaded(model, folder, trust=False):
    model.save(folder / "model.vicinal")
    return load(folder / "model.vicinal", trust=trust)


def several(make, seeds, **settings):
    return map(list, zip(*(make(seed=seed, **settings) for seed in seeds), strict=True))


def test_the_preset_is_the_published_method(runs):
    table, labels = runs()
    preset = SequenceLabeler(preset="paper", sequence="trip").fit(table, labels)
    spelled = SequenceLabeler(
        AdaBoost(100), sequence="trip", context=MultiScale(blur=1, exact=True), stages=2, folds=5
    )
    np.testing.assert_array_equal(
        preset.predict_proba(table), spelled.fit(table, labels).predict_proba(table)
    )
    assert preset.stage_scores_[1] > preset.stage_scores_[0] + 0.1
    assert all(len(stage.model.classifier.model.starts) == 101 for stage in preset._stack.stages)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"compression": "binary", "graph_cut": 0.1},
        {"compression": "ternary", "shifts": [-1, 0, 1]},
        {"classifier": OutputCodes(AdaBoost(20), code="tree", decoding="loss-weighted")},
        {"classifier": OutputCodes(LogisticRegression(), code="one-vs-all")},
    ],
)
def test_many_classes_gain_from_context_and_survive_tiles_and_files(
    blobs, settings, tmp_path, monkeypatch
):
    settings = {"classifier": AdaBoost(20), "features": Channels(), "folds": 2, **settings}
    model = PixelLabeler(preset="paper", max_samples=3000, **settings)
    model.fit(*several(blobs, range(3), shape=(120, 120), n_classes=4, noise=0.8))
    image, mask = blobs((120, 120), seed=9, n_classes=4, noise=0.8)
    first, last = (np.mean(each == mask) for each in model.staged_predict(image))
    assert last > first + 0.1
    probabilities, labels = model.predict_proba(image), model.predict(image)
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, atol=1e-5)
    foreign = "LogisticRegression" in repr(model)
    model = reloaded(model, tmp_path, trust=foreign)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 4000)
    np.testing.assert_allclose(model.predict_proba(image), probabilities, atol=1e-6 * foreign)
    np.testing.assert_array_equal(model.predict(image), labels)


def test_compression_gives_a_map_per_bit():
    likelihoods = np.array([0.05, 0.1, 0.15, 0.2, 0.3], np.float32)
    maps = ArrayField(likelihoods.reshape(5, 1, 1, 1))
    box = geometry.whole((1, 1, 1))
    np.testing.assert_allclose(compressed(maps, "binary").read(box).ravel(), [0.3, 0.35, 0.3], 1e-6)
    ternary = 2 * compressed(maps, "ternary").read(box).ravel() - 1
    np.testing.assert_allclose(ternary, [-0.2, -0.1, -0.2], 1e-5)


def stripes(width, seed):
    """Bright bars, of which only those that are `width` wide count; the others are thrice that."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(2, size=60)
    lengths = np.column_stack([np.full(60, 4 * width), width * (3 - 2 * kinds)]).ravel()
    bright = np.repeat(np.tile([0, 1], 60), lengths)
    labels = np.repeat(np.column_stack([0 * kinds, 2 - kinds]).ravel(), lengths)
    return bright[:, None] + rng.normal(0, 0.1, (len(bright), 1)), labels


def test_the_right_shift_recognizes_things_of_another_size():
    model = SequenceLabeler(neighbors=0, stages=2, context=MultiScale(scales=5, first_scale=2))
    training = tuple(several(stripes, range(3), width=8))
    models = [clone(model).set_params(random_state=seed).fit(*training) for seed in range(3)]
    for width, shift in [(16, 1), (4, -1)]:
        test = stripes(width, 9)
        lost = np.mean([each.set_params(shifts=None).score(*test) for each in models])
        assert lost < 0.95 < min(each.set_params(shifts=[shift]).score(*test) for each in models)


def test_a_shift_fills_each_scale_from_the_next(blobs, monkeypatch):
    model = PixelLabeler(context=MultiScale(3, 2), stages=2, features=FilterBank((1, 2)))
    model.set_params(max_samples=1000).fit(*blobs())
    image = blobs(seed=1)[0]
    contexts_only = model.set_params(shifts=[1], shift_features=False).predict_proba(image)
    everything = model.set_params(shift_features=True).predict_proba(image)
    planes_of = MultiScale._planes

    def from_the_next(context, *given):
        coarser = planes_of(clone(context).set_params(first_scale=2), *given)
        pairs = zip(planes_of(context, *given), coarser, strict=True)
        return [replace(planes, name=own.name) for own, planes in pairs]

    monkeypatch.setattr(MultiScale, "_planes", from_the_next)
    model.set_params(shifts=None)
    np.testing.assert_allclose(model.predict_proba(image), contexts_only, atol=1e-6)
    assert np.abs(everything - contexts_only).mean() > 0.005


@pytest.mark.parametrize("n_classes", [2, 3])
def test_shifts_are_pooled_by_maximum_or_mean(blobs, n_classes):
    model = PixelLabeler(stages=2, features=Channels(), max_samples=1000)
    image = blobs(seed=1, n_classes=n_classes)[0]
    image[:3] = np.nan
    model.fit(*blobs(n_classes=n_classes))
    each = np.stack([model.set_params(shifts=[k]).predict_proba(image) for k in (0, 1)])
    largest, rarest = each.max(axis=0), model.class_counts_.argmin()
    pooled = model.set_params(shifts=[0, 1]).predict_proba(image)
    if n_classes == 2:
        np.testing.assert_array_equal(pooled[..., rarest], largest[..., rarest])
    else:
        np.testing.assert_allclose(pooled, largest / largest.sum(-1, keepdims=True), atol=1e-6)
    np.testing.assert_allclose(pooled[3:].sum(axis=-1), 1, atol=1e-6)
    mean = model.set_params(shift_pooling="mean").predict_proba(image)
    np.testing.assert_allclose(mean, each.mean(axis=0), atol=1e-6)
    assert (model.set_params(shifts=[1]).predict(image)[:3] == model.nodata_label_).all()


def figures(seed):
    """A dark and a bright part make the object, so no threshold finds it as a whole."""
    rng = np.random.default_rng(seed)
    parts = np.argmax([gaussian_filter(rng.normal(size=(48, 48)), 5) for _ in range(3)], axis=0)
    image = np.array([0, -1, 1])[parts] + rng.normal(0, 0.6, parts.shape)
    return image, (parts > 0) * 7, parts


@pytest.mark.parametrize("classifier", [None, LogisticRegression()])
def test_parts_are_learned_first_and_the_whole_later(classifier, tmp_path):
    images, masks, parts = several(figures, range(5))
    images[1][:2] = np.nan
    model = PixelLabeler(classifier, features=Channels(), context=MultiScale(), max_samples=3000)
    model.set_params(stages=2).fit(images[1:], masks[1:], parts=parts[1:])
    assert (model.classes_.tolist(), summarize(model)["parts"]) == ([0, 7], [0, 1, 2])
    first, last = (mean_iou(masks[0], each) for each in model.staged_predict(images[0]))
    thresholds = (7 * (sign * images[0] > at) for sign in (-1, 1) for at in np.arange(-3, 3, 0.1))
    assert max(mean_iou(masks[0], each) for each in thresholds) < first < 0.75 < last
    np.testing.assert_array_equal(
        reloaded(model, tmp_path, trust=bool(classifier)).predict_proba(images[0]),
        model.predict_proba(images[0]),
    )


def test_an_outside_detectors_maps_stand_in_for_a_first_stage(blobs, tmp_path):
    signals, masks = several(blobs, range(4))
    maps = [1 / (1 + np.exp(0.5 - signal)) for signal in signals]
    images = list(np.random.default_rng(0).normal(size=(4, *masks[0].shape)))
    model = PixelLabeler(features=Channels(), stages=1, max_samples=2000)
    model = reloaded(model.fit(images[1:], masks[1:], maps=maps[1:]), tmp_path)
    assert model.score(images[0], masks[0], maps=maps[0]) > 0.7
    as_bytes = np.round(255 * maps[0]).astype(np.uint8)
    same = model.predict(images[0], maps=as_bytes) == model.predict(images[0], maps=maps[0])
    assert same.mean() > 0.99
    for given, message in [
        (None, "fitted with 1 map"),
        (signals[0], "probabilities from 0 to 1"),
        (maps[0][1:], "of the image's size"),
        (np.dstack(maps[:2]), "2 map"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(images[0], maps=given)


def test_a_text_column_becomes_layout_attributes(tmp_path):
    labels = np.repeat(np.random.default_rng(0).choice(["quote", "code"], 30), 5)
    lines = pd.DataFrame({"line": np.where(labels == "quote", "> Hello there.", "    x = f(y)")})
    model = SequenceLabeler(text="line", stages=1).fit(lines, labels)
    new = pd.DataFrame({"line": ["> Other words here."] * 4 + ["    total = g(z)"] * 4})
    assert reloaded(model, tmp_path).predict(new).tolist() == ["quote"] * 4 + ["code"] * 4


def test_influence_is_with_the_column_that_tells(runs):
    table, labels = runs(signal=2)
    model = SequenceLabeler(sequence="trip", preset="paper").fit(table, labels)
    first, second = influences(model, table)
    assert first["a"] > 0.25 > 0.08 > first.get("b", 0)
    assert max(second, key=second.get).startswith("context, step")


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "thesis"},
        {"compression": "zip"},
        {"graph_cut": -1},
        {"shifts": [9]},
        {"shift_pooling": "min"},
        {"shift_features": "no"},
    ],
)
def test_bad_settings_are_named(blobs, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        PixelLabeler(**settings).fit(*blobs())
