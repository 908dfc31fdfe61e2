"""A table of text, and the reading of its columns as numbers, dates, categories or labels."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from vicinal._errors import InputError

_MISSING_NUMBERS = ("", "na", "n/a", "#n/a", "nan", "null", "none")
# Numbers as people dress them up (1,5  1 000  $3  12%  (4)  3.5 kg), and dates and times.
_NUMBER_LIKE = (
    r"[-+−–('$€£¥<>~\s]*[.,]?\d[\d.,'’\s\xa0\u202f]*(?:[eE][-+]?\d+)?(?:[-%)$€£¥°]|\s\S+)?"
    r"|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|\d{1,2}:\d\d.*"
)


@dataclass(frozen=True)
class Table:
    """A file's cells as typed, indexed by their line numbers.

    Columns are returned with the same index and, but for `lines`, without spaces around values.
    """

    name: str
    cells: pd.DataFrame
    delimiter: str = ","

    @property
    def columns(self) -> list[str]:
        """The names of the columns that have one."""
        return [name.strip() for name in self.cells.columns if name.strip()]

    def without_empty_rows(self) -> "Table":
        return self.with_rows(self.cells.map(str.strip).ne("").any(axis=1))

    def with_rows(self, is_kept: pd.Series) -> "Table":
        return replace(self, cells=self.cells[is_kept])

    def find(self, column: str) -> str | None:
        """Return the table's spelling of a column's name, which may differ in case."""
        if column in self.columns:
            return column
        alike = [name for name in self.columns if name.casefold() == column.strip().casefold()]
        return alike[0] if len(alike) == 1 else None

    def require(self, column: str) -> str:
        found = self.find(column)
        if found is None:
            raise InputError(
                f"{self.name} has no column {column!r}. Its first line names "
                f"{', '.join(map(repr, self.columns))}. Add the column or correct the name."
            )
        return found

    def text(self, column: str) -> pd.Series:
        """Read labels or categories. Only an empty cell is missing."""
        cells = self._stripped(column)
        return cells.where(cells != "", None)

    def lines(self, column: str) -> pd.Series:
        """Read raw text, in which indentation and blank lines mean something."""
        name = self.require(column)
        position = [each.strip() for each in self.cells.columns].index(name)
        return self.cells.iloc[:, position].rename(name)

    def identifiers(self, column: str) -> pd.Series:
        """Read text that every row must have."""
        cells = self._stripped(column)
        self._refuse(cells, cells == "", "is empty. Fill it in, or remove the row")
        return cells

    def numbers(self, column: str) -> pd.Series:
        cells = self._stripped(column)
        values, unreadable = _parse_numbers(cells)
        self._refuse_as_numbers(cells, unreadable)
        return values

    def feature(self, column: str) -> pd.Series:
        """Read numbers if the column is mostly that, else categories."""
        cells = self._stripped(column)
        values, unreadable = _parse_numbers(cells)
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
        """Read numbers or ISO dates that put the rows in order."""
        cells = self.identifiers(column)
        # Not through floats, which would merge timestamps in nanoseconds.
        values = pd.to_numeric(cells, errors="coerce")
        if values.isna().mean() > 0.5:
            dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
            values = dates.dt.tz_localize(None)
        self._refuse(
            cells,
            values.isna(),
            "can't put rows in order. Use numbers such as 1234.5 throughout, "
            "or dates such as 2024-01-31 13:45:00",
        )
        return values

    def _stripped(self, column: str) -> pd.Series:
        return self.lines(column).str.strip().astype(object)

    def _refuse_as_numbers(self, cells: pd.Series, wrong: pd.Series, advice: str = "") -> None:
        self._refuse(
            cells,
            wrong,
            "is not a plain, finite number. Write numbers like 1234.5, with a decimal point and "
            f"no units, and leave missing ones empty{advice}",
        )

    def _refuse(self, cells: pd.Series, wrong: pd.Series, problem: str) -> None:
        if wrong.any():
            line = wrong.idxmax()
            value = repr(cells[line]) if cells[line] else "the cell"
            raise InputError(f"{self.name}, line {line}, column {cells.name!r}: {value} {problem}.")


def _parse_numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the values, and which cells are neither a finite number nor missing."""
    values = pd.to_numeric(cells, errors="coerce").astype(float)
    unreadable = ~np.isfinite(values)
    unreadable[unreadable] = ~cells[unreadable].str.lower().isin(_MISSING_NUMBERS).to_numpy()
    return values, unreadable
