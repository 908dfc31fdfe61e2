"""What a recording's header and clock state, and intervals as other programs write them."""

import gzip
import io
import sys
from datetime import date, time
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest

from vicinal import load
from vicinal.cli import main
from vicinal.errors import InputError
from vicinal.io.tables.files import read_table
from vicinal.io.tables.instruments import conversion

QUICK = ["--set", "stages=1", "--set", "folds=2", "--set", "neighbors=0", "--epoch", "none"]
STAGES = np.array(["W", "N2"])[np.arange(12) % 2]  # of 10 seconds each
STARTS = np.arange(12) * 10.0
ROWS = np.repeat(STAGES, 20)
LEVELS = np.where(ROWS == "W", 20, 60) + np.random.default_rng(0).normal(size=240)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notes(shift=0, names=STAGES):
    return [edfio.EdfAnnotation(t + shift, 10, str(s)) for t, s in zip(STARTS, names, strict=True)]


def write_edf(path, unit="uV", factor=1, annotations=None, day=date(2024, 5, 1), copies=1):
    signal, file = edfio.EdfSignal, edfio.Edf
    if str(path).endswith(".bdf"):
        signal, file = edfio.BdfSignal, edfio.Bdf
    signals = [signal(LEVELS * factor, 2, label="EEG", physical_dimension=unit)] * copies
    started = {"recording": edfio.Recording(startdate=day), "starttime": time(23, 59, 50)}
    file(signals, annotations=annotations, **started).write(path)


def fit(vicinal, *arguments):
    vicinal.succeeds("fit", "sequences", *arguments, *QUICK, "-o", "m")
    return load("m")


def score(vicinal, *arguments):
    scores = vicinal.reports("evaluate", *arguments)
    return scores["accuracy"], scores["samples"]


