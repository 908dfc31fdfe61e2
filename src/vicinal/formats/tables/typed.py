"""What the formats whose cells have types share."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vicinal.errors import InputError
from vicinal.formats.tables.header import check_names
from vicinal.formats.tables.table import Table


def typed_table(path: Path, values: pd.DataFrame, holds_lines: bool) -> Table:
    check_names(path, list(values.columns))
    cells = values.astype(object).map(text_of).astype(object)
    table = Table(str(path), cells, values=values)
    if values.empty or (filled := table.without_empty_rows()).cells.empty:
        raise InputError(f"{path} has no data. It needs column names and a row for each sample.")
    return table if holds_lines else filled


def text_of(value: Any) -> str:
    if isinstance(value, list | np.ndarray):  # Parquet's way to hold an item's tags
        return "|".join(map(text_of, value))
    if isinstance(value, bytes):  # Some programs don't declare their Parquet's text as such.
        with suppress(UnicodeDecodeError):
            return value.decode()
    if pd.isna(value) is True:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def typed_results(source: Table, results: pd.DataFrame, alone: bool) -> pd.DataFrame:
    return results if alone else pd.concat([source.typed(), results], axis=1)
