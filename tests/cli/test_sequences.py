import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from vicinal import SequenceLabeler

LABELS = np.array(["NA", "007", "=[/b]"])


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, vicinal):
    folder = tmp_path_factory.mktemp("sequences")
    random = np.random.default_rng(0)
    state = np.tile(np.repeat([0, 1, 2], 20), 6)
    table = pd.DataFrame(
        {
            "sequence": np.repeat(list("abcdef"), 60),
            "person": np.repeat(["p", "q", "r"], 120),
            "depth": np.tile(np.arange(60), 6),
            "x": [f"{value:.3f}" for value in state + random.normal(0, 0.3, 360)],
            "kind": random.choice(["1", "soft", "hard"], 360),
            "note": "1,5",
            "rock": np.where(np.arange(360) % 10, LABELS[state], ""),
        }
    )
    table.sample(frac=1, random_state=0).to_csv(folder / "t.csv", index=False)
    printed = vicinal.succeeds(
        *("fit", "sequences", folder / "t.csv", "-o", folder / "model", "--label", "rock"),
        *("--order", "depth", "--group", "person", "--drop", "note", "--set", "stages=2"),
    )
    return folder, printed


@pytest.fixture(autouse=True)
def in_a_copy(fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted[0], tmp_path / "copy"))


def test_fit_says_how_it_read_the_table(fitted, vicinal):
    assert "'sequence' tells the sequences apart" in fitted[1]
    for printed in (fitted[1], vicinal.succeeds("info", "model")):
        assert "numbers from x.\nThe model reads categories from kind.\n" in printed
        assert "=[/b]" in printed
        assert "Each group was left out" in printed


