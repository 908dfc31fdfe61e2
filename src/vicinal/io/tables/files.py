"""Reads and writes a table in the format that its name asks for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from vicinal.errors import InputError
from vicinal.io.catalog import TEXT, TableFormat, format_of
from vicinal.io.decoding import how_to_export
from vicinal.io.tables.table import Table
from vicinal.late import pd


def read_table(
    path: Path,
    wanted: Collection[str] = (),
    *,
    missing: Iterable[str] = (),
    holds_lines: bool = False,
    may_be_long: bool = False,
) -> Table:
    """Read every cell as text. The names of some ``wanted`` columns help to find the header.

    Only a table that ``holds_lines`` of text keeps its empty rows.
    A caller that asks only for whole columns says that it ``may_be_long``; see `LongTable`.
    """
    if way_out := how_to_export(path):
        raise InputError(way_out)
    row = format_of(path, TableFormat) or TEXT
    table = row.read_long(path, wanted) if may_be_long and not holds_lines else None
    if table is None:
        table = row.read(path, wanted, holds_lines)
        if len(table.columns) > 1:  # Exports that were joined repeat their header.
            table = table.with_rows((table.cells != table.cells.columns.to_numpy()).any(axis=1))
    return replace(table, missing=tuple(each.strip() for each in missing))


def check_format(path: Path, source: Table) -> None:
    """Refuse a format that isn't installed, or that can't hold the source's rows."""
    _writer(path, len(source.index))


def write_table(path: Path, source: Table, results: pd.DataFrame, *, alone: bool = False) -> None:
    """Write a row of ``results`` for each of the source's, after its columns or ``alone``."""
    _writer(path, len(results))(path, source, results.set_axis(source.index), alone)


def check_installed(path: Path) -> None:
    _writer(path, 0)


def write_values(path: Path, values: pd.DataFrame) -> None:
    """Write a table that has no source."""
    write, row = _writer(path, len(values)), format_of(path, TableFormat)
    if row and row.write_values:
        row.write_values(path, values)
    else:
        write(path, Table(str(path), values), values, True)


def _writer(path: Path, n_rows: int) -> Callable[..., None]:
    row = format_of(path, TableFormat)
    assert row and row.write, "The name is checked first."
    row.check_installed()
    if row.most_rows is not None and n_rows > row.most_rows:
        raise InputError(f"{path.name}: no sheet holds {n_rows:,} rows. Write CSV or Parquet.")
    return row.write
