"""The columns that any model learns from or reads in a table, and the one that it adds."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from vicinal.errors import InputError
from vicinal.features.tables import TableSchema
from vicinal.formats.tables.table import Table
from vicinal.workflows.messages import listed

PREDICTED = "predicted"


def feature_names(table: Table, taken: Collection[str | None]) -> list[str]:
    """Return the columns that are neither ``taken`` for another role nor a stored index."""
    index = table.index_columns
    return [name for name in table.columns if name not in taken and name not in index]


def title_notes(table: Table) -> list[str]:
    if not (lines := table.lines_above):
        return []
    return [f"Left out above the header: line{'s' * (len(lines) > 1)} {listed(lines)}."]


def column_notes(table: Table, taken: Collection[str | None], features: pd.DataFrame) -> list[str]:
    """Say which columns are no features, and which feature probably shouldn't be one."""
    notes = []
    if len(table.columns) < table.cells.shape[1]:
        notes.append("Columns without a name are left out.")
    if index := [repr(name) for name in table.index_columns if name not in taken]:
        notes.append(f"Left out as a data frame's index: {listed(index)}.")
    return notes + [
        f"The feature {name!r} only counts the rows. If it is an index, give --drop {name}."
        for name, column in features.select_dtypes("number").items()
        if column.iloc[0] in (0, 1) and (np.diff(column) == 1).all()
    ]


def known_features(table: Table, schema: TableSchema, names: Collection[str]) -> pd.DataFrame:
    """Read these of a model's columns as the numbers or the categories that it knows."""
    categories = dict(zip(map(str, schema.columns), schema.categories, strict=True))
    return pd.DataFrame(
        {
            name: table.numbers(name)
            if (known := categories[name]) is None
            else table.text(name, known)
            for name in names
        },
        copy=False,
    )


def check_unpredicted(table: Table) -> None:
    if PREDICTED in table.columns:
        raise InputError(f"{table.name} already has a column {PREDICTED!r}. Rename or remove it.")
