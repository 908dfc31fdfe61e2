"""The formats whose cells have types: Parquet and Excel workbooks."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from vicinal.errors import InputError, import_extra
from vicinal.io.decoding import decoding, utf8_path
from vicinal.io.tables.table import (
    TOP_ROWS,
    Table,
    check_names,
    has_text,
    header_line,
    lines_above,
    names_all,
    text_of,
)

_BUFFER = 2**20  # bytes of each column that are read at a time


def typed_table(path: Path, values: pd.DataFrame, holds_lines: bool = False) -> Table:
    """Leave out rows that repeat the header, and empty ones unless the table ``holds_lines``."""
    check_names(path, list(values.columns))
    table = Table(str(path), values, is_typed=True)
    filled = table.without_empty_rows()
    if filled.values.empty:
        raise InputError(f"{path} has no data. It needs column names and a row for each sample.")
    table = table if holds_lines else filled
    return table.without_rows(table.header) if len(table.columns) > 1 else table


def read_parquet(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    parquet = import_extra("pyarrow.parquet", "tables", "Reading Parquet")
    with decoding(path, "Parquet"), utf8_path(path) as alias:
        stored = parquet.read_table(alias)
        return _parquet_rows(path, stored, 0, len(stored), holds_lines)


def parquet_cells(path: Path) -> int:
    parquet = import_extra("pyarrow.parquet", "tables", "Reading Parquet")
    with decoding(path, "Parquet"), utf8_path(path) as alias:
        stated = parquet.read_metadata(alias)
    return stated.num_rows * stated.num_columns


def read_parquet_pieces(path: Path, holds_lines: bool, cells: int) -> Iterator[Table]:
    parquet = import_extra("pyarrow.parquet", "tables", "Reading Parquet")
    with (
        decoding(path, "Parquet"),
        utf8_path(path) as alias,
        parquet.ParquetFile(alias, buffer_size=_BUFFER, pre_buffer=False) as file,
    ):
        done, stated = 0, file.metadata
        for batch in file.iter_batches(max(cells // stated.num_columns, 1), use_threads=False):
            yield _parquet_rows(path, batch, done, stated.num_rows, holds_lines)
            done += len(batch)


def _parquet_rows(path: Path, stored: Any, done: int, n_rows: int, holds_lines: bool) -> Table:
    """Convert the rows that come after those that are ``done``, of ``n_rows`` in all."""
    values = stored.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    index = []  # the columns that were a data frame's index
    for level in (stored.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, str):
            index.append(level)
        elif level["name"] not in (None, *values.columns):
            # Of an index with even steps, pandas stores only the description.
            steps = range(level["start"], level["stop"], level["step"])
            if len(steps) == n_rows:
                index.append(str(level["name"]))
                values.insert(0, index[-1], steps[done : done + len(values)])
    values = values.drop(columns="__index_level_0__", errors="ignore")
    lines = range(done + 1, done + len(values) + 1)
    table = typed_table(path, values.set_axis(lines), holds_lines)
    return replace(table, declared_index=tuple(index))


def write_parquet(path: Path, pieces: Iterable[pd.DataFrame]) -> None:
    """Write tables of the same columns and types as one."""
    parquet = import_extra("pyarrow.parquet", "tables", "Writing Parquet")
    tables = map(_as_arrow, pieces)
    first = next(tables)
    # Arrow takes only names in UTF-8, so it gets a file.
    with path.open("wb") as file, parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(writer.schema))


def _as_arrow(values: pd.DataFrame) -> Any:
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
    return arrow.table(columns, names=names)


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
    filled = [each for each in as_typed.worksheets if any(map(has_text, _text_rows(each)))]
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
    texts = dict(enumerate(_text_rows(sheet), 1))
    start = header_line(texts, wanted) or 1
    for merged in sheet.merged_cells.ranges:  # A cell that spans rows holds for each of them.
        if merged.min_row > start:
            for line, column in merged.left:
                rows[line][column - 1] = rows[merged.min_row][column - 1]
    body = {line: row for line, row in rows.items() if line > start}
    values = pd.DataFrame([*body.values()], [*body], texts[start], dtype=object)
    return replace(typed_table(path, values, holds_lines), lines_above=lines_above(texts, start))


def write_xlsx(path: Path, pieces: Iterable[pd.DataFrame]) -> None:
    values = pd.concat(pieces)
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
    return any(names_all(row, wanted) for row in islice(_text_rows(sheet), TOP_ROWS))


def _text_rows(sheet: Any) -> Iterator[list[str]]:
    return (list(map(text_of, row)) for row in sheet.values)
