"""A table of millions of rows, whose numbers never pass through text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from vicinal.formats.tables.table import Table
from vicinal.late import pd
from vicinal.spelling import is_among

LONG = 20_000  # rows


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
