"""A table of text, and the reading of its columns as numbers, dates, categories or labels."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any
from unicodedata import normalize

import numpy as np

from vicinal.errors import InputError
from vicinal.late import pd
from vicinal.spelling import Speller, is_among

TOP_ROWS = 200
MISSING_NUMBERS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
# Numbers as people dress them up (1,5  1 000  $3  12%  (4)  3.5 kg), and dates and times.
_NUMBER_LIKE = (
    r"[-+−–('$€£¥<>~\s]*[.,]?\d[\d.,'’\s\xa0\u202f]*(?:[eE][-+]?\d+)?(?:[-%)$€£¥°]|\s\S+)?"
    r"|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|\d{1,2}:\d\d.*"
)
# A comma that can't be setting off thousands, as that of 1,234 may.
_DECIMAL_COMMA = r"(?![-+]?[1-9]\d{0,2},\d{3}$)[-+]?\d*,\d+(?:[eE][-+]?\d+)?"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
ZONE = r"[T\s]\d[\d:.,]*\s?(?:Z|[-+]\d\d(?::?\d\d)?)\s*$"  # at the end of a date and time
_DAYS = r"-?\d+ days?\b"
# What pandas and readr call the row numbers of a file that they read and saved again.
_INDEX_NAME = re.compile(r"Unnamed: \d+(\.\d+)*|__index_level_\d+__|\.\.\.1")
LONG = 20_000  # rows


def folded(name: str) -> str:
    """Ignore case, and the mark with which NumPy's savetxt starts a header."""
    return normalize("NFC", name).strip().removeprefix("# ").casefold()


def names_all(row: Sequence[str], wanted: Collection[str]) -> bool:
    return bool(wanted) and set(map(folded, wanted)) <= set(map(folded, row))


def header_line(rows: Mapping[int, Sequence[str]], wanted: Collection[str]) -> int | None:
    """Return the one line that names the ``wanted`` columns, else the first that is no title.

    >>> rows = {1: ["Survey", ""], 2: ["", ""], 3: ["x", "label"], 4: ["1", "a"]}
    >>> header_line(rows, ["label"]), header_line(rows, [])
    (3, 3)
    """
    top = {line: row for line, row in islice(rows.items(), TOP_ROWS) if any(map(str.strip, row))}
    naming = [line for line, row in top.items() if names_all(row, wanted)]
    if len(naming) == 1 or not top:
        return next(iter(naming), None)
    # The first cell always counts, since an index column has no name.
    filled = {line: 1 + sum(bool(c.strip()) for c in row[1:]) for line, row in top.items()}
    usual = median(filled.values())
    return next(line for line, count in filled.items() if count > usual / 2)


def lines_above(rows: Mapping[int, Sequence[str]], header: int) -> tuple[int, ...]:
    return tuple(line for line, row in rows.items() if line < header and any(map(str.strip, row)))


def check_names(path: Path, header: Sequence[str]) -> None:
    for name, count in Counter(map(str.strip, header)).items():
        if name and count > 1:
            raise InputError(
                f"{path} has {count} columns called {name!r}. "
                "The header must give each column a name of its own."
            )


