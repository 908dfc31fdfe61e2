"""Synthetic sequences that switch between noisy regimes."""

import numpy as np
import pandas as pd

from benchmarks.datasets.sequences import SEQUENCE_COLUMN, LabeledTable

_LENGTH = 1000
_MEAN_RUN = 40
_CLASSES = 4
_COLUMNS = 12


def regimes(n_sequences: int, seed: int) -> LabeledTable:
    """Return sequences whose classes overlap so much that context has errors to mend."""
    rng = np.random.default_rng(seed)
    n_rows = n_sequences * _LENGTH
    runs = np.cumsum(rng.random(n_rows) < 1 / _MEAN_RUN)
    labels = rng.integers(_CLASSES, size=runs[-1] + 1)[runs]
    means = 0.5 * np.eye(_CLASSES)[:, np.arange(_COLUMNS) % _CLASSES]
    table = pd.DataFrame(means[labels] + rng.standard_normal((n_rows, _COLUMNS))).add_prefix("x")
    table[SEQUENCE_COLUMN] = np.arange(n_rows) // _LENGTH
    return LabeledTable(table, pd.Series(labels))
