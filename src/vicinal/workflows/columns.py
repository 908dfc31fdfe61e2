"""Brings a table of text into the form that `SequenceLabeler` takes."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from vicinal._errors import InputError
from vicinal.formats.table import Table
from vicinal.labeling import SequenceLabeler, summarize


def columns_for_fit(
    table: Table, features: list[str], sequence: str | None, order: str | None
) -> pd.DataFrame:
    """Read the features as whatever they turn out to be."""
    columns = {name: table.feature(name) for name in features}
    return _with_structure(columns, table, sequence, order)


def columns_for_model(table: Table, model: SequenceLabeler) -> pd.DataFrame:
    """Read the model's features as it knows them, whatever they look like in this table."""
    summary = summarize(model)
    columns = {
        name: table.numbers(name) if kind == "numeric" else table.text(name)
        for name, kind in summary["columns"].items()
    }
    return _with_structure(columns, table, summary["sequence"], summary["order"])


@contextmanager
def naming(table: Table) -> Iterator[None]:
    """Add the file's name to the labeler's complaints, since it only sees columns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from error


def _with_structure(
    columns: dict[str, pd.Series], table: Table, sequence: str | None, order: str | None
) -> pd.DataFrame:
    if sequence is not None:
        columns[sequence] = table.identifiers(sequence)
    if order is not None:
        columns[order] = table.positions(order)
    return pd.DataFrame(columns)