@dataclass(frozen=True)
class Table:
    """A file's cells as typed, indexed by their line numbers.

    Columns are returned with the same index and, but for `lines`, without spaces around values.
    """

    name: str
    cells: pd.DataFrame
    delimiter: str = ","
    has_bom: bool = False
    values: pd.DataFrame | None = None  # in the file's own types, if it has any
    lines_above: tuple[int, ...] = ()  # those of a title, which is left out
    declared_index: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # what stands for an empty cell
    roles: Mapping[str, str] = field(default_factory=dict)  # columns by the format's use of them
    has_features: bool = True  # False where the other columns are all annotations
    intervals: Table | None = None  # a recording's own labels
    units: Mapping[str, str] = field(default_factory=dict)  # by column, as the header states them
    start: datetime | None = None  # the local time from which its seconds count

    @property
    def index(self) -> pd.Index:
        return self.cells.index

    def whole(self) -> Table:
        """Return it with all of its ``cells``."""
        return self

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether a cell can only be a number with a decimal comma."""
        return self.delimiter != "," and any(
            cells.str.strip().str.fullmatch(_DECIMAL_COMMA).any() for _, cells in self.cells.items()
        )

    def _has_commas(self, cells: pd.Series) -> bool:
        """Where cells have types, a column of text says nothing of the others' decimal mark."""
        if self.values is None:
            return self.has_decimal_commas
        return "," in "".join(cells) and bool(cells.str.fullmatch(_DECIMAL_COMMA).any())

    def typed(self) -> pd.DataFrame:
        """Return the cells in the file's types. Of text, columns of plain numbers are numbers."""
        if self.values is not None:
            return self.values.loc[self.cells.index]
        columns = []
        for _, cells in self.cells.items():
            plain = self._with_points(cells.str.strip())
            # Codes such as 007, and those too long for a float, stay text.
            if plain.str.fullmatch(r"|-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]\d+)?").all():
                cells = pd.to_numeric(plain)
            columns.append(cells)
        return pd.concat(columns, axis=1)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that have one."""
        return [name.strip() for name in self.cells.columns if name.strip()]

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

    def _numbers_rows(self, column: str) -> bool:
        cells = self._spelled(self._stripped(column))
        return bool(cells.is_unique and cells.str.isdigit().eq(True).all())

    def without_empty_rows(self) -> Table:
        return self.with_rows(self.cells.map(str.strip).ne("").any(axis=1))

    def with_rows(self, is_kept: pd.Series) -> Table:
        return replace(self, cells=self.cells[is_kept])

    def find(self, column: str) -> str | None:
        """Return the table's spelling of a column's name, which may differ in case."""
        if column in self.columns:
            return column
        alike = [name for name in self.columns if folded(name) == folded(column)]
        return alike[0] if len(alike) == 1 else None

    def require(self, column: str, remedy: str = "Add the column or correct the name.") -> str:
        found = self.find(column)
        if found is None:
            raise InputError(
                f"{self.name} has no column {column!r}. Its header names "
                f"{', '.join(map(repr, self.columns))}. {remedy}"
            )
        return found

    def text(self, column: str, known: Iterable[Any] = ()) -> pd.Series:
        """Read labels or categories, so that 1.0 is 1, and each is spelled as it is ``known``."""
        return self._spelled(self._present(column), known)

    def as_typed(self, column: str, known: Iterable[Any] = ()) -> pd.Series:
        """Read text as it is, but for 1,0 next to decimal commas. A missing cell is empty."""
        return self._whole(self._present(column), list(known))

    def lines(self, column: str) -> pd.Series:
        """Read raw text, in which indentation and blank lines mean something."""
        name = self.require(column)
        position = [each.strip() for each in self.cells.columns].index(name)
        return self.cells.iloc[:, position].rename(name)

    def identifiers(self, column: str) -> pd.Series:
        """Read text that every row must have, as typed."""
        cells = self._stripped(column)
        self._refuse(cells, cells == "", "is empty. Fill it in, or remove the row")
        # A marker such as 0 or 999 may as well count sequences or seconds.
        markers = [each for each in self.missing if not each.isdigit()]
        self._refuse(
            cells, self._is_among(cells, markers), "means missing. Fill it in, or remove the row"
        )
        return cells

    def groups(self, column: str) -> pd.Series:
        """Read which rows belong together, so that 1.0 is 1."""
        return self._spelled(self.identifiers(column))

    def numbers(self, column: str) -> pd.Series:
        cells = self._present(column)
        values, unreadable = _parse_numbers(self._with_points(cells))
        self._refuse_as_numbers(cells, unreadable)
        return values

    def feature(self, column: str) -> pd.Series:
        """Read numbers if the column is mostly that, else categories."""
        cells = self._present(column)
        values, unreadable = _parse_numbers(self._with_points(cells))
        if unreadable.any():
            is_number = values.notna() | cells.str.fullmatch(_NUMBER_LIKE)
            numeric, words = cells[is_number], cells[unreadable & ~is_number]
            # Distinct values count too: a sparse column may be mostly one word for "missing".
            if len(numeric) < len(words) and numeric.nunique() <= words.nunique():
                return self.text(column)
        advice = ". If the column holds categories, start them with a letter; --drop leaves it out"
        self._refuse_as_numbers(cells, unreadable, advice)
        return values

    def positions(self, column: str) -> pd.Series:
        """Read numbers, dates or durations that put the rows in order."""
        cells = self.identifiers(column)
        # Not through floats, which would merge timestamps in nanoseconds.
        values = pd.to_numeric(self._with_points(cells), errors="coerce")
        # Times that count no days may be a clock's, which starts again at midnight.
        if values.isna().any() and cells.str.match(_DAYS).any():
            values = pd.Timestamp(0) + pd.to_timedelta(cells.where(values.isna()), errors="coerce")
        elif values.isna().mean() > 0.5:
            dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
            if dates.isna().all():
                dates = _local_dates(cells)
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
        return values

    def is_zoned(self, column: str) -> bool:
        """Tell whether a column of `positions` has dates with a time zone, and so gave UTC."""
        return bool(re.search(ZONE, self._first(column)))

    def is_local(self, column: str) -> bool:
        """Tell whether a column that gave dates has neither a time zone nor mere durations."""
        return not self.is_zoned(column) and not re.match(_DAYS, self._first(column))

    def _first(self, column: str) -> str:
        return Table.lines(self, column).iloc[0].strip()  # A long table has its first cells too.

    def _with_points(self, cells: pd.Series) -> pd.Series:
        if not "".join(cells).isascii():
            cells = cells.str.replace("−", "-")
        if not self._has_commas(cells):
            return cells
        # Next to decimal commas, the point of 1.234 may set off thousands: it must not parse.
        doubtful = cells.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}")
        return cells.str.replace(",", ".").mask(doubtful, cells.str.replace(".", " "))

    def _stripped(self, column: str) -> pd.Series:
        return self.lines(column).str.strip().astype(object)

    def _present(self, column: str) -> pd.Series:
        cells = self._stripped(column)
        return cells.mask(self._is_among(cells, self.missing), "")

    def _is_among(self, cells: pd.Series, markers: Sequence[str]) -> pd.Series:
        if not markers:
            return pd.Series(False, cells.index)
        # A marker may have been typed for a table with decimal commas.
        numbers = [each.replace(",", ".") for each in markers]
        pointed = cells.str.replace(",", ".") if self._has_commas(cells) else cells
        return cells.isin(markers) | is_among(pointed, numbers)

    def _spelled(self, cells: pd.Series, known: Iterable[Any] = ()) -> pd.Series:
        known = list(known)
        cells = self._whole(cells, known)
        return Speller(known).column(cells.where(cells != "", None))

    def _whole(self, cells: pd.Series, known: list[Any]) -> pd.Series:
        if not self._has_commas(cells):
            return cells
        return cells.where(cells.isin(known), cells.str.replace(r"^(-?\d+),0+$", r"\1", regex=True))

    def _refuse_as_numbers(self, cells: pd.Series, wrong: pd.Series, advice: str = "") -> None:
        self._refuse(
            cells,
            wrong,
            "is not a plain, finite number. Write numbers like 1234.5, with one decimal mark "
            "throughout, no thousands separators and no units, "
            f"and leave missing ones empty or name them with --missing{advice}",
        )

    def _refuse(self, cells: pd.Series, wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            value = repr(cells[line]) if cells[line] else "the cell"
            raise InputError(f"{self.name}, line {line}, column {cells.name!r}: {value} {problem}.")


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


def _parse_numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the values, and which cells are neither a finite number nor missing."""
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    unreadable = ~np.isfinite(values)
    unreadable[unreadable] = ~cells[unreadable].str.lower().isin(MISSING_NUMBERS).to_numpy()
    return values, unreadable


