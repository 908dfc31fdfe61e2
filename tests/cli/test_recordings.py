"""Sequences as they are recorded: intervals, folders, pipes, long files and their own formats."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from vicinal import load
from vicinal.io.tables import csv
from vicinal.io.tables.files import read_table
from vicinal.practice.recordings import make_recording

QUICK = ("--set", "stages=1", "--set", "folds=2", "--set", "neighbors=0", "--epoch", "0.5")
ROLES = ("--sequence", "person", "--order", "time")


@pytest.fixture(scope="module")
def people():
    return [make_recording(f"p{n}", np.random.default_rng(n), bouts=8) for n in range(3)]


@pytest.fixture(scope="module")
def home(people, vicinal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    for name, parts in zip(("raw", "labels"), zip(*people, strict=True), strict=True):
        pd.concat(parts).to_csv(folder / f"{name}.csv", index=False)
    given = folder / "raw.csv", "--intervals", folder / "labels.csv", *ROLES, *QUICK
    vicinal.succeeds("fit", "sequences", *given, "--lookahead", 30, "-o", folder / "m.vicinal")
    return folder


def counts(vicinal, folder, *arguments):
    vicinal.succeeds("fit", "sequences", *arguments, *QUICK, "-o", folder / "m.vicinal")
    model = load(folder / "m.vicinal")
    return dict(zip(model.classes_, model.class_counts_, strict=True))


def true_counts(people):
    spans = pd.concat([each for _, each in people])
    return ((spans.end - spans.start) * 50).groupby(spans.label).sum().to_dict()


def test_intervals_are_half_open_and_bouts_read_back(vicinal, home, people, tmp_path):
    model, raw, bouts = home / "m.vicinal", home / "raw.csv", tmp_path / "bouts.csv"
    scores = vicinal.reports("evaluate", model, raw, "--intervals", home / "labels.csv")
    assert {k: v["samples"] for k, v in scores["by_class"].items()} == true_counts(people)
    parts = pd.DataFrame(scores["by_sequence"]).T
    assert parts.index.tolist() == ["p0", "p1", "p2"]
    assert np.average(parts.accuracy, weights=parts.rows) == pytest.approx(scores["accuracy"])
    vicinal.succeeds("predict", model, raw, "--intervals", bouts)
    again = vicinal.reports("evaluate", model, raw, "--intervals", bouts)
    assert (again["accuracy"], again["samples"]) == (1, scores["samples"])
    table = pd.read_csv(bouts)
    assert [*table] == ["person", "start", "end", "label", "duration", "confidence"]
    assert table.duration.sum() == pytest.approx(scores["samples"] / 50)
    assert table.confidence.between(0.2, 1).all()
    assert "is an input" in vicinal.refuses("predict", model, raw, "--intervals", raw)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("p0,0,10,a\np0,3,4,a\np0,9.5,20,b", "line 4: 'b' overlaps 'a' of line 2"),
        ("p0,0,10,a\np0,30,20,b", "line 3: it ends before"),
        ("q,0,10,a\np0,9000,9100,b", "No row lies in an interval"),
        ("p0,2024-01-01,2024-01-02,a", "must be plain numbers"),
    ],
)
def test_bad_intervals_are_refused(vicinal, home, tmp_path, lines, message):
    (bad := tmp_path / "bad.csv").write_text(f"person,start,end,label\n{lines}\n")
    assert message in vicinal.refuses(
        "evaluate", home / "m.vicinal", home / "raw.csv", "--intervals", bad
    )


@pytest.mark.parametrize("labels", ["one.csv", "each"])
def test_a_folder_of_recordings_with_dates(vicinal, people, tmp_path, labels):
    def dated(seconds):
        return pd.Timestamp("2024-03-01 23:59") + pd.to_timedelta((seconds * 1000).round(), "ms")

    (tmp_path / "raw").mkdir(), (tmp_path / "each").mkdir()
    tables = [spans.assign(start=dated(spans.start), end=dated(spans.end)) for _, spans in people]
    pd.concat(tables).rename(columns={"person": "file"}).to_csv(tmp_path / "one.csv", index=False)
    for n, ((rows, _), spans) in enumerate(zip(people, tables, strict=True)):
        rows.assign(time=dated(rows.time)).iloc[:, 1:].to_csv(
            tmp_path / f"raw/p{n}.csv", index=False
        )
        spans.iloc[:, 1:].to_csv(tmp_path / f"each/p{n}_labels.csv", index=False)
    found = counts(vicinal, tmp_path, tmp_path / "raw", "--intervals", tmp_path / labels)
    assert found == true_counts(people)
    given, bouts = (tmp_path / "m.vicinal", tmp_path / "raw"), ("--intervals", tmp_path / "b.csv")
    vicinal.succeeds("predict", *given, *bouts, "-o", tmp_path / "out")
    assert vicinal.reports("evaluate", *given, *bouts)["accuracy"] == 1
    assert len(pd.read_csv(tmp_path / "out/p1.csv")) == len(people[1][0])


def test_edf_brings_its_annotations(vicinal, people, tmp_path):
    edfio = pytest.importorskip("edfio")
    (tmp_path / "raw").mkdir()
    for n, (rows, spans) in enumerate(people):
        signals = [edfio.EdfSignal(rows[c].to_numpy(), 50, label=c) for c in "xz"]
        signals.append(edfio.EdfSignal(rows.y.to_numpy()[::5], 10, label="slow"))
        notes = [edfio.EdfAnnotation(s.start, s.end - s.start, s.label) for s in spans.itertuples()]
        notes.append(edfio.EdfAnnotation(1, None, "lights off"))
        edfio.Edf(signals, annotations=notes).write(tmp_path / f"raw/p{n}.edf")
    edfio.Edf([], annotations=notes).write(tmp_path / "hypnogram.edf")
    assert counts(vicinal, tmp_path, tmp_path / "raw") == true_counts(people)
    given = tmp_path / "m.vicinal", tmp_path / "raw/p2.edf"
    apart = vicinal.reports("evaluate", *given, "--intervals", tmp_path / "hypnogram.edf")
    assert apart["accuracy"] == vicinal.reports("evaluate", *given)["accuracy"] > 0.9
    vicinal.succeeds("predict", *given, "-o", tmp_path / "out.csv")
    assert np.allclose(
        pd.read_csv(tmp_path / "out.csv")[["time", "x"]], rows[["time", "x"]], atol=1e-3
    )


@pytest.mark.parametrize("name", ["well_v1.2.las", "well_v2.0_wrapped.las"])
def test_well_logs_are_read_as_lasio_reads_them(shared_data, name):
    path = shared_data / "formats" / name
    table, expected = read_table(path), pytest.importorskip("lasio").read(path).df().reset_index()
    assert table.roles == {"order": "DEPT"}
    np.testing.assert_allclose(np.transpose([table.numbers(c) for c in table.columns]), expected)


def test_conll_is_scored_by_spans(vicinal, tmp_path):
    sentence = 'New NNP B-LOC\nYork NNP I-LOC\n" " O\nNA NN O\n# # O\nAnn NNP B-PER\n\n'
    (tmp_path / "a.conll").write_text("-DOCSTART- -X- O\n\n" + sentence * 12)
    (tmp_path / "b.conll").write_text(sentence.replace("I-LOC", "O"))
    vicinal.succeeds("fit", "sequences", tmp_path / "a.conll", "-o", tmp_path / "m.vicinal")
    scores = vicinal.reports("evaluate", tmp_path / "m.vicinal", tmp_path / "b.conll")
    assert (scores["samples"], scores["scores"]["span F1"]) == (6, 0.5)


def test_conllu_keeps_its_annotations_out_of_the_features(vicinal, tmp_path):
    tokens = [("1-2", "del", "_"), ("1", "de", "ADP"), ("2", "el", "DET"), ("2.1", "x", "X")]
    lines = ["\t".join([i, word, word, tag, *"______"]) for i, word, tag in tokens]
    (tmp_path / "a.conllu").write_text(("\n".join(["# text = del", *lines]) + "\n\n") * 9)
    vicinal.succeeds("fit", "sequences", tmp_path / "a.conllu", "-o", tmp_path / "m.vicinal")
    info = vicinal.reports("info", tmp_path / "m.vicinal")
    assert (info["classes"], info["class_counts"], info["columns"]) == (["ADP", "DET"], [9, 9], {})


def test_a_pipe_answers_before_it_ends(vicinal, home, tmp_path):
    lines = (home / "raw.csv").read_bytes().splitlines(keepends=True)[:900]
    (tmp_path / "a.csv").write_bytes(b"".join(lines))
    vicinal.succeeds("predict", home / "m.vicinal", tmp_path / "a.csv", "-o", tmp_path / "b.csv")
    command = [
        sys.executable,
        "-c",
        "from vicinal.cli import main; main()",
        "predict",
        home / "m.vicinal",
        "-",
        "-o",
        "-",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"".join(lines[:100]) + lines[100][:5])
        process.stdin.flush()
        early = [process.stdout.readline() for _ in range(70)]
        process.stdin.write(lines[100][5:] + b"".join(lines[101:]))
        process.stdin.close()
        assert b"".join(early) + process.stdout.read() == (tmp_path / "b.csv").read_bytes()
    assert process.returncode == 0


def test_a_whole_table_goes_through_a_pipe_too(vicinal, home, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((home / "raw.csv").read_bytes())))
    vicinal.succeeds("predict", home / "m.vicinal", "-", "-o", tmp_path / "a.csv")
    assert len(pd.read_csv(tmp_path / "a.csv")) == len(pd.read_csv(home / "raw.csv"))


CHANGES = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
    "title": lambda text: "Logger 7\n\n" + text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "codes": lambda text: text.replace("p0,", "007,").replace("p2,", "7,"),
    "missing": lambda text: text + "p2,999,,NA,0.5\n",
    "formula": lambda text: text + "=p3,0,0,0,0\n",
    "quotes": lambda text: text + '"p,3",0,0,0,0\n',
    "joined": lambda text: text + text[:300].rpartition("\n")[0].replace("p0", "p9"),
    "blank": lambda text: text + "\n,,,,\np3,0,0,0,0\n",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_long_file_gives_what_a_short_one_gives(vicinal, home, tmp_path, monkeypatch, change):
    alter = CHANGES[change]
    lines = (home / "raw.csv").read_text().splitlines(keepends=True)
    (path := tmp_path / "a.csv").write_bytes(alter("".join(lines[:700] + lines[-99:])).encode())
    vicinal.succeeds("predict", home / "m.vicinal", path, "-o", tmp_path / "short.csv")
    monkeypatch.setattr(csv, "_LONG", 600)
    monkeypatch.setattr(csv, "_CHUNK", 256)
    vicinal.succeeds("predict", home / "m.vicinal", path, "-o", tmp_path / "long.csv")
    assert (tmp_path / "long.csv").read_bytes() == (tmp_path / "short.csv").read_bytes()


@pytest.mark.parametrize("row", ["p2,999,1.5 g,0,0", "p2,,0,0,0", "p2,999,inf,0,0", "p2,999,0,0"])
def test_a_fault_in_a_long_file_is_named_by_its_line(vicinal, home, tmp_path, row):
    text = (home / "raw.csv").read_text()
    (path := tmp_path / "a.csv").write_text(f"{text}{row}\n")
    said = vicinal.refuses("predict", home / "m.vicinal", path, "-o", tmp_path / "b.csv")
    assert f"line {len(text.splitlines()) + 1}" in said


def test_a_long_parquet_file_gives_the_labels_of_csv(vicinal, home, tmp_path):
    pytest.importorskip("pyarrow")
    pd.read_csv(home / "raw.csv").to_parquet(tmp_path / "a.parquet")
    runs = {
        "b.csv": home / "raw.csv",
        "c.csv": tmp_path / "a.parquet",
        "d.parquet": tmp_path / "a.parquet",
    }
    for name, source in runs.items():
        vicinal.succeeds("predict", home / "m.vicinal", source, "-o", tmp_path / name)
    expected = pd.read_csv(tmp_path / "b.csv").to_numpy()
    assert (pd.read_csv(tmp_path / "c.csv").to_numpy() == expected).all()
    assert (pd.read_parquet(tmp_path / "d.parquet").to_numpy() == expected).all()
