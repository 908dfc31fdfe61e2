"""Reads and writes a table in the format that its name asks for."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from vicinal.errors import import_extra
from vicinal.formats.names import TEXT_SUFFIX, suffix_of
from vicinal.formats.tables import csv, typed_tables
from vicinal.formats.tables.table import Table


def read_table(
    path: Path,
    wanted: Collection[str] = (),
    *,
    missing: Iterable[str] = (),
    holds_lines: bool = False,
) -> Table:
    """Read every cell as text. The names of some ``wanted`` columns help to find the header.

    Only a table that ``holds_lines`` of text keeps its empty rows.
    """
    if suffix_of(path) == ".parquet":
        table = typed_tables.read_parquet(path, holds_lines)
    elif suffix_of(path) == ".xlsx":
        table = typed_tables.read_xlsx(path, wanted, holds_lines)
    else:
        table = csv.read_table(path, wanted, holds_lines=holds_lines)
    if len(table.columns) > 1:  # Exports that were joined repeat their header.
        table = table.with_rows((table.cells != table.cells.columns.to_numpy()).any(axis=1))
    return replace(table, missing=tuple(each.strip() for each in missing))


def check_format(path: Path, source: Table) -> None:
    """Refuse a format that isn't installed, or that can't hold the source's rows."""
    if suffix_of(path) == ".parquet":
        import_extra("pyarrow.parquet", "tables", "Writing Parquet")
    elif suffix_of(path) == ".xlsx":
        typed_tables.check_sheet(path, len(source.cells))


def write_table(path: Path, source: Table, results: pd.DataFrame, *, alone: bool = False) -> None:
    """Write a row of ``results`` for each of the source's, after its columns or ``alone``."""
    suffix, results = suffix_of(path), results.set_axis(source.cells.index)
    if suffix in (".parquet", ".xlsx"):
        write = typed_tables.write_parquet if suffix == ".parquet" else typed_tables.write_xlsx
        write(path, results if alone else pd.concat([source.typed(), results], axis=1))
        return
    mark = "," if source.has_decimal_commas else "."
    cells = results.map(lambda x: f"{x:.6g}".replace(".", mark) if isinstance(x, float) else str(x))
    delimiter = source.delimiter
    if suffix.startswith((".tsv", TEXT_SUFFIX)):
        delimiter = "\t"
    elif delimiter == " " or (
        delimiter == "\t" and not suffix_of(Path(source.name)).startswith(".csv")
    ):
        delimiter = ";" if source.has_decimal_commas else ","
    cells = cells if alone else pd.concat([source.cells, cells], axis=1)
    csv.write_table(path, cells, delimiter, has_bom=source.has_bom)
