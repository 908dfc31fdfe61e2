import numpy as np
import openpyxl
import pandas as pd
import pytest

from vicinal.errors import InputError
from vicinal.io.inputs import read_groups
from vicinal.io.tables.columns import feature_names
from vicinal.io.tables.files import read_table, write_table
from vicinal.tagging.training_files import read_hierarchy, read_tags


@pytest.fixture
def table_of(tmp_path):
    def read(content, name="t.csv", wanted=("label",), **options):
        (tmp_path / name).write_bytes(content.encode())
        return read_table(tmp_path / name, wanted, **options)

    return read


@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
@pytest.mark.parametrize(
    "content",
    [
        "x\tlabel\n1.5\ta\n-2\tb\n",
        "   x   label \n 1.5   a \n-2     b \n",
        "x,label\n1.5,a\nx,label\n-2,b\n",
        "# x label\n1.5 a\n-2 b\n",
        '"","x","label"\n"1",1.5,"a"\n"2",-2,"b"\n',
        '"x" "label"\n"1" 1.5 "a"\n"2" -2 "b"\n',
        "x\tlabel\nr1\t1.5\ta\nr2\t-2\tb\n",
        "x,label\n1.5,a,\n-2,b,\n",
        "Unnamed: 0.1,Unnamed: 0,x,label\n0,7,1.5,a\n1,3,-2,b\n",
        "index,x,label\n7,1.5,a\n3,-2,b\n",
        "sep=;\r\nx;label\r\n1,5;a\r\n-2;b\r\n",
        "sep=|\nx|label\n1.5|a\n-2|b\n",
        "March, site 2, run 3\nx;label\n1,5;a\n-2;b\n",
        "Label,\n,\nx,label\n1.5,a\n-2,b\n",
        "# Site,north\n# Rate,50\nx,label\n1.5,a\n-2,b\n",
        "x,label\n1.5,a\n−2,b\n",
        "x,label,,,\n1.5,a,p,q,r\n-2,b,p,q,r\n",
    ],
)
def test_ways_of_saving_read_alike(table_of, content, name):
    table = table_of(content, name)
    assert feature_names(table, ["label"]) == ["x"]
    assert table.feature("x").tolist() == [1.5, -2]
    assert table.text("label").tolist() == ["a", "b"]


@pytest.mark.parametrize("name", ['"Temp, max, C"', "Temp, max"])
def test_commas_in_a_name_are_no_delimiters(table_of, name):
    assert table_of(f"{name};label\n1,5;a\n").numbers(name.strip('"')).tolist() == [1.5]


def test_a_mistaken_name_makes_no_row_the_header(table_of):
    table = table_of("Survey,,\nx,y,rock\n1,2,sand\n3,4,sand\n", wanted=["sand"])
    assert (table.columns, table.lines_above) == (["x", "y", "rock"], (1,))


def test_decimal_commas_in_one_column_are_no_row_names(table_of):
    with pytest.raises(InputError, match="line 2: 2 cells"):
        table_of("x\n1,5\n2,5\n", wanted=["x"])


@pytest.mark.parametrize("columns", ["w,label", "label,w", "w,v,label", "w"])
@pytest.mark.parametrize(
    "words", [['"', "so", '"', "said"], ["so", '"', "said"], ['"So', "it", 'is"', '"', '"']]
)
def test_bare_quotation_marks_are_text(table_of, columns, words):
    names = columns.split(",")
    rows = [names, *(["N" if name == "label" else word for name in names] for word in words)]
    table = table_of("".join("\t".join(row) + "\n" for row in rows), "t.tsv", ["w"])
    assert table.text("w").tolist() == words


def test_lone_quotation_marks_swallow_no_rows_of_a_csv(table_of):
    assert table_of('w,label\n",P\nso,V\n",P\n').text("w").tolist() == ['"', "so", '"']


@pytest.mark.parametrize("columns", [["w", "label"], ["label", "w"], ["w"]])
@pytest.mark.parametrize("words", [['"', '"', 'a "b"'], ["a\tb"], ["a\nb", "c\n\td\n\te\n\tf"]])
def test_a_quoted_tsv_stays_quoted(table_of, columns, words):
    content = pd.DataFrame({"w": words, "label": "N"})[columns].to_csv(sep="\t", index=False)
    assert table_of(content, "t.tsv", ["w"]).text("w").tolist() == words


def test_rs_escaped_quotation_marks(table_of):
    table = table_of('"w" "label"\n"1" "\\"" "P"\n"2" "so be it" "V"\n', "t.txt")
    assert table.text("w").tolist() == ['"', "so be it"]


def test_whole_numbers_are_one_value_and_codes_stay_apart(table_of):
    table = table_of("label\n1\n1.0\n1.000e+00\n01\n1.1\n1.10\n1E3\n")
    expected = ["1", "1", "1", "01", "1.1", "1.10", "1E3"]
    assert table.text("label").tolist() == table.groups("label").tolist() == expected
    assert table_of("x;label\n1,5;2,0\n").text("label", ["2.0"]).tolist() == ["2.0"]


