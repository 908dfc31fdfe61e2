"""Parquet, through pyarrow."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from vicinal.errors import import_extra
from vicinal.formats.byte_names import utf8_path
from vicinal.formats.decoding import decoding
from vicinal.formats.tables.long import LONG
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.typed import long_typed_table, text_of, typed_results, typed_table
from vicinal.late import pd


def read(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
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


def write(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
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
