"""Tables that are read in pieces, and the time in each activity."""

from datetime import date, time
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest

from vicinal import load
from vicinal.io.tables import csv, files, sorting
from vicinal.labeling.sequences import bouts, labeled_parts, predict_files, recordings
from vicinal.practice.recordings import make_recording

QUICK = "--set", "stages=2", "--set", "folds=2", "--set", "neighbors=0"
ROLES = "--sequence", "person", "--order", "time"
SUMS = "--intervals", "bouts.csv", "--summary", "summary.csv"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def in_pieces(monkeypatch):
    """Return what makes every table count as long."""

    def shrink():
        monkeypatch.setattr(files, "PIECE_CELLS", 4000)
        monkeypatch.setattr(csv, "_CHUNK", 2**11)
        monkeypatch.setattr(sorting, "_IN_MEMORY", 1000)
        monkeypatch.setattr(sorting, "_BLOCK", 64)
        monkeypatch.setattr(sorting, "_MERGED", 2**14)
        monkeypatch.setattr(labeled_parts, "_LONG", 0)
        for module in recordings, bouts, predict_files:
            monkeypatch.setattr(module, "BATCH", 3000)

    return shrink


def people(numbers, **options):
    made = (make_recording(f"p{n}", np.random.default_rng(n), bouts=8, **options) for n in numbers)
    return [pd.concat(each, ignore_index=True) for each in zip(*made, strict=True)]


