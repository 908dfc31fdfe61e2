"""Reads and writes a table in the format that its name asks for."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from vicinal.errors import InputError
from vicinal.io.catalog import TableFormat, format_of
from vicinal.io.decoding import how_to_export
from vicinal.io.tables import csv, instruments, text, typed
from vicinal.io.tables.table import Table

# By the formats' names in the catalog. Any other file is delimited text.
_READERS: dict[str, Callable[[Path, Collection[str], bool], Table]] = {
    "Parquet": typed.read_parquet,
    "xlsx": typed.read_xlsx,
    "EDF": instruments.read_edf,
    "BDF": instruments.read_edf,
    "LAS": instruments.read_las,
    "CoNLL": text.read_conll,
    "CoNLL-U": text.read_conllu,
}
_TYPED_WRITERS = {"Parquet": typed.write_parquet, "xlsx": typed.write_xlsx}
_SHEET_ROWS = 2**20 - 1  # below the header


def read_table(
    path: Path,
    wanted: Collection[str] = (),
    *,
    missing: Iterable[str] = (),
    holds_lines: bool = False,
) -> Table:
    """Read a table. The names of some ``wanted`` columns help to find its header.

    ``missing`` cells count as empty. Only a table that ``holds_lines`` of text keeps empty rows.
    """
    if way_out := how_to_export(path):
        raise InputError(way_out)
    table = _READERS.get(_format_name(path), csv.read_table)(path, wanted, holds_lines)
    return replace(table, missing=tuple(each.strip() for each in missing))


def check_writable(path: Path, n_rows: int = 0) -> None:
    """Refuse a format that isn't installed, or that can't hold so many rows."""
    if row := format_of(path, TableFormat):
        row.check_installed()
    if _format_name(path) == "xlsx" and n_rows > _SHEET_ROWS:
        raise InputError(f"{path.name}: no sheet holds {n_rows:,} rows. Write CSV or Parquet.")


def write_table(path: Path, source: Table, results: pd.DataFrame, *, alone: bool = False) -> None:
    """Write a row of ``results`` for each of the source's, after its columns or ``alone``."""
    check_writable(path, len(results))
    results = results.set_axis(source.index)
    if write := _TYPED_WRITERS.get(_format_name(path)):
        results = _in_plain_types(results)
        write(path, results if alone else pd.concat([source.typed(), results], axis=1))
    else:
        csv.write_results(path, source, results, alone)


def write_values(path: Path, values: pd.DataFrame) -> None:
    """Write a table that has no source."""
    check_writable(path, len(values))
    if write := _TYPED_WRITERS.get(_format_name(path)):
        write(path, _in_plain_types(values))
    else:
        csv.write_values(path, values)


def _format_name(path: Path) -> str:
    row = format_of(path, TableFormat)
    return row.name if row else ""


def _in_plain_types(values: pd.DataFrame) -> pd.DataFrame:
    plain = {"category": object, "float32": float}
    return values.astype({name: plain.get(kind.name, kind) for name, kind in values.dtypes.items()})