def test_predict_adds_a_column_to_the_cells_as_typed(vicinal):
    source = read("t.csv").drop(columns="rock")
    source.to_csv("new.csv", index=False)
    vicinal.succeeds("predict", "model", "new.csv", "-o", "out.csv.gz", "--probabilities", "p.csv")
    written, probabilities = read("out.csv.gz"), pd.read_csv("p.csv")
    pd.testing.assert_frame_equal(written.drop(columns="predicted"), source)
    expected = np.array(["NA", "007", "'=[/b]"])[source["depth"].astype(int) // 20]
    assert (written["predicted"] == expected).mean() > 0.9
    assert probabilities.idxmax(axis=1).tolist() == written["predicted"].tolist()


def test_a_prediction_reads_back_as_labels(vicinal):
    vicinal.succeeds("predict", "model", "t.csv", "-o", "out.csv")
    table = read("out.csv").drop(columns="rock").rename(columns={"predicted": "rock"})
    table.loc[:59, "rock"] = ""
    table.loc[60:62, "rock"] = "granite"
    table.to_csv("again.csv", index=False)
    scores = json.loads(vicinal.succeeds("evaluate", "model", "again.csv", "--json"))
    assert (scores["samples"], scores["unknown_classes"]) == (300, ["granite"])
    assert scores["error_percent"] == pytest.approx(1)
    assert "error 1.00 %" in vicinal.succeeds("evaluate", "model", "again.csv")


def test_a_folder_of_tables_with_columns_read_as_at_fit(vicinal):
    Path("tables").mkdir()
    read("t.csv").assign(kind="1").iloc[:, ::-1].to_csv("tables/a.csv", index=False)
    vicinal.succeeds("predict", "model", "tables", "-o", "out")
    assert read("out/a.csv")["predicted"].nunique() == 3


def test_a_model_from_python_with_numbers_for_labels(vicinal):
    table = pd.DataFrame({"x": np.arange(200.0), "label": np.repeat([1.0, 2.0], 100)})
    SequenceLabeler(stages=1).fit(table[["x"]], table["label"].to_numpy()).save("python")
    table.astype(int).to_csv("numbers.csv", index=False)
    scores = json.loads(vicinal.succeeds("evaluate", "python", "numbers.csv", "--json"))
    assert scores["score"] > 0.95
    assert scores["unknown_classes"] == []


def test_further_metrics_and_the_report(vicinal):
    table = read("t.csv").sort_values("depth", key=pd.to_numeric)
    table.iloc[1:13, -1] = "<b>granite"
    table.to_csv("t.csv", index=False)
    vicinal.succeeds("predict", "model", "t.csv", "-o", "out.csv")
    scored = read("out.csv").query("rock != ''")[["rock", "predicted"]]
    scores = vicinal.reports("evaluate", "model", "t.csv", "--report", "new/r.html")
    names = [name.replace("=", "'=") for name in scores["confusion"]["classes"]]
    expected = confusion_matrix(scored["rock"], scored["predicted"], labels=names)
    assert scores["confusion"]["counts"] == expected.tolist()
    assert scores["scores"]["kappa"] == pytest.approx(cohen_kappa_score(*scored.T.to_numpy()))
    assert scores["scores"]["true segments"] == 24
    assert scores["by_class"]["<b>granite"]["recall"] == 0
    page = Path("new/r.html").read_text("utf-8")
    assert "&lt;b&gt;granite" in page
    assert "<b>granite" not in page
    assert "Segmental F1" in vicinal.succeeds("evaluate", "model", "t.csv")


def test_labels_that_are_truth_values(vicinal):
    table = pd.DataFrame({"x": np.arange(200.0), "label": np.repeat([True, False], 100)})
    SequenceLabeler(stages=1).fit(table[["x"]], table["label"]).save("python")
    table.to_csv("truth.csv", index=False)
    assert vicinal.reports("evaluate", "python", "truth.csv")["score"] > 0.95


@pytest.mark.parametrize(
    "command", ["info foreign", "evaluate foreign x.csv", "predict foreign x.csv -o out.csv"]
)
def test_another_librarys_estimator_needs_trust(vicinal, command):
    table = pd.DataFrame({"x": np.arange(40.0), "label": np.repeat(["a", "b"], 20)})
    table.to_csv("x.csv", index=False)
    model = SequenceLabeler(LogisticRegression(), stages=1, folds=2)
    model.fit(table[["x"]], table["label"]).save("foreign")
    assert "--trust" in vicinal.refuses(*command.split())
    assert vicinal.succeeds(*command.split(), "--trust")


def test_compare_prints_the_table_the_protocol_and_the_verdict(vicinal):
    command = (
        *("compare", "sequences", "t.csv", "--label", "rock", "--order", "depth", "--folds", 2),
        *("--drop", "note", "--methods", "HMM, MEMM", "--set", "stages=1", "--set", "folds=2"),
    )
    result, printed = vicinal.reports(*command), vicinal.succeeds(*command)
    assert (len(result["methods"]), result["units"]) == (3, list("abcdef"))
    for method, line in zip(result["methods"], printed.splitlines()[1:], strict=False):
        assert line.startswith(method["name"])
        assert f"{method['score']:.4f}  {method['spread']:.4f}" in line
    assert all(sentence in printed for sentence in [result["protocol"], *result["verdict"]])


def test_a_missing_feature_is_named_with_the_file(vicinal):
    read("t.csv").drop(columns="x").to_csv("new.csv", index=False)
    message = vicinal.refuses("predict", "model", "new.csv", "-o", "out.csv")
    assert "new.csv has no column 'x'" in message


def test_a_single_class_is_named_with_the_file(vicinal):
    read("t.csv")[["x"]].assign(rock="a").to_csv("one.csv", index=False)
    assert "one.csv: " in vicinal.refuses(
        "fit", "sequences", "one.csv", "-o", "m", "--label", "rock"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit sequences t.csv -o m --label rock", "t.csv, line 2, column 'note': '1,5'"),
        ("fit sequences t.csv -o m --label stone", "t.csv has no column 'stone'"),
        ("fit sequences t.csv -o m --label rock --order rock", "their own column"),
        ("fit sequences t.csv -o t.csv --label rock --drop note", "is an input"),
        ("predict model t.csv -o t.csv", "is an input"),
        ("predict model t.csv -o out.ods", "End it in .csv"),
        ("predict model t.csv -o out.csv --axes YX", "labels tables"),
        ("predict model t.csv -o out.csv --maps t.csv", "labels tables"),
        ("evaluate model t.csv t.csv", "their own labels"),
        ("fit sequences t.csv -o m --label rock --text rock", "their own column"),
    ],
)
def test_mistakes(vicinal, command, message):
    assert message in vicinal.refuses(*command.split())
