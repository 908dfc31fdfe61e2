"""The columns that any fitted model reads from a table, and the one that it adds."""

import pandas as pd

from vicinal._errors import InputError
from vicinal.formats.table import Table

PREDICTED = "predicted"


def known_features(table: Table, kinds: dict[str, str]) -> pd.DataFrame:
    """Read each of these columns as "numeric" or "categorical"."""
    return pd.DataFrame(
        {
            name: table.numbers(name) if kind == "numeric" else table.text(name)
            for name, kind in kinds.items()
        }
    )


def check_unpredicted(table: Table) -> None:
    if PREDICTED in table.columns:
        raise InputError(f"{table.name} already has a column {PREDICTED!r}. Rename or remove it.")
