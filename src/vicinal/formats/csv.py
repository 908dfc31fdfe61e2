"""CSV in UTF-8, also gzipped."""

import csv
import gzip
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import pandas as pd

from vicinal._errors import InputError
from vicinal.formats.decoding import decoding
from vicinal.formats.table import Table, check_names, check_not_title

_DELIMITERS = ",;\t"
# Spreadsheets run what starts with one of =+-@, unless it is a number or follows an apostrophe.
# Text with apostrophes of its own gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?\s*\Z))")


def read_table(path: Path, *, holds_lines: bool = False) -> Table:
    """Read every cell as text. Rows without any text are left out.

    In a table that ``holds_lines`` of raw text, leading spaces and rows of empty cells are kept.
    """
    with decoding(path, "CSV"), _open(path, "rt", "utf-8-sig") as file:
        try:
            delimiter = max(_DELIMITERS, key=next(filter(str.strip, file), "").count)
            file.seek(0)
            rows = dict(_numbered_rows(file, delimiter, path, holds_lines))
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
        file.buffer.seek(0)
        has_bom = file.buffer.read(len(BOM_UTF8)) == BOM_UTF8
    filled = {line: row for line, row in rows.items() if any(map(str.strip, row))}
    start = min(filled, default=0)
    header = filled.pop(start, [])
    if not filled:
        raise InputError(f"{path} has no data. It needs a header line and a row for each sample.")
    check_not_title(path, start, header, filled.values())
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
    return Table(str(path), cells, delimiter, has_bom)


def write_table(
    path: Path, cells: pd.DataFrame, delimiter: str = ",", *, has_bom: bool = False
) -> None:
    """Write cells of text so that no spreadsheet runs them."""
    with _open(path, "wt", "utf-8-sig" if has_bom else "utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        for row in chain([cells.columns], cells.to_numpy()):
            writer.writerow("'" + cell if _FORMULA.match(cell) else cell for cell in row)


def _open(path: Path, mode: str, encoding: str) -> TextIO:
    opener: Callable[..., TextIO] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, newline="")


def _numbered_rows(
    file: TextIO, delimiter: str, path: Path, keeps_spaces: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=not keeps_spaces)
    line = 1
    try:
        for row in reader:
            yield line, [c[1:] if c[:1] == "'" and _FORMULA.match(c) else c for c in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: not valid CSV ({error}). Check that row's quotation marks."
        ) from error


def _check_layout(path: Path, header: list[str], rows: dict[int, list[str]]) -> None:
    for line, row in rows.items():
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, but the header, which starts with "
                f"{header[0][:40]!r}, has {len(header)}. Remove any title or notes around the "
                "table, give each row a cell for every column, and quote cells that hold a comma."
            )
    check_names(path, header)
