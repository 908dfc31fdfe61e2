"""A random forest's probabilities, smoothed by a hidden Markov model."""

from typing import Self

import numba
import numpy as np
import pandas as pd

from benchmarks.datasets.sequences import LabeledTable
from benchmarks.methods.row_forest import RowForest
from benchmarks.methods.row_windows import sequence_rows

# A class that gets none of 100 votes is unlikely, not impossible.
_PROBABILITY_FLOOR = 1e-3


class ForestHmm:
    """Counted transitions, the forest's probabilities as emissions, and Viterbi decoding.

    Dividing the probabilities by the class priors, as theory asks, overrates rare classes and
    raised the error on every set tried.
    """

    def __init__(self, jobs: int, window: int) -> None:
        self._forest = RowForest(jobs, window)

    def fit(self, training: LabeledTable) -> Self:
        classes = self._forest.fit(training).classes
        codes = pd.Index(classes).get_indexer(training.labels)
        counts = np.ones((len(classes), len(classes)))
        for rows in sequence_rows(training.table):
            labeled = codes[rows][codes[rows] >= 0]
            np.add.at(counts, (labeled[:-1], labeled[1:]), 1)
        self._log_transitions = np.log(counts / counts.sum(axis=1, keepdims=True))
        self._log_prior = np.log(counts.sum(axis=1) / counts.sum())
        return self

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        log_emissions = np.log(self._forest.predict_proba(table) + _PROBABILITY_FLOOR)
        codes = np.empty(len(table), dtype=np.intp)
        for rows in sequence_rows(table):
            codes[rows] = _viterbi(self._log_prior, self._log_transitions, log_emissions[rows])
        return self._forest.classes[codes]


# Compiled, so that the peer's speed isn't that of a Python loop.
@numba.njit
def _viterbi(start: np.ndarray, transitions: np.ndarray, emissions: np.ndarray) -> np.ndarray:
    length, n_classes = emissions.shape
    came_from = np.zeros((length, n_classes), dtype=np.intp)
    best = start + emissions[0]
    for step in range(1, length):
        previous = best.copy()
        for state in range(n_classes):
            arrivals = previous + transitions[:, state]
            came_from[step, state] = arrivals.argmax()
            best[state] = arrivals.max() + emissions[step, state]
    path = np.empty(length, dtype=np.intp)
    path[-1] = best.argmax()
    for step in range(length - 1, 0, -1):
        path[step - 1] = came_from[step, path[step]]
    return path
