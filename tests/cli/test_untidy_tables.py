from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from vicinal import SequenceLabeler, load

QUICK = ["--label", "label", "--set", "stages=1", "--set", "neighbors=0", "--set", "folds=2"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    """A missing x goes with label 2, and a low one with label 1."""
    label = np.tile(np.repeat([1, 2], 10), 8)
    x = np.where(np.arange(160) % 20 > 14, np.nan, label + np.arange(160) % 7 / 8)
    return pd.DataFrame({"sequence": np.arange(160) // 40, "x": x, "label": label})


def probabilities(vicinal, source, *options):
    vicinal.succeeds("predict", "m", source, "-o", "out.csv", "--probabilities", "p.csv", *options)
    return pd.read_csv("p.csv")


def test_untidy_files_give_the_clean_files_model(vicinal, table):
    table.loc[::9, "label"] = np.nan
    table.astype({"label": "Int64"}).to_csv("clean.csv", index=False)
    vicinal.succeeds("fit", "sequences", "clean.csv", "-o", "m", *QUICK)
    expected = probabilities(vicinal, "clean.csv")

    untidy = table.fillna(-999.25).astype(float)
    untidy.rename_axis("row").to_parquet("t.parquet")
    untidy.reset_index().to_excel("t.xlsx", startrow=2)
    Path("t.txt").write_text("Well 7\n\n" + untidy.to_csv(sep=" ", index_label=False))
    for name in "t.parquet", "t.xlsx", "t.txt":
        printed = vicinal.succeeds(
            "fit", "sequences", name, "-o", "m", "--missing", "-999.25", *QUICK
        )
        assert "numbers from x.\nIt takes -999.25 for a missing value.\n" in printed
        pd.testing.assert_frame_equal(probabilities(vicinal, name), expected)
        assert pd.read_csv("out.csv")["x"].tolist() == untidy["x"].tolist()
        scores = vicinal.reports("evaluate", "m", name)
        assert (scores["score"], scores["samples"]) == (1, table["label"].count())
    assert "above the header: line 1." in printed
    assert load("m").score(untidy, untidy["label"]) == 1

    table.to_csv("other.csv", index=False, na_rep="?")
    pd.testing.assert_frame_equal(probabilities(vicinal, "other.csv", "--missing", "?"), expected)


@pytest.mark.parametrize(("kind", "marker"), [("sequences", -999.25), ("tags", -9999)])
def test_a_usual_marker_and_a_row_counter_are_not_learned(vicinal, table, kind, marker):
    options = QUICK if kind == "sequences" else ["--label", "label"]
    table = table if kind == "sequences" else table[:20].drop(columns="sequence")
    table.to_csv("clean.csv", index=False)
    vicinal.succeeds("fit", kind, "clean.csv", "-o", "m", *options)
    expected = probabilities(vicinal, "clean.csv")
    counters = {"n": table.index + 500, "stored": np.random.default_rng(0).permutation(len(table))}
    table.fillna(marker).assign(**counters).to_csv("t.csv", index=False)
    pd.testing.assert_frame_equal(probabilities(vicinal, "t.csv"), expected)
    printed = vicinal.succeeds("fit", kind, "t.csv", "-o", "m", *options)
    assert f"It takes {marker} for a missing value." in printed
    pd.testing.assert_frame_equal(probabilities(vicinal, "clean.csv"), expected)


def test_a_reading_that_equals_a_marker_is_a_value(vicinal, table):
    table.assign(x=np.random.default_rng(0).permutation(160) - 1080).to_csv("t.csv", index=False)
    assert "missing" not in vicinal.succeeds("fit", "sequences", "t.csv", "-o", "m", *QUICK)


def test_a_column_called_label_needs_no_option_and_a_clock_is_no_feature(vicinal, table):
    table.assign(time=np.arange(160) % 40 / 8).to_csv("t.csv", index=False)
    vicinal.succeeds("fit", "sequences", "t.csv", "-o", "m", *QUICK[2:])
    info = vicinal.reports("info", "m")
    assert (info["classes"], info["columns"]) == (["1", "2"], {"x": "numeric"})


@pytest.mark.parametrize(("odd", "remedy"), [("NA", "--missing NA"), ("Sand", "Spell them alike")])
def test_a_doubtful_class_is_refused(vicinal, table, odd, remedy):
    labels = table["label"].map({1: "sand", 2: "clay"}).mask(table.index < 3, odd)
    table.assign(label=labels).to_csv("t.csv", index=False)
    assert remedy in vicinal.refuses("fit", "sequences", "t.csv", "-o", "m")


@pytest.mark.parametrize(("odd", "remedy"), [("sand, clay", "Put |"), ("Sand", "Spell them alike")])
def test_a_doubtful_tag_is_refused(vicinal, table, odd, remedy):
    tags = table["label"].map({1: "sand", 2: "clay"}).mask(table.index < 3, odd)
    table[["x"]].assign(tags=tags).to_csv("t.csv", index=False)
    assert remedy in vicinal.refuses("fit", "tags", "t.csv", "-o", "m")


@pytest.mark.parametrize(
    ("columns", "options", "remedy"),
    [
        ({"subject_id": np.arange(160) // 40}, [], "--sequence subject_id"),
        ({"who": np.repeat(["Ann", "Bo"], 80)}, [], "--sequence who"),
        ({"tag": np.arange(160) % 4, "t": np.arange(160) // 4}, ["--order", "t"], "--sequence tag"),
        ({"t": np.arange(160) % 40}, ["--order", "t"], "line 42: 't' starts again"),
        ({"person": np.arange(160) // 40}, ["--group", "person"], "--sequence person"),
    ],
)
def test_several_people_are_not_one_sequence(vicinal, table, columns, options, remedy):
    table.drop(columns="sequence").assign(**columns).to_csv("t.csv", index=False)
    assert remedy in vicinal.refuses("fit", "sequences", "t.csv", "-o", "m", *options)


def test_a_model_that_spells_its_values_with_a_point(vicinal, table):
    table = table.assign(kind=table["label"] + 4)[["kind", "label"]]
    text = table.astype(float).astype(str)
    SequenceLabeler(stages=1, neighbors=0, folds=2).fit(text[["kind"]], text["label"]).save("m")
    Path("new").mkdir()
    table.to_csv("new/a.txt", index=False, sep="\t")
    table.to_parquet("new/b.parquet")
    Path("new/README.txt").write_text("Two tables, of one kind.\nNothing else.\n")
    scores = vicinal.reports("evaluate", "m", "new")
    assert (scores["score"], scores["files"]) == (1, 2)


def test_a_tagger_remembers_what_is_missing(vicinal, table):
    table = table.drop(columns="sequence").rename(columns={"label": "tags"})[:40]
    table.to_csv("clean.csv", index=False)
    table.fillna(-99).astype(float).reset_index().to_csv("t.txt", sep="\t")
    results = []
    for name in "clean.csv", "t.txt":
        vicinal.succeeds("fit", "tags", name, "-o", "m", "--missing", "-99")
        results.append(probabilities(vicinal, "t.txt"))
    pd.testing.assert_frame_equal(*results)
    assert vicinal.reports("evaluate", "m", "t.txt")["unknown_classes"] == []
    np.testing.assert_allclose(load("m").predict_proba(table.fillna(-99)), results[0], atol=1e-5)