@dataclass(frozen=True, kw_only=True)
class LongTable(Table):
    """Reads columns as a `Table` does, but ``cells`` holds only the first rows.

    ``parsed`` has the columns of plain numbers or dates. ``spelled`` gives any column as
    text, and ``completed`` the whole as a `Table`, which is slow.
    """

    parsed: pd.DataFrame
    spelled: Callable[[str], pd.Series]
    completed: Callable[[], Table]

    @property
    def index(self) -> pd.Index:
        return self.parsed.index

    def whole(self) -> Table:
        return self.completed()

    def typed(self) -> pd.DataFrame:
        return self.whole().typed() if self.values is None else self.values

    def numbers(self, column: str) -> pd.Series:
        values = self._parsed(column, "iuf")
        if values is None:
            return self._by_value(Table.numbers, column)
        return (values.mask(is_among(values, self.missing)) if self.missing else values).astype(
            float
        )

    def feature(self, column: str) -> pd.Series:
        if self._parsed(column, "iuf") is None:
            return self._by_value(Table.feature, column)
        return self.numbers(column)

    def positions(self, column: str) -> pd.Series:
        values = self._parsed(column, "iufM")
        markers = [each for each in self.missing if not each.isdigit()]
        if values is None or values.isna().any() or (markers and is_among(values, markers).any()):
            return self._by_value(Table.positions, column)
        return values

    def text(self, column: str, known: Iterable[Any] = ()) -> pd.Series:
        return self._by_value(lambda table, name: table.text(name, known), column)

    def groups(self, column: str) -> pd.Series:
        return self._by_value(Table.groups, column)

    def lines(self, column: str) -> pd.Series:
        return self.spelled(self.require(column)).astype(object)

    def _numbers_rows(self, column: str) -> bool:
        values = self._parsed(column, "iu")
        return values is not None and values.is_unique and bool((values >= 0).all())

    def _parsed(self, column: str, kinds: str) -> pd.Series | None:
        values = self.parsed.get(self.require(column))
        return values if values is not None and values.dtype.kind in kinds else None

    def _by_value(self, read: Callable[[Table, str], pd.Series], column: str) -> pd.Series:
        """Read each distinct cell once, at the line where it first stands."""
        cells = self.spelled(self.require(column))
        codes, _ = pd.factorize(cells)
        distinct = cells.drop_duplicates().astype(object).to_frame()
        values = None if self.values is None else distinct
        few = Table(self.name, distinct, self.delimiter, values=values, missing=self.missing)
        found = read(few, column)
        return pd.Series(found.to_numpy()[codes], self.index, found.dtype, found.name, copy=False)


def lengthened(head: Table, **parts: Any) -> LongTable:
    """Return the long table that starts as ``head`` does."""
    own = {name: getattr(head, name) for name in Table.__dataclass_fields__}
    return LongTable(**own | parts)


def is_finite(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and not np.isinf(column).any()
