"""The last stage's log-odds as a first round of trees, so that boosting learns a correction."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.kernels.vectors import TABLE
from vicinal.learners.forest import Tree

_TRUST = 0.8
_SUREST = 2e-3


@dataclass(frozen=True, eq=False)
class HeadStart:
    """The ``columns`` with each class's probability, and what their 256 codes stand for.

    Two classes have only the second one's column.
    """

    columns: NDArray
    probabilities: NDArray

    def round(self, seen: NDArray, columns: NDArray) -> tuple[list[Tree], NDArray | None]:
        """Return a tree for each output of a booster of the classes ``seen``, and their margins."""
        is_binary = len(self.columns) == 1
        if not is_binary and len(seen) == 2:  # its one output would need both columns
            return [], None
        own = self.columns if is_binary else self.columns[seen]
        probabilities = np.nan_to_num(self.probabilities).clip(_SUREST, 1 - _SUREST).astype(float)
        # As many steps as a fast tree has leaves, finest where the last stage was unsure.
        odds = scipy.special.logit(probabilities)
        spaced = np.arcsinh(odds)
        steps = np.rint((spaced - spaced.min()) / np.ptp(spaced) * (TABLE - 1))
        leaf = np.unique(steps, return_inverse=True)[1]
        margins = _TRUST * (odds if is_binary else np.log(probabilities))
        values = np.bincount(leaf, margins) / np.bincount(leaf)
        thresholds = np.flatnonzero(np.diff(leaf))
        ones = np.ones(len(thresholds), int)
        trees = [(column * ones, thresholds, ones, values[:, None]) for column in own]
        return trees, values[leaf][columns[own]]
