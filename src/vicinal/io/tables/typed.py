"""The formats whose cells have types: Parquet and Excel workbooks."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import decoding, utf8_path
from vicinal.io.tables.table import (
    LONG,
    TOP_ROWS,
    LongTable,
    Table,
    check_names,
    header_line,
    is_finite,
    lengthened,
    lines_above,
    names_all,
)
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


def read_parquet(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    values, index = _values(path)
    return replace(typed_table(path, values, holds_lines), declared_index=index)


def read_long(path: Path, wanted: Collection[str]) -> Table | None:
    values, index = _values(path)
    if len(values) < LONG or values.isna().all(axis=1).any():
        return None
    return replace(long_typed_table(path, values), declared_index=index)


def _values(path: Path) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Also name the columns that were a data frame's index."""
    parquet = import_extra("pyarrow.parquet", "tables", "Reading Parquet")
    with decoding(path, "Parquet"), utf8_path(path) as alias:
        stored = parquet.read_table(alias)
        values = stored.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
        index = []
        for level in (stored.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(level, str):
                index.append(level)
            elif level["name"] not in (None, *values.columns):
                # Of an index with even steps, pandas stores only the description.
                steps = range(level["start"], level["stop"], level["step"])
                if len(steps) == len(values):
                    index.append(str(level["name"]))
                    values.insert(0, index[-1], steps)
    values = values.drop(columns="__index_level_0__", errors="ignore")
    return values.set_axis(range(1, len(values) + 1)), tuple(index)


def write_parquet(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
    values = typed_results(source, results, alone)
    arrow = import_extra("pyarrow", "tables", "Writing Parquet")
    columns = []
    for _, column in values.items():
        try:
            columns.append(arrow.array(column))
        except (arrow.ArrowException, OverflowError):  # A sheet's column may mix types.
            columns.append(arrow.array([text_of(x) or None for x in column]))
    names = list(map(str, values.columns))
    if names.count("") > 1:  # Parquet's readers refuse a repeated name.
        names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    table = arrow.table(columns, names=names)
    with path.open("wb") as file:  # Arrow takes only names in UTF-8.
        import_extra("pyarrow.parquet", "tables", "Writing Parquet").write_table(table, file)


def read_xlsx(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    openpyxl = import_extra("openpyxl", "tables", "Reading xlsx")
    with decoding(path, "xlsx"):
        with path.open("rb") as file:
            if file.read(4) == b"\xd0\xcf\x11\xe0":
                raise InputError(
                    f"{path} is an .xls workbook or has a password, and Vicinal reads neither. "
                    "Save it as .xlsx without a password, or as CSV."
                )
        as_typed, computed = (openpyxl.load_workbook(path, data_only=x) for x in (False, True))
    filled = [each for each in as_typed.worksheets if any(map(_count, each.values))]
    filled = [each for each in filled if _has_columns(each, wanted)] or filled
    if len(filled) != 1:
        raise InputError(
            f"{path} has {len(filled)} filled sheets {[each.title for each in filled]}. "
            "Save the table in a workbook of its own."
        )
    sheet = computed[filled[0].title]
    for cell in (cell for row in filled[0].iter_rows() for cell in row if cell.data_type == "f"):
        result = sheet[cell.coordinate]
        if result.value is None and result.data_type != "str":
            raise InputError(
                f"{path}, cell {cell.coordinate}: the formula has no saved value. "
                "Open the file in a spreadsheet program and save it again."
            )
    rows = dict(enumerate(map(list, sheet.values), 1))
    texts = {line: list(map(text_of, row)) for line, row in rows.items()}
    start = header_line(texts, wanted) or 1
    for merged in sheet.merged_cells.ranges:  # A cell that spans rows holds for each of them.
        if merged.min_row > start:
            for line, column in merged.left:
                rows[line][column - 1] = rows[merged.min_row][column - 1]
    body = {line: row for line, row in rows.items() if line > start}
    values = pd.DataFrame([*body.values()], [*body], texts[start], dtype=object)
    return replace(typed_table(path, values, holds_lines), lines_above=lines_above(texts, start))


def write_xlsx(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
    values = typed_results(source, results, alone)
    openpyxl = import_extra("openpyxl", "tables", "Writing xlsx")
    book = openpyxl.Workbook()
    for line, row in enumerate([values.columns, *values.astype(object).to_numpy()], 1):
        for column, value in enumerate(row, 1):
            if not text_of(value):
                continue
            cell = book.active.cell(line, column)
            try:
                # A sheet has no time zones, and rounds integers to 15 digits.
                is_lossy = getattr(value, "tzinfo", None) or (
                    isinstance(value, int) and abs(value) >= 10**15
                )
                cell.value = str(value) if is_lossy else value
            except (ValueError, openpyxl.utils.exceptions.IllegalCharacterError) as error:
                raise InputError(
                    f"{path.name}: a sheet can't hold {value!r:.40}. Write CSV or Parquet."
                ) from error
            if isinstance(value, str):
                cell.data_type, cell.quotePrefix = "s", cell.data_type == "f"
    book.save(path)


def _has_columns(sheet: Any, wanted: Collection[str]) -> bool:
    rows = islice(sheet.values, TOP_ROWS)
    return any(names_all(list(map(text_of, row)), wanted) for row in rows)


def _count(row: tuple[Any, ...]) -> int:
    return sum(bool(text_of(value).strip()) for value in row)