def test_differences_that_nobody_sees_make_no_category(table_of):
    labels = table_of("label\ngrès fin\ngre\u0300s\xa0fin\n").text("label")
    assert labels.tolist() == ["grès fin"] * 2


def test_markers_are_missing_however_they_are_spelled(table_of, tmp_path):
    content = "x;t;label\n-999,2500;0;a\n?;1;-999,25\n0,5;-999,25;?\n"
    table = table_of(content, missing=["-999.25", "?", "0"])
    np.testing.assert_array_equal(table.feature("x"), [np.nan, np.nan, 0.5])
    assert table.text("label").tolist() == ["a", None, None]
    with pytest.raises(InputError, match=r"line 4, column 't'.*means missing"):
        table.positions("t")
    pd.DataFrame({"x": np.float32([-999.9, 1])}).to_parquet(tmp_path / "t.parquet")
    values = read_table(tmp_path / "t.parquet", missing=["-999.9"]).numbers("x")
    np.testing.assert_array_equal(values, [np.nan, 1])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([5, 3]),
        pd.Index([5.5, 3], name="depth"),
        pd.RangeIndex(2, name="depth"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=[None, None]),
    ],
)
def test_parquets_index_is_no_feature_but_may_have_a_role(tmp_path, index):
    pd.DataFrame({"x": [1.5, 2]}, index).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert feature_names(table, []) == ["x"]
    assert index.name is None or table.positions(index.name).tolist() == index.tolist()


def test_a_sheet_with_notes_a_title_an_index_and_merged_labels(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Survey"], [], [None, "x", "label"], [0, 1.5, 1.0, None, "see log"], [1, 2]:
        book.active.append(row)
    book.active.merge_cells("C4:C5")
    book.create_sheet("Read me", 0).append(["Logged in March"])
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", ["label"])
    write_table(tmp_path / "o.parquet", table, pd.DataFrame({"predicted": ["a", "b"]}))
    for each in table, read_table(tmp_path / "o.parquet"):
        assert feature_names(each, ["label", "predicted"]) == ["x"]
        assert each.text("label").tolist() == ["1", "1"]


def test_numbered_tags_meet_their_hierarchy(table_of, tmp_path):
    pd.DataFrame({"id": [1.0, 2, 3], "parent": [None, 1, 1]}).to_csv(tmp_path / "h.csv")
    tree = read_hierarchy(tmp_path / "h.csv")
    assert tree.nodes == ["1", "1/2", "1/3"]
    table = table_of("label\n2.0\n1/3.0|2\n-9\n", missing=["-9"])
    assert read_tags(table, "label", False, tree)[1] == [{"2"}, {"1/3", "2"}]
    pd.DataFrame({"label": [["a", "b/c"]]}).to_parquet(tmp_path / "t.parquet")
    assert read_tags(read_table(tmp_path / "t.parquet"), "label", False)[1] == [{"a", "b/c"}]


def test_numbered_groups_and_files(tmp_path):
    (tmp_path / "g.txt").write_text("Donors\nfile\tgroup\n1.0\t7\n2.0.png\t7.0\n")
    images = [tmp_path / "1.png", tmp_path / "2.0.png"]
    assert read_groups(tmp_path / "g.txt", images) == ["7", "7"]


def test_numpys_mark_is_no_part_of_the_first_name(table_of):
    assert table_of("# label,x\n1,2\n").text("label").tolist() == ["1"]


@pytest.mark.parametrize(
    ("first", "second", "seconds"),
    [
        ("20.01.2024", "20.01.2024 06:00", 21_600),
        ("1/20/2024 11:59 AM", "1/20/2024 1:00:00 PM", 3660),
        ("05.03.2024 10:00:00", "05.03.2024 10:00:00.25", 0.25),
    ],
)
def test_times_as_spreadsheets_and_loggers_write_them(table_of, first, second, seconds):
    times = table_of(f"time,label\n{first},a\n{second},b\n").positions("time")
    assert times.diff().iloc[1].total_seconds() == seconds


def test_a_tag_with_a_decimal_comma_is_its_whole_number(table_of):
    table = table_of("x;label\n0,5;1,0\n1,5;2,0\n")
    assert read_tags(table, "label", False)[1] == [{"1"}, {"2"}]
    assert read_tags(table, "label", False, known=["1,0"])[1] == [{"1,0"}, {"2"}]


def test_a_nul_character_does_not_cut_a_number_short(table_of):
    with pytest.raises(InputError, match=r"line 2, column 'x': '1\\x005' is not"):
        table_of("x,label\n1\x005,a\n2,b\n3,a\n").numbers("x")
