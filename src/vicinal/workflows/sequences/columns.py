"""Brings a table of text into the form that a `SequenceLabeler` takes."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import pandas as pd

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.formats.names import TABLE_OR_TEXT_SUFFIXES, TEXT_SUFFIX, suffix_of
from vicinal.formats.tables.files import read_table
from vicinal.formats.tables.table import Table
from vicinal.formats.tables.text import LINE, read_lines
from vicinal.labeling import SequenceLabeler, summarize
from vicinal.labeling.labeler import predictor_of
from vicinal.workflows.columns import known_features
from vicinal.workflows.inputs import list_files


def list_tables(
    source: Path, model: SequenceLabeler, besides: Collection[Path] = (), *, or_text: bool = False
) -> list[Path]:
    """List tables, ``or_text`` if the model needs no more. Other ``.txt`` files are mere notes."""
    takes_all = or_text and _takes_plain_text(model)

    def fits(path: Path) -> bool:
        return takes_all or suffix_of(path) != TEXT_SUFFIX or _is_table_for(path, model)

    return list_files(source, TABLE_OR_TEXT_SUFFIXES, besides, fits)


def read_for_model(path: Path, model: SequenceLabeler) -> tuple[Table, pd.DataFrame]:
    """Read a table, and the model's features as it knows them, whatever they look like there."""
    summary = summarize(model)
    text, sequence, order = summary["text"], summary["sequence"], summary["order"]
    table = without_padding(_read(path, model), text, sequence, order)
    features = known_features(table, predictor_of(model).schema.table, summary["columns"])
    return table, with_roles(dict(features.items()), table, text, sequence, order)


def read_to_label(path: Path, model: SequenceLabeler) -> tuple[Table, pd.DataFrame]:
    """Read a table as `read_for_model` does, or plain text if the model needs no more."""
    may_be_text = suffix_of(path) == TEXT_SUFFIX and _takes_plain_text(model)
    if not may_be_text or _is_table_for(path, model):
        return read_for_model(path, model)
    table = read_lines(path)
    # The file is one sequence without gaps, and rows at one position stay in their order.
    constants = {name: 0 for name in (model.sequence, model.order) if name is not None}
    return table, pd.DataFrame({model.text: table.lines(LINE), **constants})


def _takes_plain_text(model: SequenceLabeler) -> bool:
    return not summarize(model)["columns"]


def _is_table_for(path: Path, model: SequenceLabeler) -> bool:
    """Tell a ``.txt`` table that has the model's columns from prose, such as a folder's notes."""
    with suppress(InputError, OSError):
        table = _read(path, model)
        is_prose = _takes_plain_text(model) and (len(table.columns) == 1 or table.lines_above)
        return not is_prose and all(map(table.find, _needed(model)))
    return False


def _needed(model: SequenceLabeler) -> list[str]:
    roles = (str(name) for name in (model.text, model.sequence, model.order) if name is not None)
    return [*summarize(model)["columns"], *roles]


def _read(path: Path, model: SequenceLabeler) -> Table:
    holds_lines = model.text is not None
    return read_table(
        path, _needed(model), missing=conventions_of(model).missing, holds_lines=holds_lines
    )


def without_padding(
    table: Table, text: str | None, sequence: str | None, order: str | None
) -> Table:
    """Drop rows of empty cells, where a blank line of text would have had a sequence or order."""
    return table.without_empty_rows() if text and (sequence or order) else table


def with_roles(
    columns: dict[str, pd.Series],
    table: Table,
    text: str | None,
    sequence: str | None,
    order: str | None,
) -> pd.DataFrame:
    if text is not None:
        columns[text] = table.lines(text)
    if sequence is not None:
        columns[sequence] = table.groups(sequence)
    if order is not None:
        columns[order] = table.positions(order)
    return pd.DataFrame(columns)
