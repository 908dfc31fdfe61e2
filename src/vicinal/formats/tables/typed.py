"""What the formats whose cells have types share."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.formats.tables.header import check_names
from vicinal.formats.tables.long import LongTable, is_finite, lengthened
from vicinal.formats.tables.table import Table
from vicinal.late import pd

_HEAD = 100


def typed_table(path: Path, values: pd.DataFrame, holds_lines: bool) -> Table:
    check_names(path, list(values.columns))
    cells = values.astype(object).map(text_of).astype(object)
    table = Table(str(path), cells, values=values)
    if values.empty or (filled := table.without_empty_rows()).cells.empty:
        raise InputError(f"{path} has no data. It needs column names and a row for each sample.")
    return table if holds_lines else filled


def long_typed_table(path: Path, values: pd.DataFrame) -> LongTable:
    """Return what `typed_table` would, for values that have no empty rows."""
    head = typed_table(path, values[:_HEAD], holds_lines=True)
    values = values.rename(columns=str.strip)

    def spelled(name: str) -> pd.Series:
        codes, distinct = pd.factorize(values[name])
        texts = np.array([*map(text_of, distinct), ""], object)
        return pd.Series(texts[codes], values.index, "category", name)

    plain = {name: _plain(column) for name, column in values.items()}
    parsed = {name: column for name, column in plain.items() if column is not None}
    return lengthened(
        head,
        values=values,
        parsed=pd.DataFrame(parsed, values.index, copy=False),
        spelled=spelled,
        completed=lambda: typed_table(path, values, holds_lines=False),
    )


def _plain(column: pd.Series) -> pd.Series | None:
    kind = column.dtype.kind
    if kind == "M":
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).astype("datetime64[ns]")
    if kind not in "iuf":
        return None
    is_whole = kind == "i" and not column.hasnans
    values = column.to_numpy(np.int64) if is_whole else column.to_numpy(float, na_value=np.nan)
    found = pd.Series(values, column.index, name=column.name, copy=False)
    return found if is_finite(found) else None


def text_of(value: Any) -> str:
    if isinstance(value, list | np.ndarray):  # Parquet's way to hold an item's tags
        return "|".join(map(text_of, value))
    if isinstance(value, bytes):  # Some programs don't declare their Parquet's text as such.
        with suppress(UnicodeDecodeError):
            return value.decode()
    if pd.isna(value) is True:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def typed_results(source: Table, results: pd.DataFrame, alone: bool) -> pd.DataFrame:
    plain = {"category": object, "float32": float}
    results = results.astype({n: plain.get(kind.name, kind) for n, kind in results.dtypes.items()})
    return results if alone else pd.concat([source.typed(), results], axis=1)
