"""Holding out some of the training labels, without parting neighbors."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.labeling.sequences.rows import Rows

_BLOCKS = 12


def row_units(
    rows: Rows, sequence: Hashable | None, groups: Any, order: NDArray, labeled: NDArray
) -> NDArray:
    """Number the sorted rows by group, sequence or block: the first of which two are labeled."""
    candidates = [rows.sequence_numbers(sequence)[order]]
    if groups is not None:
        candidates.insert(0, pd.factorize(rows.group_numbers(groups)[order])[0])
    blocks = (np.cumsum(labeled) - labeled) * _BLOCKS // labeled.sum()
    return next((units for units in candidates if np.ptp(units[labeled])), blocks)


def dealt(units: NDArray, labeled: NDArray, n_folds: int, seed: int) -> NDArray:
    """Give each sample its unit's fold. The units with labels are dealt out in turn."""
    shuffled = np.random.default_rng(seed).permutation(np.unique(units[labeled]))
    fold = np.zeros(units.max() + 1, int)
    fold[shuffled] = np.arange(len(shuffled)) % n_folds
    return fold[units]


def later_halves(labels: NDArray, labeled: NDArray) -> NDArray:
    """Mark the later half of each class's samples, which leaves some of every class."""
    held = np.zeros(labels.shape, bool)
    for label in np.unique(labels[labeled]):
        places = np.flatnonzero(labeled & (labels == label))
        held.flat[places[(len(places) + 1) // 2 :]] = True
    return held
