"""Tables to the numeric rows that the sequence peers read."""

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder

from benchmarks.datasets.sequences import SEQUENCE_COLUMN


def numeric_encoder() -> ColumnTransformer:
    """Keep numbers (an order column too), one-hot encode text, and drop the sequence's name."""
    features = f"^(?!{SEQUENCE_COLUMN}$)"
    return make_column_transformer(
        ("passthrough", make_column_selector(features, dtype_include="number")),
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(features, dtype_exclude="number"),
        ),
    )


def sequence_rows(table: pd.DataFrame) -> list[np.ndarray]:
    """Return the row numbers of each sequence."""
    return list(table.groupby(SEQUENCE_COLUMN, sort=False).indices.values())


def windowed(values: np.ndarray, table: pd.DataFrame, window: int) -> np.ndarray:
    """Put `window` centered rows side by side, repeating a sequence's first and last row."""
    offsets = np.arange(window) - window // 2
    neighbors = np.empty((len(values), window), dtype=np.intp)
    for rows in sequence_rows(table):
        neighbors[rows] = rows.take(np.arange(len(rows))[:, None] + offsets, mode="clip")
    return values[neighbors].reshape(len(values), -1)
