"""CSV and other delimited text in UTF-8, also gzipped."""

from __future__ import annotations

import csv
import gzip
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import TextIO

from vicinal.errors import InputError
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.delimited import Rows, split_lines
from vicinal.formats.tables.header import check_names, header_line, lines_above
from vicinal.formats.tables.table import Table
from vicinal.late import pd

# Spreadsheets run what starts with one of =+-@, unless it is a number or follows an apostrophe.
# Text with apostrophes of its own gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?\s*\Z))")
_BATCH = 2**13  # rows


def read_table(path: Path, wanted: Collection[str] = (), holds_lines: bool = False) -> Table:
    """Read every cell as text. Rows without any text are left out.

    In a table that ``holds_lines`` of raw text, leading spaces and rows of empty cells are kept.
    """
    with decoding(path, "CSV"), opened(path, "rt", "utf-8-sig") as file:
        try:
            table = parsed(path, list(file), wanted, holds_lines)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
        file.buffer.seek(0)
        return replace(table, has_bom=file.buffer.read(len(BOM_UTF8)) == BOM_UTF8)


def parsed(
    path: Path, lines: list[str], wanted: Collection[str], holds_lines: bool = False, done: int = 0
) -> Table:
    """Read the ``lines`` of a file, of which ``done`` are left out after the first."""
    delimiters = ",;\t" if _is_named_csv(path.name) else "\t,;"
    rows, delimiter = split_lines(path, lines, delimiters, wanted, holds_lines)
    rows = {line + done * (line > 1): list(map(_unguarded, row)) for line, row in rows.items()}
    start = header_line(rows, wanted) or 0
    filled = {line: row for line, row in rows.items() if line > start and any(map(str.strip, row))}
    if not start or not filled:
        raise InputError(f"{path} has no data. It needs a header line and a row for each sample.")
    header, above = _completed(rows[start], filled), lines_above(rows, start)
    if holds_lines and any(name.startswith(" ") for name in header[1:]):
        raise InputError(
            f"{path}, line {start}: spaces follow the separators, and can't be told from the "
            "text's indentation. Save the table without them."
        )
    # With only one column, an empty line is an empty cell.
    rows = {
        line: row or [""]
        for line, row in rows.items()
        if line in filled or (holds_lines and line > start and max(len(row), 1) == len(header))
    }
    _check_layout(path, header, rows)
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object)
    return Table(str(path), cells, delimiter, lines_above=above)


def write_results(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
    """Keep the source's decimal mark, and its delimiter if that suits the name."""
    mark = "," if source.has_decimal_commas else "."
    cells = results.astype(object).map(
        lambda x: f"{x:.6g}".replace(".", mark) if isinstance(x, float) else str(x)
    )
    cells = cells if alone else pd.concat([source.cells, cells], axis=1)
    write_table(path, cells, delimiter_for(path, source), has_bom=source.has_bom)


def delimiter_for(path: Path, source: Table) -> str:
    if not _is_named_csv(path.name):
        return "\t"
    if source.delimiter == " " or (source.delimiter == "\t" and not _is_named_csv(source.name)):
        return ";" if source.has_decimal_commas else ","
    return source.delimiter


def line_of(cells: Iterable[str], delimiter: str) -> str:
    """Return one row as `write_table` writes it."""
    text = StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerow(map(guarded, cells))
    return text.getvalue()


def write_table(
    path: Path, cells: pd.DataFrame, delimiter: str = ",", *, has_bom: bool = False
) -> None:
    """Write cells of text so that no spreadsheet runs them."""
    with opened(path, "wt", "utf-8-sig" if has_bom else "utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        for row in chain([cells.columns], cells.to_numpy()):
            writer.writerow(map(guarded, row))


def write_values(path: Path, values: pd.DataFrame) -> None:
    """Write a table of any length, with enough digits for a place on a map."""
    with opened(path, "wt", "utf-8") as file:
        writer = csv.writer(
            file, delimiter="," if _is_named_csv(path.name) else "\t", lineterminator="\n"
        )
        writer.writerow(map(guarded, values.columns))
        for start in range(0, len(values), _BATCH):
            columns = [_cells(column) for _, column in values[start : start + _BATCH].items()]
            writer.writerows(zip(*columns, strict=True))


def _cells(column: pd.Series) -> list:
    values = column.tolist()
    if column.dtype.kind == "f":
        digits = 6 if column.dtype == "float32" else 15 if column.abs().max() > 1e9 else 12
        return [f"{x:.{digits}g}" if isinstance(x, float) and x == x else "" for x in values]
    safe = {x: guarded(x) for x in set(values) if isinstance(x, str)}
    return ["" if x is pd.NA else safe.get(x, x) for x in values]


def guarded(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) else cell


def _is_named_csv(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(".csv")


def opened(path: Path, mode: str, encoding: str) -> TextIO:
    opener: Callable[..., TextIO] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, newline="")


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _completed(header: list[str], rows: Rows) -> list[str]:
    """Fit a header to rows that are all one cell longer or shorter, where the cause is plain."""
    widths = {len(row) for row in rows.values()}
    if header[0] == "#" and widths == {len(header) - 1}:  # as NumPy's savetxt writes it
        return header[1:]
    if widths != {len(header) + 1}:
        return header
    first, last = (pd.Series([row[at].strip() for row in rows.values()]) for at in (0, -1))
    may_be_names = first.is_unique and not first.str.fullmatch(r"-?\d+[.,]\d+").any()
    if last.eq("").all():  # a delimiter ends each row, unless R left its last column empty
        return header if may_be_names else [*header, ""]
    may_be_decimals = len(header) == 1 and last.str.isdigit().all()
    return ["", *header] if may_be_names and not may_be_decimals else header


def _check_layout(path: Path, header: list[str], rows: Rows) -> None:
    for line, row in rows.items():
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, but the header, which starts with "
                f"{header[0][:40]!r}, has {len(header)}. Remove any notes below the table, "
                "give each row a cell for every column, and quote cells that hold the delimiter."
            )
    check_names(path, header)
