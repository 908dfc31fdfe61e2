import json
import random
import sys
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vicinal import PixelLabeler, SequenceLabeler, load
from vicinal.archive import codec
from vicinal.archive.codec import ModelFileError
from vicinal.archive.names import NAMES, from_skops, saved_as, to_skops
from vicinal.context import Pyramid, Window
from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.features import Channels, FilterBank
from vicinal.labeling import summarize
from vicinal.learners import AdaBoost
from vicinal.loading import find, load_plain

FIXTURES = Path(__file__).parents[1] / "fixtures"


def fixture_input(path):
    if path.with_suffix(".csv").exists():
        return pd.read_csv(path.with_suffix(".csv"))
    return np.load(path.with_suffix(".npz"))["input"]


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.vicinal")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_files_of_every_format_give_their_old_answers(path):
    expected, model = np.load(path.with_suffix(".npz")), load(path, trust=path.stem == "foreign")
    options = {name: expected[name] for name in ("maps", "spacing") if name in expected}
    np.testing.assert_allclose(
        model.predict_proba(fixture_input(path), **options), expected["probabilities"], atol=1e-5
    )
    labels = model.predict(fixture_input(path), **options)
    labels = ["|".join(sorted(tags)) for tags in labels] if isinstance(labels, list) else labels
    np.testing.assert_array_equal(labels, expected["labels"])


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format*/*.json")), ids=lambda p: p.stem)
def test_saved_objects_keep_their_kinds(path):
    expected, model = pd.read_json(path, dtype={"class": str}), load(path.with_suffix(".vicinal"))
    table = model.measure(fixture_input(path))
    assert list(table["class"]) == list(expected["class"]) and len(set(table["class"])) == 2
    np.testing.assert_allclose(table["probability"], expected["probability"], atol=0.002)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format1/*.vicinal")), ids=lambda p: p.stem)
def test_a_migrated_model_is_saved_whole_in_the_current_format(path, tmp_path):
    old = load(path, trust=True)
    old.save(tmp_path / "m")
    new, given = load(tmp_path / "m", trust=True), np.load(path.with_suffix(".npz"))
    options = {"maps": given["maps"]} if "maps" in given else {}
    np.testing.assert_array_equal(
        *(each.predict_proba(fixture_input(path), **options) for each in (old, new))
    )
    assert (summarize(new), conventions_of(new)) == (summarize(old), conventions_of(old))
    assert codec.read_header(tmp_path / "m")["format"] == codec.FORMAT


def records(node):
    for parent, key in slots(node):
        if key == "fields":
            yield parent["name"], parent[key]


def test_every_saved_name_is_documented_and_has_a_fixture_with_all_its_fields():
    found = {}
    for path in FIXTURES.glob(f"format{codec.FORMAT}/**/*.vicinal"):
        for name, own in records(json.loads(codec.read_members(path)[0]["model.json"])):
            found.setdefault(name, set()).update(own)
    page = (FIXTURES.parents[1] / "docs/reference/model-file.md").read_text(encoding="utf-8")
    for name, saved in NAMES.items():
        if name.islower() and saved.load().__module__.startswith("vicinal."):
            assert f"`{name}`" in page
            assert len(found[name]) == len(fields(saved.load())), name


def test_new_planes_and_another_order_change_no_saved_answer(monkeypatch):
    planes_of = FilterBank._planes

    def with_more(self, *arguments):
        old = planes_of(self, *arguments)
        return [replace(old[-1], name="new"), *old[::-1]]

    monkeypatch.setattr(FilterBank, "_planes", with_more)
    test_files_of_every_format_give_their_old_answers(FIXTURES / "format2/color.vicinal")


@pytest.mark.parametrize("name", ["format1/color", "format2/painted", "format2/objects"])
def test_a_plain_record_has_the_estimators_settings_and_summary(name):
    path = FIXTURES / f"{name}.vicinal"
    plain, model = load_plain(path, False), load(path)
    assert repr(plain.get_params(deep=False)) == repr(model.get_params(deep=False))
    assert plain._defaults() == type(model)().get_params()
    assert summarize(plain) == summarize(model)


