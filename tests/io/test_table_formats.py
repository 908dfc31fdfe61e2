from datetime import datetime, timedelta

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vicinal.errors import InputError
from vicinal.io.tables.files import read_table, write_table

LABELS = ["007", "=1+1"]
RESULTS = pd.DataFrame({"predicted": LABELS})


def csv_table(folder, text):
    (folder / "t.csv").write_bytes(text.encode())
    return read_table(folder / "t.csv")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "tsv.gz", "parquet", "xlsx"])
def test_every_format_reads_back(tmp_path, suffix):
    write_table(tmp_path / f"o.{suffix}", csv_table(tmp_path, "x;c\n1,5;NA\n;01\n"), RESULTS)
    table = read_table(tmp_path / f"o.{suffix}")
    assert table.feature("x").fillna(-1).tolist() == [1.5, -1]
    assert table.text("c").tolist() == ["NA", "01"]
    assert table.text("predicted").tolist() == LABELS


def test_a_csv_keeps_its_conventions(tmp_path):
    source = csv_table(tmp_path, "\ufeffx;y\n1,5;2\n")
    write_table(tmp_path / "o.csv", source, pd.DataFrame({"a": [0.25], "b": 0.75}), alone=True)
    assert (tmp_path / "o.csv").read_bytes() == "\ufeffa;b\n0,25;0,75\n".encode()


@pytest.mark.parametrize("cells", ["1,234", "1,5;b\n1.234", "1.234,5"])
def test_doubtful_numbers_are_refused(tmp_path, cells):
    with pytest.raises(InputError, match="column 'x'"):
        csv_table(tmp_path, f"x;y\n{cells};a\n").feature("x")


def test_a_column_may_settle_day_and_month(tmp_path):
    dates = csv_table(tmp_path, "t\n01.02.2024\n31.01.2024\n").positions("t")
    assert dates.tolist() == [datetime(2024, 2, 1), datetime(2024, 1, 31)]


def test_types_are_kept(tmp_path):
    day = datetime(2024, 1, 31)
    typed = pa.table({"n": pa.array([1, None], pa.int16()), "t": [day, day]})
    pq.write_table(typed, tmp_path / "t.parquet")
    for name in "o.parquet", "o.xlsx":
        write_table(tmp_path / name, read_table(tmp_path / "t.parquet"), RESULTS)
    assert pq.read_table(tmp_path / "o.parquet").select(["n", "t"]).equals(typed)
    sheet = openpyxl.load_workbook(tmp_path / "o.xlsx", data_only=True).active
    assert list(sheet.values)[1:] == [(1, day, "007"), (None, day, "=1+1")]


@pytest.mark.parametrize(("sheets", "message"), [(1, "A2: the formula"), (2, "2 filled sheets")])
def test_an_unclear_workbook_is_refused(tmp_path, sheets, message):
    book = openpyxl.Workbook()
    for _ in range(sheets):
        book.create_sheet()["A2"] = "=1+1"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "t.xlsx")


def test_a_sheets_text_may_have_decimal_commas(tmp_path):
    columns = {"x": ["1,5", "-999,25", 2], "y": [1.234, 2, 3], "z": ["1,234", "2", "3"]}
    pd.DataFrame(columns).to_excel(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", missing=["-999.25"])
    assert table.feature("x").fillna(-1).tolist() == [1.5, -1, 2]
    assert table.feature("y").tolist() == [1.234, 2, 3]
    with pytest.raises(InputError, match="'1,234'"):
        table.feature("z")


def test_parquets_bytes_and_single_precision_are_what_a_csv_has(tmp_path):
    columns = {"kind": ["café".encode(), b"it's"], "grade": pa.array([0.1, 2.3], pa.float32())}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.text("kind").tolist() == ["café", "it's"]
    assert table.text("grade").tolist() == ["0.1", "2.3"]
    for name, values in pa.table(columns).to_pydict().items():
        learned_by_the_first_release = list(map(str, values))
        known = table.text(name, learned_by_the_first_release)
        assert known.tolist() == learned_by_the_first_release


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_durations_put_rows_in_order(tmp_path, suffix):
    times, path = [timedelta(hours=hours) for hours in (240, 9, 24, 0.5)], tmp_path / f"t.{suffix}"
    if suffix == "xlsx":
        book = openpyxl.Workbook()
        for value in "t", *times:
            book.active.append([value])
        book.save(path)
    else:
        getattr(pd.DataFrame({"t": times}), f"to_{suffix}")(path)
    positions = read_table(path).positions("t")
    assert (positions - positions.min() + times[-1]).tolist() == times


@pytest.mark.parametrize("cells", ["23:59:00\n00:01:00", "1 days 00:00:00\n5"])
def test_a_clock_or_a_duration_without_a_unit_is_refused(tmp_path, cells):
    with pytest.raises(InputError, match="is no number or whole date"):
        csv_table(tmp_path, f"t\n{cells}\n").positions("t")
