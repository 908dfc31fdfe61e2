"""The supervised hidden Markov model."""

import numpy as np
from numpy.typing import NDArray

from vicinal.baselines._base import Lesson
from vicinal.baselines._chains import Chains
from vicinal.baselines._markov import MarkovBaseline

_BINS = 16


class HMM(MarkovBaseline):
    """A hidden Markov model whose states are the classes, fitted by counting.

    Given the class, columns are independent. A column emits its category, its value or, if it has
    more than 16 values, one of 16 quantile bins; a missing value emits nothing. Every count starts
    at one. `predict` is the likeliest path, and `predict_proba` each row's posterior.

    Parameters
    ----------
    sequence, order, text, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int

    Examples
    --------
    >>> labels = np.repeat([0, 1, 0, 1], 100)
    >>> signal = labels[:, None] + np.random.default_rng(0).normal(size=(400, 1))
    >>> HMM().fit(signal, labels).score(signal, labels) > 0.9
    True
    """

    def _learn(self, lesson: Lesson) -> None:
        labeled, n_classes = lesson.labeled, len(self.classes_)
        codes, values = lesson.codes[labeled], lesson.values[:, labeled]
        previous = lesson.chains.among(labeled).history(codes, 1)[:, 0]
        # The -1 before a chain's first row counts into the last row of the table.
        moves = _log_shares(previous, codes, (n_classes + 1, n_classes))
        self._transitions, self._initial = moves[:-1], moves[-1]
        self._edges, self._emissions = [], []
        for column, categories in zip(values, self._table.categories, strict=True):
            known = ~np.isnan(column)
            edges = np.arange(1, len(categories)) if categories else _edges(column[known])
            symbols = np.digitize(column[known], edges)
            self._edges.append(edges)
            self._emissions.append(_log_shares(codes[known], symbols, (n_classes, len(edges) + 1)))

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        scores = np.zeros((values.shape[1], len(self.classes_)))
        scores[chains.starts] = self._initial
        for column, edges, emissions in zip(values, self._edges, self._emissions, strict=True):
            known = ~np.isnan(column)
            scores[known] += emissions.T[np.digitize(column[known], edges)]
        return scores


def _edges(values: NDArray) -> NDArray:
    """Return the borders of the bins. They lie between values, so that a common one stays whole."""
    distinct = np.unique(values).astype(float)
    between = (distinct[:-1] + distinct[1:]) / 2
    if len(distinct) <= _BINS:
        return between
    quantiles = np.quantile(values, np.arange(1, _BINS) / _BINS)
    return np.unique(between.take(np.searchsorted(between, quantiles), mode="clip"))


def _log_shares(given: NDArray, outcomes: NDArray, shape: tuple[int, int]) -> NDArray:
    """Estimate log P(outcome | given) as a table (given, outcome)."""
    counts = np.ones(shape)
    np.add.at(counts, (given, outcomes), 1)
    return np.log(counts / counts.sum(axis=1, keepdims=True))