def test_a_setting_from_a_later_version_is_refused(tmp_path):
    members = codec.read_members(FIXTURES / "format2/color.vicinal")[0]
    members["model.json"] = members["model.json"].replace(b'"n_jobs"', b'"later"')
    codec.write_members(tmp_path / "m", members)
    for opened in load, load_plain:
        with pytest.raises(ModelFileError, match="'later'"):
            opened(tmp_path / "m", trust=False)


def test_a_renamed_class_and_field_open_the_same_file(monkeypatch):
    @dataclass
    class Choice:
        cutoff: float
        at_least_one: bool

    path = FIXTURES / "format2/tagged_rows.vicinal"
    old = load(path)._regression.decision
    monkeypatch.setitem(NAMES, "tag decision", None)  # so that it is put back
    saved_as("tag decision", threshold="cutoff")(Choice)
    new = codec.read(path, False, find, {})[0]._regression.decision
    assert new == Choice(old.threshold, old.at_least_one)
    assert NAMES["tag decision"].fields_of(new) == vars(old)


class Mine(PixelLabeler):
    def fit(self, X, y):
        self.note_ = "mine"
        return super().fit(X, y)


def test_a_subclass_comes_back_whole_and_names_no_private_module(blobs, tmp_path):
    model = Mine(make_pipeline(AdaBoost(5)), features=Channels(), stages=1).fit(*blobs())
    assert_round_trip(model, blobs()[0], tmp_path / "m", trust=True)
    assert load(tmp_path / "m", trust=True).note_ == "mine"
    members = codec.read_members(tmp_path / "m")[0]
    inner = [ZipFile(BytesIO(data)) for name, data in members.items() if name.endswith("skops")]
    assert {b'"vicinal.' in each.read("schema.json") for each in inner} == {False}


def test_a_subclass_gets_the_settings_that_were_added_since():
    earlier = Mine()
    del earlier.scaling
    assert from_skops(to_skops(earlier), "Mine", find).scaling == "auto"


def test_a_model_without_stored_levels_keeps_its_names_and_its_scaling():
    model = load(FIXTURES / "format1" / "smoothed.vicinal")
    assert summarize(model)["names"] == {"1": "water", "2": "forest"}
    assert model.scaling_ == "image"
    with pytest.raises(ValueError, match="saved without fixed levels"):
        model.set_params(scaling="fixed").predict(np.zeros((4, 4, 4)))


def test_the_current_format_has_fixtures():
    assert len(list(FIXTURES.glob(f"format{codec.FORMAT}/*.vicinal"))) >= 3


def assert_round_trip(model, X, path, **options):
    model.save(path)
    opened = load(path, **options)
    np.testing.assert_array_equal(opened.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(opened.predict(X), model.predict(X), strict=True)
    assert (repr(opened), summarize(opened)) == (repr(model), summarize(model))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"classifier": [LGBMClassifier(n_estimators=5, max_bin=31), RandomForestClassifier(3)]},
        {"context": [Window(displacements=np.array([[0, 2]])), Pyramid()], "spacing": (2, 1)},
        {"class_weight": {0: 2.0}, "pass_on": "labels", "ignore_label": 2},
    ],
)
def test_pixel_models_come_back_whole(blobs, tmp_path, settings):
    image, mask = blobs(n_classes=3)
    assert_round_trip(PixelLabeler(stages=2, **settings).fit(image, mask), image, tmp_path / "m")


def test_sequence_models_come_back_whole(runs, tmp_path):
    table, labels = runs(names=("007", "é"))
    table["kind"] = pd.cut(table.a, 4, labels=list("wxyz"))
    model = SequenceLabeler(sequence="trip", stages=2).fit(table, pd.Series(labels, name="what"))
    assert_round_trip(model, table, tmp_path / "m")


def test_other_estimators_open_only_on_trust(runs, tmp_path):
    table, labels = runs()
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = SequenceLabeler(pipeline, sequence="trip", stages=2).fit(table, labels)
    assert_round_trip(model, table, tmp_path / "m", trust=True)
    with pytest.raises(ModelFileError, match=r"Pipeline.*trust"):
        load(tmp_path / "m")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    model, path = load(FIXTURES / "format1/color.vicinal"), tmp_path / "m"
    path.write_text("old")

    def fail(*_):
        raise OSError("disk full")

    monkeypatch.setattr(ZipFile, "writestr", fail)
    with pytest.raises(OSError, match="disk full"):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.fixture
