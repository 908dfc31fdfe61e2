import gzip

import numpy as np
import pandas as pd
import pytest

from vicinal.errors import InputError
from vicinal.io.tables import csv
from vicinal.io.tables.files import read_table, write_table, write_values


@pytest.fixture
def table_of(tmp_path):
    def read(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name)

    return read


@pytest.fixture
def column_of(table_of):
    return lambda *cells: table_of("id,x\n" + "".join(f'a,"{cell}"\n' for cell in cells))


@pytest.mark.parametrize(
    "content",
    [
        "x,label\n1.5,a\n-2,b\n",
        "\ufeffx,label\r\n1.5,a\r\n-2,b",
        "x;label\n1.5;a\n-2;b\n",
        "x\tlabel\n1.5\ta\n-2\tb\n",
        '\n X , "Label"\n 1.5 , "a"\n\n,\n-2,b \n',
        ",x,label,\n0,1.5,a,\n1,-2,b,\n",
    ],
)
def test_common_ways_of_saving_read_alike(table_of, content):
    table = table_of(content)
    assert len(table.columns) == 2
    assert table.feature("x").tolist() == [1.5, -2]
    assert table.text("label").tolist() == ["a", "b"]


def test_gzip(table_of):
    assert table_of(gzip.compress(b"x\n3\n"), "t.CSV.GZ").numbers("x").tolist() == [3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no data"),
        ("x,label\n", "no data"),
        ("x,label\n1,a\n2,b\nThe end\n", "line 4: 1 cells.*notes"),
        ("x,label\n1.5,a,b\n2.5,c,d\n", "line 2: 3 cells"),
        ("x,label\n1,5,\n2,6,\n", "line 2: 3 cells"),
        ("x,label\n1,a\n2\n", "line 3: 1 cells"),
        ('x,label\n1,"a\n2,b\n', "line 2.*quotation"),
        ("x,x\n1,2\n", "2 columns called 'x'"),
        ("x\ngrès\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_broken_layout_is_refused(table_of, content, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        table_of(content)


@pytest.mark.parametrize(
    "content",
    [
        '\nline,label\n  a ,x\n,\n\n" ",y\n\tb,y\n',
        'line\r\n  a \r\n\r\n \r\n"\tb"\r\n',
    ],
)
def test_raw_lines_keep_their_indentation_and_blanks(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content.encode())
    table = read_table(tmp_path / "t.csv", holds_lines=True)
    assert table.lines("Line").tolist() == ["  a ", "", " ", "\tb"]


def test_spaces_after_separators_are_not_taken_for_indentation(tmp_path):
    (tmp_path / "t.csv").write_text("label, line\nx, a\n")
    with pytest.raises(InputError, match="line 1: spaces follow"):
        read_table(tmp_path / "t.csv", holds_lines=True)


def test_labels_stay_as_typed(column_of):
    labels = column_of("NA", "None", "007", "-1", "").text("x")
    assert labels.tolist() == ["NA", "None", "007", "-1", None]


def test_missing_numbers(column_of):
    values = column_of("1e3", "", "NA", "nan", "#N/A").feature("x")
    np.testing.assert_array_equal(values, [1000] + [np.nan] * 4)


@pytest.mark.parametrize("cells", [("red", "blue", "NA", "3"), ("1st", "2nd"), ("1-5", "6-10")])
def test_categories_stay_as_typed(column_of, cells):
    assert column_of(*cells).feature("x").tolist() == list(cells)


@pytest.mark.parametrize(
    ("cells", "line"),
    [
        (("1,5", "2,5"), 2),
        (("1", "2", "oops"), 4),
        (("1", "oops"), 3),
        (("1", "2", "?", "?", "?"), 4),
        (("1", "inf"), 3),
        (("5%", "7%"), 2),
        (("3 kg", "4 kg"), 2),
        (("2024-01-01", "2024-01-02"), 2),
    ],
)
def test_numbers_are_never_taken_for_categories(column_of, cells, line):
    with pytest.raises(InputError) as caught:
        column_of(*cells).feature("x")
    assert f"line {line}, column 'x': {cells[line - 2]!r}" in str(caught.value)


def test_line_numbers_count_blank_lines_and_line_breaks_in_cells(table_of):
    with pytest.raises(InputError, match="line 5"):
        table_of('x,note\n1,"two\nlines"\n\nbad,\n').numbers("x")


@pytest.mark.parametrize(
    "cells",
    [
        ("10", "9.5"),
        ("1 Feb 2024", "31 Jan 2024"),
        ("1700000000000000001", "1700000000000000000"),
        ("2024-02-01", "2024-01-31 23:00"),
        ("2024-10-27T02:10+01:00", "2024-10-27T02:50+02:00"),
    ],
)
def test_order_is_by_value(column_of, cells):
    later, earlier = column_of(*cells).positions("x")
    assert earlier < later


@pytest.mark.parametrize("cells", [("01/02/2024", "02/02/2024"), ("1", ""), ("1", "2", "x")])
def test_an_unclear_order_is_refused(column_of, cells):
    with pytest.raises(InputError, match=r"line \d, column 'x'"):
        column_of(*cells).positions("x")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    formulas, harmless = ["=1+1", "@a", "+a", "-1+a", "'=a"], ["-1", "-2.5e-3", "-", "'a", "a=b"]
    write_values(tmp_path / "t.csv", pd.DataFrame({"x": formulas + harmless}))
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines == ["x", *("'" + each for each in formulas), *harmless]
    assert read_table(tmp_path / "t.csv").text("x").tolist() == formulas + harmless


@pytest.mark.parametrize("chunk", [1, 16, 2**17])
def test_a_long_file_reads_alike_wherever_its_chunks_end(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(csv, "_LONG", 1)
    monkeypatch.setattr(csv, "_CHUNK", chunk)
    plain, last = "1,5;007\n" * 200, '2;"two\nlines"\n\nx;note\n3;=a\n1.234;b\n'
    (tmp_path / "t.csv").write_bytes(f"\ufeffx;note\n{plain}{last}".encode())
    table = read_table(tmp_path / "t.csv", ["x"])
    notes = table.text("note").iloc[-4:]
    assert notes.to_dict() == {201: "007", 202: "two\nlines", 206: "=a", 207: "b"}
    with pytest.raises(InputError, match=r"line 207, column 'x': '1\.234'"):
        table.numbers("x")
    shares = pd.DataFrame({"a": np.full(len(table.index), 0.25)})
    write_table(tmp_path / "all.csv", table, shares)
    write_table(tmp_path / "alone.csv", table, shares, alone=True)
    end = '1,5;007;0,25\n2;"two\nlines";0,25\n3;\'=a;0,25\n1.234;b;0,25\n'
    assert (tmp_path / "all.csv").read_text("utf-8").endswith(end)
    assert (tmp_path / "alone.csv").read_text("utf-8") == "\ufeffa\n" + "0,25\n" * 203
