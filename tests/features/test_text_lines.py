import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

from vicinal.errors import InputError
from vicinal.features import TextLines

LINES = ["Dear all,", "", "> > is it 9:30?", "\tÉté 2024", "--------"]


def attributes(line):
    return TextLines().transform([line]).iloc[0]


def test_every_attribute_of_one_line():
    found = attributes("> >   Call Bo at 9:30?  ")
    assert len(found) == 24
    assert found[found != 0].to_dict() == {
        "length": 24,
        "text_length": 16,
        "words": 4,
        "quote_depth": 2,
        "indent": 2,
        "alpha_share": 8 / 16,
        "digit_share": 3 / 16,
        "upper_share": 2 / 16,
        "punct_share": 2 / 16,
        "starts_upper": 1,
        "ends_question": 1,
        "has_time": 1,
        "capitalized_share": 2 / 4,
    }


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("blank", ">  \t", "."),
        ("starts_upper", "  Ωμέγα", "ωμέγα"),
        ("starts_digit", " 1. First", "a1"),
        ("ends_comma", "Hi, \r", "Hi, you"),
        ("ends_period", "終わり。", "a.b"),
        ("ends_question", "Why?\r\n", "? no"),
        ("ends_colon", "She wrote:", "a: b"),
        ("has_at", "to me@example.org", "at"),
        ("has_url", "see https://example.org", "a/b"),
        ("starts_field", "Reply-To: me", "https://example.org"),
        ("has_time", "at 23:59:01", "scale 1:100"),
        ("has_rule", "____Original", "a - b -- c"),
        ("has_phone", "+1 (555) 010-0199", "2024-01-02"),
        ("has_tab", "a\tb", "a  b"),
    ],
)
def test_flags(name, yes, no):
    assert TextLines().transform([yes, no])[name].tolist() == [1, 0]


@pytest.mark.parametrize("word", ["Ærø", "слово", "文字", "हिन्दी", "e\u0301"])
def test_letters_of_any_script_are_letters(word):
    assert attributes(word).alpha_share == 1


def test_tabs_indent_to_the_next_stop():
    assert TextLines().transform(["\tx", "  \t x", " \t "]).indent.tolist() == [8, 9, 0]


@pytest.mark.parametrize(
    ("line", "same"),
    [(None, ""), (np.nan, ""), (pd.NA, ""), ("\r\n", ""), ("a.\r", "a."), (42, "42")],
)
def test_missing_values_line_endings_and_numbers(line, same):
    assert attributes(line).equals(attributes(same))


def test_a_line_depends_on_no_other():
    expected = [attributes(line) for line in LINES]
    np.testing.assert_array_equal(TextLines().transform(LINES), expected)


@pytest.mark.parametrize(
    "wrap",
    [iter, np.array, pd.Series, pd.DataFrame, lambda lines: pd.Series(lines, dtype="category")],
)
def test_any_container_will_do(wrap):
    assert TextLines().transform(wrap(LINES)).equals(TextLines().transform(LINES))


def test_no_lines_give_an_empty_table():
    assert TextLines().transform([]).shape == (0, 24)


@pytest.mark.parametrize("columns", ["line", ["line"]])
def test_it_works_in_a_column_transformer(columns):
    table = pd.DataFrame({"line": LINES, "page": 1}, index=[9, 3, 5, 1, 0])
    both = ColumnTransformer([("text", TextLines(), columns)], remainder="passthrough")
    found = both.set_output(transform="pandas").fit_transform(table)
    assert found.index.equals(table.index)
    assert found.columns[0] == "text__length"
    np.testing.assert_array_equal(found.iloc[:, :24], make_pipeline(TextLines()).transform(LINES))


@pytest.mark.parametrize("unit", [" ", "> ", "a", "1 (", "1234567x", "-=", "1:"])
def test_a_very_long_line_is_described(unit):
    line = unit * 100_000 + "!"
    assert attributes(line).length == len(line)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("one\ntext", "splitlines"),
        (None, "list of lines"),
        ([b"bytes"], "Decode"),
        ([["a"], ["b", "c"]], "one column"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), "one column"),
    ],
)
def test_what_is_not_lines_is_refused(bad, message):
    with pytest.raises(InputError, match=message):
        TextLines().transform(bad)
