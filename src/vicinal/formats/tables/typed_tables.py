"""Parquet and xlsx, whose cells have types."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.header import TOP_ROWS, check_names, header_line, lines_above, names_all
from vicinal.formats.tables.table import Table

_SHEET_ROWS = 1_048_576


def read_parquet(path: Path, holds_lines: bool) -> Table:
    parquet = import_extra("pyarrow.parquet", "tables", "Reading Parquet")
    with decoding(path, "Parquet"):
        stored = parquet.read_table(path)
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
    table = _table(path, values.set_axis(range(1, len(values) + 1)), holds_lines)
    return replace(table, declared_index=tuple(index))


def read_xlsx(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    openpyxl = import_extra("openpyxl", "tables", "Reading xlsx")
    with decoding(path, "xlsx"):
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
    texts = {line: list(map(_text, row)) for line, row in rows.items()}
    start = header_line(texts, wanted) or 1
    for merged in sheet.merged_cells.ranges:  # A cell that spans rows holds for each of them.
        if merged.min_row > start:
            for line, column in merged.left:
                rows[line][column - 1] = rows[merged.min_row][column - 1]
    body = {line: row for line, row in rows.items() if line > start}
    values = pd.DataFrame([*body.values()], [*body], texts[start], dtype=object)
    return replace(_table(path, values, holds_lines), lines_above=lines_above(texts, start))


def write_parquet(path: Path, values: pd.DataFrame) -> None:
    arrow = import_extra("pyarrow", "tables", "Writing Parquet")
    columns = []
    for _, column in values.items():
        try:
            columns.append(arrow.array(column))
        except (arrow.ArrowException, OverflowError):  # A sheet's column may mix types.
            columns.append(arrow.array([_text(x) or None for x in column]))
    names = list(map(str, values.columns))
    if names.count("") > 1:  # Parquet's readers refuse a repeated name.
        names = [name or f"Unnamed: {position}" for position, name in enumerate(names)]
    table = arrow.table(columns, names=names)
    import_extra("pyarrow.parquet", "tables", "Writing Parquet").write_table(table, path)


def check_sheet(path: Path, n_rows: int) -> None:
    import_extra("openpyxl", "tables", "Writing xlsx")
    if n_rows >= _SHEET_ROWS:
        raise InputError(f"{path.name}: no sheet holds {n_rows:,} rows. Write CSV or Parquet.")


def write_xlsx(path: Path, values: pd.DataFrame) -> None:
    check_sheet(path, len(values))
    openpyxl = import_extra("openpyxl", "tables", "Writing xlsx")
    book = openpyxl.Workbook()
    for line, row in enumerate([values.columns, *values.astype(object).to_numpy()], 1):
        for column, value in enumerate(row, 1):
            if not _text(value):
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


def _table(path: Path, values: pd.DataFrame, holds_lines: bool) -> Table:
    check_names(path, list(values.columns))
    cells = values.astype(object).map(_text).astype(object)
    table = Table(str(path), cells, values=values)
    if values.empty or (filled := table.without_empty_rows()).cells.empty:
        raise InputError(f"{path} has no data. It needs column names and a row for each sample.")
    return table if holds_lines else filled


def _has_columns(sheet: Any, wanted: Collection[str]) -> bool:
    rows = islice(sheet.values, TOP_ROWS)
    return any(names_all(list(map(_text, row)), wanted) for row in rows)


def _count(row: tuple[Any, ...]) -> int:
    return sum(bool(_text(value).strip()) for value in row)


def _text(value: Any) -> str:
    if isinstance(value, list | np.ndarray):  # Parquet's way to hold an item's tags
        return "|".join(map(_text, value))
    if isinstance(value, bytes):  # Some programs don't declare their Parquet's text as such.
        with suppress(UnicodeDecodeError):
            return value.decode()
    if pd.isna(value) is True:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
