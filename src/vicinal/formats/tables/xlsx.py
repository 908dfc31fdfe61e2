"""Excel workbooks, through openpyxl."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from vicinal.errors import InputError, import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.header import TOP_ROWS, header_line, lines_above, names_all
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.typed import text_of, typed_results, typed_table
from vicinal.late import pd


def read(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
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


def write(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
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
