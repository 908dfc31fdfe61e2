"""Brings a table of text into the form that a `SequenceLabeler` takes."""

from pathlib import Path

import pandas as pd

from vicinal.formats.names import TEXT_SUFFIX, suffix_of
from vicinal.formats.table import Table
from vicinal.formats.tables import read_table
from vicinal.formats.text import LINE, read_lines
from vicinal.labeling import SequenceLabeler, summarize
from vicinal.workflows.columns import known_features


def columns_for_fit(
    table: Table, features: list[str], text: str | None, sequence: str | None, order: str | None
) -> pd.DataFrame:
    """Read the features as whatever they turn out to be."""
    columns = {name: table.feature(name) for name in features}
    return _with_roles(columns, table, text, sequence, order)


def read_for_model(path: Path, model: SequenceLabeler) -> tuple[Table, pd.DataFrame]:
    """Read a file, and the model's features as it knows them, whatever they look like there."""
    summary = summarize(model)
    text, sequence, order = summary["text"], summary["sequence"], summary["order"]
    if suffix_of(path) == TEXT_SUFFIX:
        table = read_lines(path)
        # The file is one sequence without gaps, and rows at one position stay in their order.
        constants = {name: 0 for name in (sequence, order) if name is not None}
        return table, pd.DataFrame({text: table.lines(LINE), **constants})
    table = without_padding(read_table(path, holds_lines=text is not None), text, sequence, order)
    columns = dict(known_features(table, summary["columns"]).items())
    return table, _with_roles(columns, table, text, sequence, order)


def without_padding(
    table: Table, text: str | None, sequence: str | None, order: str | None
) -> Table:
    """Drop rows of empty cells, where a blank line of text would have had a sequence or order."""
    return table.without_empty_rows() if text and (sequence or order) else table


def _with_roles(
    columns: dict[str, pd.Series],
    table: Table,
    text: str | None,
    sequence: str | None,
    order: str | None,
) -> pd.DataFrame:
    if text is not None:
        columns[text] = table.lines(text)
    if sequence is not None:
        columns[sequence] = table.identifiers(sequence)
    if order is not None:
        columns[order] = table.positions(order)
    return pd.DataFrame(columns)