@pytest.fixture(scope="module")
def model(vicinal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    write_edf(folder / "a.edf", annotations=notes())
    vicinal.succeeds("fit", "sequences", folder / "a.edf", *QUICK, "-o", folder / "m")
    return folder / "m"


@pytest.mark.parametrize(("name", "unit", "factor"), [("b.edf", "mV", 1e-3), ("b.bdf", "nV", 1e3)])
def test_signals_are_converted_to_the_unit_of_the_training(vicinal, model, name, unit, factor):
    write_edf(name, unit, factor, notes())
    assert score(vicinal, model, name) == (1, 240)
    write_edf(name, "degC")
    assert "'EEG' in degC" in vicinal.refuses("predict", model, name, "-o", "out.csv")


@pytest.mark.parametrize(
    ("value", "unit", "wanted", "expected"),
    [(212, "DEGF", "°C", 100), (100, "US/F", "us/m", 328.084), (25, "PU", "m3/m3", 0.25)],
)
def test_units_as_loggers_spell_them(value, unit, wanted, expected):
    factor, offset = conversion(unit, wanted)
    assert value * factor + offset == pytest.approx(expected)


@pytest.mark.parametrize("day", [date(2024, 5, 2), None])
def test_annotations_count_from_their_own_files_start(vicinal, model, day):
    write_edf("a.edf")
    started = {"recording": edfio.Recording(startdate=day), "starttime": time(0, 0, 0)}
    edfio.Edf([], annotations=notes(-10)[1:], **started).write("stages.edf")
    assert score(vicinal, model, "a.edf", "--intervals", "stages.edf") == (1, 220)


@pytest.mark.parametrize("names", [STAGES, np.where(STAGES == "W", "open", "shut")])
def test_events_over_states_and_signals_of_one_name(vicinal, names):
    events = [edfio.EdfAnnotation(18, 5, "Arousal"), edfio.EdfAnnotation(0, 120, "Lights off")]
    write_edf("a.edf", annotations=notes(names=names) + events, copies=2)
    fitted = fit(vicinal, "a.edf")
    assert (set(fitted.classes_), list(fitted.class_counts_)) == (set(names), [120, 120])
    assert list(vicinal.reports("info", "m")["columns"]) == ["EEG-0", "EEG-1"]


def sheets():
    def csv(columns, **options):
        return pd.DataFrame(columns).to_csv(index=False, **options)

    def mne(origin):
        onsets = pd.Timestamp(origin) + pd.to_timedelta(STARTS, "s")
        return csv({"onset": onsets, "duration": 10.0, "description": STAGES})

    events = {
        "Time": np.repeat(STARTS, 2) + [0, 10] * 12,
        "Subject": "a",
        "Behavior": np.repeat(STAGES, 2),
        "Comment": "",
        "Status": ["START", "STOP"] * 12,
    }
    bids = csv({"onset": STARTS, "duration": 10, "trial_type": STAGES}, sep="\t")
    return {
        "aggregated.csv": csv({"Behavior": STAGES, "Start (s)": STARTS, "Stop (s)": STARTS + 10}),
        "tabular.csv": "Observation id,1,,,\n,,,,\nTime offset (s),0,,,\n" + csv(events),
        "bids.tsv": bids + "3\tn/a\tbeep\n4\t2\tn/a\n",
        "mne.csv": mne("2024-05-01 23:59:50"),
        "undated.csv": mne("1970-01-01"),
        "mne.txt": "# MNE-Annotations\n# orig_time : 2024-05-01 23:59:40\n"
        "# onset, duration, description\n"
        + csv({"a": STARTS + 10, "b": 10.0, "c": STAGES}, header=False),
        "ms.csv": csv({"start_ms": STARTS * 1000, "duration (s)": 10, "label": STAGES}),
    }


@pytest.mark.parametrize("name", sheets())
def test_intervals_as_other_programs_write_them(vicinal, model, name):
    write_edf("a.edf")
    Path(name).write_text(sheets()[name])
    assert score(vicinal, model, "a.edf", "--intervals", name) == (1, 240)


def las(depth="M", porosity="V/V", version="2.0", wrap="NO"):
    depths = (1000 + np.arange(240) * 2) * (0.3048 if depth == "M" else 1)
    values = LEVELS / (100 if porosity == "V/V" else 1)
    head = (
        f"~V\nVERS. {version} :\nWRAP. {wrap} :\n~W\nSTRT.{depth} {depths[0]:.4f} :\n"
        f"STOP.{depth} {depths[-1]:.4f} :\nNULL. -999.25 :\n"
        f"~C\nDEPT.{depth} :\nNPHI.{porosity} :\nlabel. :\n~A\n"
    )
    gap = "\n" if wrap == "YES" else " "
    rows = zip(depths, values, (ROWS == "W") + 1, strict=True)
    return head + "".join(f"{d:.4f}{gap}{x:.5f} {rock}\n" for d, x, rock in rows)


def test_wells_in_other_units_give_the_same_model_and_keep_their_depths(vicinal):
    Path("wells").mkdir()
    Path("wells/a.las").write_text(las())
    results = []
    for text in las(), las("FT", "%", wrap="YES"):
        Path("wells/b.las").write_text(text)
        fit(vicinal, "wells")
        outputs = "-o", "out.csv", "--probabilities", "p.csv", "--intervals", "bouts.csv"
        vicinal.succeeds("predict", "m", "wells/b.las", *outputs)
        results.append(pd.read_csv("p.csv"))
    pd.testing.assert_frame_equal(*results, atol=1e-3)
    assert pd.read_csv("bouts.csv")["start"].tolist() == list(range(1000, 1480, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (las().replace(" 2\n", "\n", 3), "line 13: this depth"),
        (las(wrap="YES").replace(" 2\n", "\n", 3), "line 16: this depth"),
        (las()[:-3], "line 252"),
        ("".join(las().splitlines(keepends=True)[:-1]), "cut short"),
        (las(version="3.0").replace("~A", "~Log_Data"), "is LAS 3.0"),
    ],
    ids=["short", "wrapped", "cut line", "cut rows", "version"],
)
def test_a_damaged_or_newer_well_log_is_refused(text, message):
    Path("a.las").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(Path("a.las"))


@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a.parquet", "a.xlsx", "a.csv.gz"])
def test_a_cut_file_is_refused(vicinal, model, name):
    table = pd.DataFrame({"time": np.arange(240) / 2, "EEG": LEVELS})
    writers = {"a.parquet": table.to_parquet, "a.xlsx": table.to_excel, "a.csv.gz": table.to_csv}
    writers.get(name, write_edf)(name)
    Path(name).write_bytes(Path(name).read_bytes()[:-12])
    assert "export it again" in vicinal.refuses("predict", model, name, "-o", "out.csv")


def test_a_long_gzip_file_that_is_damaged_is_refused():
    packed = gzip.compress(b"x,y\n" * 50)
    Path("a.csv.gz").write_bytes(packed[:10] + b"\xff" * 9 + packed[19:])
    with pytest.raises(InputError, match="damaged"):
        read_table(Path("a.csv.gz"))


def test_an_old_workbook_is_named(vicinal, model):
    for name in "a.xls", "a.xlsx":
        Path(name).write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
        said = vicinal.refuses("predict", model, name, "-o", "out.csv")
        assert "as .xlsx" in said
        assert "damaged" not in said


def night(first):
    """Write four hours in Berlin, with and without their zone."""
    times = pd.date_range(first, periods=241, freq="min", tz="UTC").tz_convert("Europe/Berlin")
    for name, own in ("zoned", times), ("local", times.tz_localize(None)):
        pd.DataFrame({"time": own[:-1], "x": LEVELS, "label": ROWS}).to_csv(
            f"{name}.csv", index=False
        )
        sheet = pd.DataFrame({"start": own[:-1:20], "end": own[20::20], "label": STAGES})
        sheet.to_csv(f"{name}-sheet.csv", index=False)


@pytest.mark.parametrize("first", ["2024-10-26 23:00", "2024-03-30 23:00", "2024-06-01"])
def test_local_times_need_their_zone(vicinal, first, monkeypatch):
    night(first)
    zone = "--timezone", "Europe/Berlin"
    fit(vicinal, "local.csv", "--intervals", "zoned-sheet.csv", "--lookahead", 0, *zone)
    for rows, sheet in ("local.csv", "zoned-sheet.csv"), ("zoned.csv", "local-sheet.csv"):
        assert "--timezone" in vicinal.refuses("evaluate", "m", rows, "--intervals", sheet)
        assert score(vicinal, "m", rows, "--intervals", sheet, *zone) == (1, 240)
    if first != "2024-06-01":
        assert "--timezone" in vicinal.refuses("predict", "m", "local.csv", "-o", "out.csv")
        assert piped(monkeypatch)[0] == 2
    vicinal.succeeds("predict", "m", "local.csv", "--intervals", "bouts.csv", *zone)
    bouts = pd.read_csv("bouts.csv")
    assert bouts["start"].tolist() == pd.read_csv("zoned-sheet.csv")["start"].tolist()
    assert set(bouts["duration"]) == {1200}
    assert pd.read_csv(piped(monkeypatch, *zone)[1])["predicted"].tolist() == ROWS.tolist()


def piped(monkeypatch, *options):
    output = io.TextIOWrapper(io.BytesIO())
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("local.csv").read_bytes())))
        patch.setattr(sys, "stdout", output)
        main(["predict", "m", "-", "-o", "-", *options])
    return stop.value.code, io.BytesIO(output.buffer.getvalue())


