"""A table from any file, and the reading of its columns as numbers, dates, categories or labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from functools import reduce
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median
from typing import Any, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.spelling import Speller, is_among

TOP_ROWS = 200  # The header is one of these.
MISSING_NUMBERS = ("", "NA", "N/A", "#N/A", "NaN", "NULL", "None")  # in any case
# A comma that can't be setting off thousands, as that of 1,234 may.
DECIMAL_COMMA = r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+(?:[eE][-+]?\d+)?"
ZONE = r"[T\s]\d[\d:.,]*\s?(?:Z|[-+]\d\d(?::?\d\d)?)\s*$"  # at the end of a date and time
# Numbers as people dress them up (1,5  1 000  $3  12%  (4)  3.5 kg), and dates and times.
_NUMBER_LIKE = (
    r"[-+−–('$€£¥<>~\s]*[.,]?\d[\d.,'’\s\xa0\u202f]*(?:[eE][-+]?\d+)?(?:[-%)$€£¥°]|\s\S+)?"
    r"|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|\d{1,2}:\d\d.*"
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAYS = r"-?\d+ days?\b"
# What pandas and readr call the row numbers of a file that they read and saved again.
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.1")
_NO_NUMBER = (
    "is not a plain, finite number. Write numbers like 1234.5, with one decimal mark throughout, "
    "no thousands separators and no units, and leave missing ones empty or name them with --missing"
)
_OR_CATEGORIES = "If the column holds categories, start them with a letter; --drop leaves it out"


@dataclass(frozen=True, eq=False)
class Table:
    """A file's rows, indexed by their line numbers.

    A column is returned with the same index and, but by `lines`, without spaces around its cells.
    Where ``values`` holds numbers or dates, they are taken as they are. Any other column is read
    from its text, each distinct cell once, and a fault is named by its line.
    """

    name: str
    values: pd.DataFrame
    _: KW_ONLY
    is_typed: bool = False  # whether the file itself says which cells are numbers
    is_digitized: bool = False  # The numbers are scaled integers, whose last digits mean nothing.
    delimiter: str = ","
    has_bom: bool = False
    has_decimal_commas: bool = False
    lines_above: tuple[int, ...] = ()  # those of a title, which is left out
    declared_index: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # what stands for an empty cell
    roles: Mapping[str, str] = field(default_factory=dict)  # columns by the format's use of them
    has_features: bool = True  # False where the other columns are all annotations
    intervals: "Table | None" = None  # a recording's own labels
    units: Mapping[str, str] = field(default_factory=dict)  # by column, as the header states them
    start: datetime | None = None  # the local time from which its seconds count
    seconds: float = 0  # how long that recording is
    other_dates: tuple[str, ...] = ()  # of the file's other pieces, which tell days from months

    @property
    def index(self) -> pd.Index:
        return self.values.index

    @property
    def header(self) -> list[str]:
        """The names as typed, including the empty ones."""
        return list(self.values.columns)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that have one."""
        return [name.strip() for name in self.header if name.strip()]

    @property
    def index_columns(self) -> list[str]:
        """The named columns that hold a data frame's index, which is no feature."""
        return [
            name
            for name in self.columns
            if name in self.declared_index
            or _INDEX_NAME.fullmatch(name)
            or (name in ("index", "level_0") and self._numbers_rows(name))
        ]

    @property
    def cells(self) -> pd.DataFrame:
        """Every cell as text, which takes much memory if the table is long."""
        return self.text_at(self.index, range(len(self.header)))

    def text_at(self, lines: pd.Index, positions: Sequence[int]) -> pd.DataFrame:
        """Return the cells on these lines, in the columns at these positions, as text."""
        columns = [_column_as_text(self.values.iloc[:, each].loc[lines]) for each in positions]
        return pd.concat(columns, axis=1)

    def typed(self, like: Sequence[np.dtype[Any]] = ()) -> pd.DataFrame:
        """Return the cells in the file's types. Of text, columns of plain numbers are numbers.

        A piece of a file can be typed ``like`` the whole.
        """
        if self.is_typed:
            return self.values
        columns = []
        for (_, cells), dtype in zip_longest(self.cells.items(), like):
            if dtype == np.dtype(object):
                columns.append(cells)
                continue
            plain = self._with_points(cells.str.strip())
            # Codes such as 007, and those too long for a float, stay text.
            if plain.str.fullmatch(r"|-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]\d+)?").all():
                cells = pd.to_numeric(plain)
            columns.append(cells if dtype is None else cells.astype(dtype))
        return pd.concat(columns, axis=1)

    def joined(self, pieces: Iterable[Self]) -> Self:
        """Return one table of some ``pieces`` of the file that this is a piece of."""
        return replace(self, values=pd.concat([piece.values for piece in pieces]))

    def with_rows(self, is_kept: pd.Series | NDArray) -> Self:
        return replace(self, values=self.values[is_kept])

    def without_rows(self, row: Sequence[str]) -> Self:
        """Leave out the rows that have these words, or these empty cells, but for spaces."""
        lacks_numbers = np.ones(len(self.index), bool)  # Only such rows' text must be read.
        for _, values in self.values.items():
            if values.dtype.kind in "iuf":
                lacks_numbers &= np.isnan(values.to_numpy(float, na_value=np.nan))
        lines = self.index[lacks_numbers]
        for position, cell in enumerate(row):
            if len(lines):
                found = self.text_at(lines, [position]).iloc[:, 0]
                lines = lines[found.str.strip() == cell.strip()]
        return self.with_rows(~self.index.isin(lines)) if len(lines) else self

    def without_empty_rows(self) -> Self:
        return self.without_rows([""] * len(self.header))

    def find(self, column: str) -> str | None:
        """Return the table's spelling of a column's name, which may differ in case."""
        if column in (names := self.columns):
            return column
        alike = [name for name in names if folded(name) == folded(column)]
        return alike[0] if len(alike) == 1 else None

    def require(self, column: str, remedy: str = "Add the column or correct the name.") -> str:
        found = self.find(column)
        if found is None:
            raise InputError(
                f"{self.name} has no column {column!r}. Its header names "
                f"{', '.join(map(repr, self.columns))}. {remedy}"
            )
        return found

    def lines(self, column: str, count: int | None = None) -> pd.Series:
        """Read raw text, in which indentation and blank lines mean something, or its start."""
        name = self.require(column)
        position = [each.strip() for each in self.header].index(name)
        return self.text_at(self.index[:count], [position]).iloc[:, 0].rename(name)

    def as_typed(self, column: str, known: Iterable[Any] = ()) -> pd.Series:
        """Read text as it is, but for 1,0 next to decimal commas. A missing cell is empty."""
        cells, codes = self._distinct(column)
        return self._spread(self._whole(self._present(cells), list(known)), codes)

    def text(self, column: str, known: Iterable[Any] = ()) -> pd.Series:
        """Read labels or categories, so that 1.0 is 1, and each is spelled as it is ``known``."""
        cells, codes = self._distinct(column)
        return self._spread(self._spelled(self._present(cells), list(known)), codes)

    def identifiers(self, column: str) -> pd.Series:
        """Read text that every row must have, as typed."""
        cells, codes = self._distinct(column)
        self._check_filled(cells)
        return self._spread(cells, codes)

    def groups(self, column: str) -> pd.Series:
        """Read which rows belong together, so that 1.0 is 1."""
        cells, codes = self._distinct(column)
        self._check_filled(cells)
        return self._spread(self._spelled(cells, []), codes)

    def numbers(self, column: str) -> pd.Series:
        """Read floats, which are NaN where a cell is missing."""
        return self._numbers(column, or_categories=False)

    def feature(self, column: str) -> pd.Series:
        """Read numbers if the column is mostly that, else categories."""
        return self._numbers(column, or_categories=True)

    def positions(self, column: str) -> pd.Series:
        """Read numbers, dates or durations that put the rows in order. Zoned dates become UTC."""
        values = self._plain(column, "iufM")
        if values is not None and not (values.hasnans or _has_markers(values, self._row_markers)):
            return values
        cells, codes = self._distinct(column)
        self._check_filled(cells)
        # Not through floats, which would merge timestamps in nanoseconds.
        values = pd.to_numeric(self._with_points(cells), errors="coerce")
        # Times that count no days may be a clock's, which starts again at midnight.
        if values.isna().any() and cells.str.match(_DAYS).any():
            values = pd.Timestamp(0) + pd.to_timedelta(cells.where(values.isna()), errors="coerce")
        elif values.isna().to_numpy()[codes].mean() > 0.5:
            dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
            if dates.isna().all():
                dates = _local_dates(pd.concat([cells, pd.Series(self.other_dates, dtype=object)]))
                dates = dates.iloc[: len(cells)]
            values, is_zoned = dates.dt.tz_localize(None), cells.str.contains(ZONE)
            self._refuse(
                cells,
                values.notna() & ~is_zoned & is_zoned.any(),
                "states no time zone, as other rows do. Give all of them their offset",
            )
        self._refuse(
            cells,
            ~np.isfinite(values) if values.dtype.kind == "f" else values.isna(),
            "is no number or whole date. Use numbers such as 1234.5 throughout, "
            "or dates such as 2024-01-31 13:45:00",
        )
        return self._spread(values, codes)

    def is_zoned(self, column: str) -> bool:
        """Tell whether a column of `positions` has dates with a time zone, and so gave UTC."""
        return bool(re.search(ZONE, self.lines(column, 1).item()))

    def is_local(self, column: str) -> bool:
        """Tell whether a column that gave dates has neither a time zone nor mere durations."""
        is_duration = re.match(_DAYS, self.lines(column, 1).item().strip())
        return not is_duration and not self.is_zoned(column)

    def _plain(self, column: str, kinds: str = "iuf") -> pd.Series | None:
        """Return the column in NumPy's types, if it has finite values of one of these kinds."""
        name = self.require(column)
        values = next((self.values[each] for each in self.values if each.strip() == name), None)
        if values is None or values.dtype.kind not in kinds:
            return None
        if values.dtype.kind == "M":
            dates = pd.to_datetime(values, utc=True).dt.tz_localize(None).rename(name)
            return dates.astype("datetime64[ns]" if dates.dt.unit == "ns" else "datetime64[us]")
        if values.dtype.kind in "iu" and not values.hasnans:
            return None if values.max() >= 2**63 else values.astype(np.int64).rename(name)
        floats = values.to_numpy(float, na_value=np.nan)
        if np.isinf(floats).any():
            return None
        return pd.Series(floats, self.index, name=name, copy=False)

    def _distinct(self, column: str) -> tuple[pd.Series, NDArray]:
        """Return each distinct cell at its first line, and each row's place among them."""
        cells = self.lines(column)
        return cells.drop_duplicates().str.strip().astype(object), pd.factorize(cells)[0]

    def _spread(self, distinct: pd.Series, codes: NDArray) -> pd.Series:
        """Give each row the value of its distinct cell."""
        values = distinct.to_numpy()[codes]
        return pd.Series(values, self.index, distinct.dtype, distinct.name, copy=False)

    def _numbers(self, column: str, or_categories: bool) -> pd.Series:
        if (values := self._plain(column)) is not None:
            if self.missing:
                values = values.mask(is_among(values, _as_points(self.missing)))
            return values.astype(float)
        cells, codes = self._distinct(column)
        cells = self._present(cells)
        values = pd.to_numeric(self._with_points(cells), errors="coerce").astype(float)
        is_blank = cells.str.lower().isin([each.lower() for each in MISSING_NUMBERS])
        unreadable = ~np.isfinite(values) & ~is_blank
        if or_categories and unreadable.any():
            is_number = values.notna() | cells.str.fullmatch(_NUMBER_LIKE)
            is_word, counts = unreadable & ~is_number, np.bincount(codes)
            # Distinct values count too: a sparse column may be mostly one word for "missing".
            has_more_words = cells[is_number].nunique() <= cells[is_word].nunique()
            if has_more_words and counts[is_number].sum() < counts[is_word].sum():
                return self._spread(self._spelled(cells, []), codes)
            self._refuse(cells, unreadable, f"{_NO_NUMBER}. {_OR_CATEGORIES}")
        self._refuse(cells, unreadable, _NO_NUMBER)
        return self._spread(values, codes)

    def _numbers_rows(self, column: str) -> bool:
        values = self._plain(column)
        if values is None:
            values = pd.to_numeric(self.lines(column), errors="coerce")
        return bool(values.is_unique and ((values >= 0) & (values % 1 == 0)).all())

    @property
    def _row_markers(self) -> list[str]:
        """Those that an identifier can't be. 0 or 999 may as well count sequences or seconds."""
        return [each for each in self.missing if not each.isdigit()]

    def _check_filled(self, cells: pd.Series) -> None:
        remedy = "Fill it in, or remove the row"
        self._refuse(cells, cells == "", f"is empty. {remedy}")
        self._refuse(cells, self._is_among(cells, self._row_markers), f"means missing. {remedy}")

    def _has_commas(self, cells: pd.Series) -> bool:
        """Where cells have types, a column of text says nothing of the others' decimal mark."""
        if not self.is_typed:
            return self.has_decimal_commas
        return "," in "".join(cells) and bool(cells.str.fullmatch(DECIMAL_COMMA).any())

    def _with_points(self, cells: pd.Series) -> pd.Series:
        if not "".join(cells).isascii():
            cells = cells.str.replace("−", "-")
        if not self._has_commas(cells):
            return cells
        # Next to decimal commas, the point of 1.234 may set off thousands: it must not parse.
        doubtful = cells.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}")
        return cells.str.replace(",", ".").mask(doubtful, cells.str.replace(".", " "))

    def _present(self, cells: pd.Series) -> pd.Series:
        return cells.mask(self._is_among(cells, self.missing), "")

    def _is_among(self, cells: pd.Series, markers: Sequence[str]) -> pd.Series:
        if not markers:
            return pd.Series(False, cells.index)
        pointed = cells.str.replace(",", ".") if self._has_commas(cells) else cells
        return cells.isin(markers) | is_among(pointed, _as_points(markers))

    def _spelled(self, cells: pd.Series, known: list[Any]) -> pd.Series:
        cells = self._whole(cells, known)
        return Speller(known).column(cells.where(cells != "", None))

    def _whole(self, cells: pd.Series, known: list[Any]) -> pd.Series:
        """Next to decimal commas, read 1,0 as 1, unless it is ``known`` like that."""
        if not self._has_commas(cells):
            return cells
        return cells.where(cells.isin(known), cells.str.replace(r"^(-?\d+),0+$", r"\1", regex=True))

    def _refuse(self, cells: pd.Series, wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            value = repr(cells[line]) if cells[line] else "the cell"
            raise InputError(f"{self.name}, line {line}, column {cells.name!r}: {value} {problem}.")


def _as_points(markers: Sequence[str]) -> list[str]:
    """A marker may have been typed for a table with decimal commas."""
    return [each.replace(",", ".") for each in markers]


def _has_markers(values: pd.Series, markers: list[str]) -> bool:
    if not markers:
        return False
    if values.dtype.kind != "M":
        return bool(is_among(values, _as_points(markers)).any())
    dates = pd.to_datetime(markers, format="ISO8601", errors="coerce", utc=True)
    return bool(values.isin(dates.tz_localize(None)).any())


def _local_dates(cells: pd.Series) -> pd.Series:
    """Read dates such as 31.01.2024, if only one order of day and month fits them all."""
    cells = cells.str.replace(r"^(\d+)[-./](\d+)[-./]", r"\1/\2/", regex=True)
    whole = []
    for day in "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d-%b-%Y":
        # Spreadsheets leave out the time at midnight, so its form may vary.
        readings = [
            pd.to_datetime(cells, format=day + time, errors="coerce", utc=True) for time in _TIMES
        ]
        dates = reduce(pd.Series.fillna, (each.dt.as_unit("us") for each in readings))
        if dates.notna().all():
            whole.append(dates)
    if whole and (whole[0] - whole[-1]).nunique() == 1:  # Within one day, either reading will do.
        return whole[0]
    return pd.Series(pd.NaT, cells.index, "datetime64[s, UTC]")


def text_of(value: Any) -> str:
    """Return a typed cell as a CSV file would have it."""
    if isinstance(value, float):
        return str(value).removesuffix(".0") if value == value else ""
    if isinstance(value, list | np.ndarray):  # Parquet's way to hold an item's tags
        return "|".join(map(text_of, value))
    if isinstance(value, bytes):  # Some programs don't declare their Parquet's text as such.
        with suppress(UnicodeDecodeError):
            return value.decode()
    return "" if pd.isna(value) is True else str(value)


def _column_as_text(values: pd.Series) -> pd.Series:
    codes, distinct = np.arange(len(values)), values
    if values.dtype != object:  # Among objects, True and 1 would count as one.
        with suppress(NotImplementedError):  # Arrow doesn't compare lists.
            codes, distinct = pd.factorize(values)
    texts = np.array([*map(text_of, distinct), ""], object)
    return pd.Series(texts[codes], values.index, object, values.name)


def folded(name: str) -> str:
    """Ignore case, and the mark with which NumPy's savetxt starts a header."""
    return normalize("NFC", name).strip().removeprefix("# ").casefold()


def names_all(row: Sequence[str], wanted: Collection[str]) -> bool:
    return bool(wanted) and set(map(folded, wanted)) <= set(map(folded, row))


def has_text(row: Iterable[str]) -> bool:
    return any(map(str.strip, row))


def header_line(rows: Mapping[int, Sequence[str]], wanted: Collection[str]) -> int | None:
    """Return the one line that names the ``wanted`` columns, else the first that is no title.

    >>> rows = {1: ["Survey", ""], 2: ["", ""], 3: ["x", "label"], 4: ["1", "a"]}
    >>> header_line(rows, ["label"]), header_line(rows, [])
    (3, 3)
    """
    top = {line: row for line, row in islice(rows.items(), TOP_ROWS) if has_text(row)}
    naming = [line for line, row in top.items() if names_all(row, wanted)]
    if len(naming) == 1 or not top:
        return next(iter(naming), None)
    # The first cell always counts, since an index column has no name.
    filled = {line: 1 + sum(bool(c.strip()) for c in row[1:]) for line, row in top.items()}
    usual = median(filled.values())
    return next(line for line, count in filled.items() if count > usual / 2)


def lines_above(rows: Mapping[int, Sequence[str]], header: int) -> tuple[int, ...]:
    return tuple(line for line, row in rows.items() if line < header and has_text(row))


def check_names(path: Path, header: Sequence[str]) -> None:
    for name, count in Counter(map(str.strip, header)).items():
        if name and count > 1:
            raise InputError(
                f"{path} has {count} columns called {name!r}. "
                "The header must give each column a name of its own."
            )