def good():
    return FIXTURES / "format1/color.vicinal"


def rezipped(source, target, changes):
    with ZipFile(source) as old, ZipFile(target, "w", ZIP_DEFLATED) as new:
        for name, data in ({n: old.read(n) for n in old.namelist()} | changes).items():
            new.writestr(name, data)
    return target


def test_truncated_files(good, tmp_path):
    data, path = good.read_bytes(), tmp_path / "m"
    for length in range(0, len(data), len(data) // 40):
        path.write_bytes(data[:length])
        with pytest.raises(ModelFileError, match="damaged"):
            load(path)


def test_a_flipped_bit_is_noticed_or_harmless(good, tmp_path):
    path, rng, members = tmp_path / "m", random.Random(0), codec.read_members(good)[0]
    for _ in range(300):
        data = bytearray(good.read_bytes())
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        path.write_bytes(data)
        try:
            assert codec.read_members(path)[0] == members
        except ModelFileError as error:
            assert str(path) in str(error)


def test_altered_newer_and_oversized_files(good, tmp_path):
    altered = codec.read_members(good)[0]["model.json"].replace(b"null", b"true", 1)
    for changes, message in [
        ({"model.json": altered}, "changed since"),
        ({"header.json": json.dumps({"format": codec.FORMAT + 1})}, "newer Vicinal"),
        ({"model.json": bytes(codec.MOST_JSON_BYTES + 1)}, "too large"),
    ]:
        with pytest.raises(ModelFileError, match=message):
            load(rezipped(good, tmp_path / "m", changes))


def slots(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from slots(node[key])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["color", "volume", "sequences", "thesis", "tagged_rows"])
def test_edits_with_a_matching_digest_never_crash(name, tmp_path):
    source, path, rng = FIXTURES / f"format2/{name}.vicinal", tmp_path / "m", random.Random(0)
    refused = 0
    for _ in range(120):
        members = codec.read_members(source)[0]
        if rng.random() < 0.6:
            tree = json.loads(members["model.json"])
            parent, key = rng.choice(list(slots(tree["state"])))
            parent[key] = rng.choice([None, -1, 0, 10**9, 1e300, "x", [], {}])
            members["model.json"] = json.dumps(tree).encode()
        else:
            member = rng.choice([n for n in members if n.endswith("bin") and members[n]])
            data = bytearray(members[member])
            data[rng.randrange(len(data))] = rng.randrange(256)
            members[member] = bytes(data)
        codec.write_members(path, members)
        try:
            model = load(path)
        except ModelFileError:
            refused += 1
        else:
            with suppress(InputError):  # it may now ask for another column, and say so
                assert len(model.predict(fixture_input(source))) == len(fixture_input(source))
    assert refused > 40


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_labeler_inside_a_users_object_opens(vicinal, tmp_path):
    path = FIXTURES / "format2/nested/pixels.vicinal"
    given = np.load(path.with_suffix(".npz"))
    found = load(path, trust=True).predict_proba(given["image"])
    np.testing.assert_allclose(found, given["probabilities"], atol=1e-5)
    np.save(tmp_path / "image.npy", given["image"])
    vicinal.succeeds("predict", path, tmp_path / "image.npy", "-o", tmp_path / "o.npy", "--trust")
    np.testing.assert_array_equal(np.load(tmp_path / "o.npy"), found.argmax(axis=-1))


def test_a_model_that_names_lightgbm_opens_without_it(blobs, tmp_path, monkeypatch):
    image, mask = blobs()
    model = PixelLabeler(LGBMClassifier(n_estimators=3), stages=1, folds=2).fit(image, mask)
    model.save(tmp_path / "m")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "lightgbm", None)
        opened = load(tmp_path / "m")
        np.testing.assert_array_equal(opened.predict_proba(image), model.predict_proba(image))
        opened.save(tmp_path / "again")
        with pytest.raises(ImportError, match="pip install lightgbm"):
            opened.fit(image, mask)
    assert load(tmp_path / "again").classifier.get_params() == model.classifier.get_params()