def test_only_some_rows_with_a_zone_are_refused():
    Path("a.csv").write_text("t\n2024-06-01 10:00+02:00\n2024-06-01 10:01\n")
    with pytest.raises(InputError, match=r"line 3.*states no time zone"):
        read_table(Path("a.csv"), ["t"]).positions("t")


def test_a_rate_that_cannot_be_resampled_is_refused(vicinal):
    write_edf("a.edf", annotations=notes())
    options = *QUICK[:-1], 2, "--lookahead", 0, "-o", "m"
    vicinal.succeeds("fit", "sequences", "a.edf", *options)
    for step, message in (500, "training's unit"), (5e-4, "training's unit"), (1, "a live model"):
        pd.DataFrame({"time": np.arange(240) * step, "EEG": LEVELS}).to_csv("a.csv", index=False)
        assert message in vicinal.refuses("predict", "m", "a.csv", "-o", "out.csv")


def test_bouts_count_only_time_that_has_rows(vicinal, model):
    table = pd.DataFrame({"time": np.arange(240) / 2, "EEG": LEVELS})
    table.drop([5, 6, 37, 38, 39, *range(62, 78)]).to_csv("a.csv", index=False)
    vicinal.succeeds("predict", model, "a.csv", "--intervals", "bouts.csv")
    bouts = pd.read_csv("bouts.csv")[["start", "end", "duration"]].to_numpy().tolist()
    assert bouts[:5] == [[0, 10, 9], [10, 18.5, 8.5], [20, 30, 10], [30, 31, 1], [39, 40, 1]]
    given = "predict", model, "a.csv", "--intervals", "bouts.csv", "--measure", "s.csv"
    assert "Leave out --measure" in vicinal.refuses(*given)