@pytest.fixture(scope="module")
def model(vicinal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("worn")
    for name, table in zip(("raw.csv", "labels.csv"), people(range(4)), strict=True):
        table.to_csv(folder / name, index=False)
    given = folder / "raw.csv", "--intervals", folder / "labels.csv", *ROLES, *QUICK
    vicinal.succeeds("fit", "sequences", *given, "--epoch", 0.5, "-o", folder / "m")
    return folder / "m"


@pytest.fixture(scope="module")
def switch(vicinal, tmp_path_factory):
    """A model that calls a level of 1 on, and one of 0 off."""
    folder = tmp_path_factory.mktemp("switch")
    levels = np.arange(400) // 20 % 2
    times = pd.date_range("2024-01-01", periods=400, freq="min")
    table = {"time": times, "level": levels, "label": np.where(levels, "on", "off")}
    pd.DataFrame(table).to_csv(folder / "a.csv", index=False)
    given = folder / "a.csv", "--order", "time", *QUICK, "--set", "stages=1", "--epoch", "none"
    vicinal.succeeds("fit", "sequences", *given, "-o", folder / "m")
    return folder / "m"


def outputs(vicinal, model, source, *options):
    written = "-o", "rows.csv", "--probabilities", "shares.csv", *SUMS
    vicinal.succeeds("predict", model, source, *written, *options)
    return [pd.read_csv(f"{name}.csv") for name in ("rows", "shares", "bouts", "summary")]


def assert_as_in_one_piece(vicinal, in_pieces, model, source, *options):
    whole = outputs(vicinal, model, source, *options)
    in_pieces()
    assert len(list(files.read_pieces(Path(source)))) > 3
    for ours, expected in zip(outputs(vicinal, model, source, *options), whole, strict=True):
        pd.testing.assert_frame_equal(ours, expected, rtol=1e-9, atol=1e-9)
    return whole


@pytest.mark.parametrize("order", ["sorted", "interleaved", "reversed", "shuffled"])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_pieces_get_the_labels_of_the_whole(vicinal, in_pieces, model, name, order):
    rows = people([7, 8])[0].drop([*range(2000, 2400), *range(5000, 6000, 3)])
    rows = {
        "sorted": rows,
        "interleaved": rows.sort_values("time"),
        "reversed": rows[::-1],
        "shuffled": rows.sample(frac=1, random_state=0),
    }[order]
    rows.to_csv(name, index=False) if name == "a.csv" else rows.to_parquet(name, index=False)
    labeled = assert_as_in_one_piece(vicinal, in_pieces, model, name)[0]
    assert labeled.predicted.tolist() == load(model).predict(rows).tolist()
    np.testing.assert_array_equal(labeled.x, rows.x)


def test_an_edf_is_read_in_pieces_and_has_days(vicinal, in_pieces):
    rows, spans = people([0])
    signals = [edfio.EdfSignal(rows[each].to_numpy(), 50, label=each) for each in "xy"]
    signals.append(edfio.EdfSignal(rows.z.to_numpy()[::5], 10, label="z"))
    notes = [edfio.EdfAnnotation(s.start, s.end - s.start, s.label) for s in spans.itertuples()]
    day = edfio.Recording(startdate=date(2024, 5, 1))
    edfio.Edf(signals, annotations=notes, recording=day, starttime=time(23, 59)).write("a.edf")
    vicinal.succeeds("fit", "sequences", "a.edf", *QUICK, "--epoch", 0.5, "-o", "m")
    summary = assert_as_in_one_piece(vicinal, in_pieces, "m", "a.edf")[3]
    by_day = summary.groupby("day").duration.sum().to_dict()
    assert by_day == pytest.approx({"2024-05-01": 60, "2024-05-02": spans.end.max() - 60})
    assert vicinal.reports("evaluate", "m", "a.edf")["samples"] == len(rows)


def test_a_column_keeps_one_type_across_pieces(vicinal, in_pieces, model):
    rows = people([7])[0]
    late = rows.index > 5000
    rows.assign(code=np.where(late, "a", "1"), size=np.where(late, "1.5", "2")).to_csv("a.csv")
    vicinal.succeeds("predict", model, "a.csv", "-o", "whole.parquet")
    in_pieces()
    vicinal.succeeds("predict", model, "a.csv", "-o", "pieces.parquet")
    pd.testing.assert_frame_equal(*map(pd.read_parquet, ["pieces.parquet", "whole.parquet"]))


def test_times_that_start_again_between_pieces_are_refused(vicinal, in_pieces, model):
    rows = people([7, 8])[0].assign(person="p")
    rows.to_parquet("a.parquet")
    in_pieces()
    files.PIECE_CELLS = 5 * int(rows.time.diff().argmin())
    assert "starts again" in vicinal.refuses("predict", model, "a.parquet", "-o", "out.csv")
    assert not Path("out.csv").exists()


def switched(start, end, step="10s", zone=None):
    """Rows that are on from ten at night to two in the morning."""
    times = pd.date_range(start, end, freq=step, inclusive="left", tz=zone)
    return pd.DataFrame({"time": times, "level": ((times.hour >= 22) | (times.hour < 2)) * 1})


def test_a_summary_by_hand(vicinal, switch):
    rows = switched("2024-05-01 12:00", "2024-05-04 06:00", "min").set_index("time", drop=False)
    rows = rows.drop(rows.loc["2024-05-02 18:00":"2024-05-03 23:59"].index)
    rows.loc["2024-05-02 08:00":"2024-05-02 10:59", "level"] = np.nan
    rows.to_csv("a.csv", index=False)
    printed = vicinal.succeeds("predict", switch, "a.csv", *SUMS, "--report", "a.html")
    summary = pd.read_csv("summary.csv")
    assert summary.day.tolist() == [f"2024-05-0{day}" for day in (1, 1, 2, 2, 3, 3, 4, 4)]
    assert summary.label.tolist() == ["off", "on"] * 4
    assert summary.hours.tolist() == [10, 2, 13, 2, 0, 0, 4, 2]
    assert summary.bouts.tolist() == [1, 1, 2, 0, 0, 0, 1, 1]
    assert summary.coverage.tolist()[::2] == [0.5, 0.625, 0, 0.25]
    assert summary.share[1] == pytest.approx(1 / 6, abs=1e-6)
    assert summary.bouts.sum() == len(pd.read_csv("bouts.csv"))
    assert "off 27.00 81.8 4" in " ".join(printed.split())
    page = Path("a.html").read_text()
    assert page.count("<svg") == 4
    assert 'd="M720 0h600v1h-600"' in page


def test_the_day_on_which_clocks_go_back_has_25_hours(vicinal, in_pieces, switch):
    rows = switched("2024-10-27", "2024-10-28", "2s", "Europe/Berlin")
    rows.to_csv("zoned.csv", index=False)
    assert "--timezone" in vicinal.refuses("predict", switch, "zoned.csv", *SUMS)
    rows.assign(time=rows.time.dt.tz_localize(None)).to_csv("a.csv", index=False)
    zone = "--timezone", "Europe/Berlin"
    summary = assert_as_in_one_piece(vicinal, in_pieces, switch, "a.csv", *zone)[3]
    assert summary[["hours", "coverage"]].to_numpy().tolist() == [[21, 1], [4, 1]]
    assert "--timezone" in vicinal.refuses("predict", switch, "a.csv", *SUMS)


def test_days_follow_the_files_own_offset(vicinal, switch):
    switched("2024-05-01", "2024-05-02", "min", "Asia/Tokyo").to_csv("a.csv", index=False)
    summary = outputs(vicinal, switch, "a.csv")[3]
    assert summary[["day", "hours"]].to_numpy().tolist() == [["2024-05-01", 20], ["2024-05-01", 4]]


def test_a_later_piece_tells_days_from_months(vicinal, in_pieces, switch):
    rows = switched("2024-03-11", "2024-03-14", "20s")
    rows.assign(time=rows.time.dt.strftime("%m/%d/%Y %H:%M:%S")).to_csv("a.csv", index=False)
    summary = assert_as_in_one_piece(vicinal, in_pieces, switch, "a.csv")[3]
    assert summary.day.unique().tolist() == ["2024-03-11", "2024-03-12", "2024-03-13"]


def test_durations_follow_a_change_of_rate(vicinal, switch):
    fast, slow = switched("2024-05-01", "2024-05-02"), switched("2024-05-02", "2024-05-03", "5min")
    pd.concat([fast, slow]).to_csv("a.csv", index=False)
    summary = outputs(vicinal, switch, "a.csv")[3]
    assert summary.hours.tolist() == [20, 4, 20, 4]
    assert summary.bouts.tolist() == [1, 2, 1, 1]


def test_a_folders_summary_names_files_and_keeps_text_as_text(vicinal, model):
    Path("in").mkdir()
    people([7])[0].assign(person="=1+1<b>").to_csv("in/a.csv", index=False)
    people([8])[0].to_csv("in/b.csv", index=False)
    vicinal.succeeds("predict", model, "in", "--summary", "s.csv", "--report", "a.html")
    summary = pd.read_csv("s.csv")
    assert summary[["file", "person"]].drop_duplicates().to_numpy().tolist() == [
        ["a.csv", "'=1+1<b>"],
        ["b.csv", "p8"],
    ]
    assert summary.groupby("file").share.sum().tolist() == pytest.approx([1, 1], abs=1e-5)
    assert "1<b>" not in Path("a.html").read_text()


def test_too_little_memory_is_refused(vicinal, model):
    people([7])[0].to_csv("a.csv", index=False)
    given = "predict", model, "a.csv", "-o", "out.csv", "--memory"
    assert "too little" in vicinal.refuses(*given, "100MB")
    vicinal.succeeds(*given, "600MB")


@pytest.mark.parametrize("labels", ["column", "times", "rows"])
def test_a_long_table_is_fitted_on_its_labeled_part(vicinal, in_pieces, labels):
    rows, spans = make_recording("p", np.random.default_rng(0), bouts=50)
    every = spans.label.repeat((spans.end - spans.start) * 50).to_numpy()
    spans = pd.concat([spans[10:16], spans[40:46]])
    is_labeled = np.any(
        [rows.time.between(a, b, "left") for a, b in spans[["start", "end"]].values], 0
    )
    given = ["a.csv", "--intervals", "labels.csv"]
    if labels == "column":
        rows, given = rows.assign(label=np.where(is_labeled, every, "")), given[:1]
    elif labels == "rows":
        rows, spans = (
            rows.drop(columns="time"),
            spans.assign(start=spans.start * 50, end=spans.end * 50),
        )
    rows.to_csv("a.csv", index=False)
    spans.to_csv("labels.csv", index=False)
    in_pieces()
    roles = (
        ("--sequence", "person", "--epoch", 25) if labels == "rows" else (*ROLES, "--epoch", 0.5)
    )
    said = vicinal.warns("fit", "sequences", *given, *roles, *QUICK, "-o", "m")
    said += vicinal.succeeds("fit", "sequences", *given, *roles, *QUICK, "-o", "m")
    assert f"Of {len(rows):,} rows, the 1" in said
    fitted = load("m")
    counts = pd.Series(every[is_labeled]).value_counts().to_dict()
    assert dict(zip(fitted.classes_, fitted.class_counts_, strict=True)) == counts
    is_known = np.isin(every, fitted.classes_)
    assert (fitted.predict(rows) == every)[is_known].mean() > 0.8
    assert vicinal.reports("evaluate", "m", *given)["samples"] == is_labeled.sum()
