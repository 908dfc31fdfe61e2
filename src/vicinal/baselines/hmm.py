"""The supervised hidden Markov model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.baselines.base import Lesson, MarkovBaseline
from vicinal.baselines.chains import Chains
from vicinal.baselines.splits import dealt
from vicinal.settings import is_auto, number

_BINS = 16
_FOLDS = 3
_WEIGHTS = tuple(0.5**power for power in range(6))


@dataclass(eq=False, repr=False, kw_only=True)
class HMM(MarkovBaseline):
    """A hidden Markov model whose states are the classes, fitted by counting.

    Given the class, columns are independent. A column emits its category, its value or, if it has
    more than 16 values, one of 16 quantile bins; a missing value emits nothing. Every count starts
    at one. `predict` is the likeliest path, and `predict_proba` each row's posterior.

    Parameters
    ----------
    emission_weight : "auto" or float, default="auto"
        The power to which emissions are raised; 1 is the textbook model. Correlated columns count
        the same evidence many times, so "auto" chooses from 1 down to 1/32, out of fold.
    sequence, order, text, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    emission_weight_ : float
    n_features_in_ : int

    Examples
    --------
    >>> labels = np.repeat([0, 1, 0, 1], 100)
    >>> signal = labels[:, None] + np.random.default_rng(0).normal(size=(400, 1))
    >>> HMM().fit(signal, labels).score(signal, labels) > 0.9
    True
    """

    emission_weight: float | str = "auto"

    def _learn(self, lesson: Lesson) -> None:
        self._edges = [
            np.arange(1, len(categories)) if categories else _edges(column[~np.isnan(column)])
            for column, categories in zip(lesson.values, self._table.categories, strict=True)
        ]
        if is_auto(self.emission_weight):
            self.emission_weight_ = self._best_weight(lesson)
        else:
            self.emission_weight_ = number("emission_weight", self.emission_weight, 0)
        self._count(lesson, lesson.labeled)

    def _best_weight(self, lesson: Lesson) -> float:
        folds = dealt(lesson.units, lesson.labeled, _FOLDS, lesson.seed)
        correct = dict.fromkeys(_WEIGHTS, 0)
        for held in (folds == fold for fold in np.unique(folds)):
            self._count(lesson, lesson.labeled & ~held)
            values, chains = lesson.values[:, held], lesson.chains.among(held)
            for weight in _WEIGHTS:
                self.emission_weight_ = weight
                correct[weight] += (self._codes(values, chains) == lesson.codes[held]).sum()
        return max(correct, key=correct.__getitem__)

    def _count(self, lesson: Lesson, rows: NDArray) -> None:
        codes, n_classes = lesson.codes[rows], len(self.classes_)
        previous = lesson.chains.among(rows).history(codes, 1)[:, 0]
        # The -1 before a chain's first row counts into the last row of the table.
        moves = _log_shares(previous, codes, (n_classes + 1, n_classes))
        self._transitions, self._initial = moves[:-1], moves[-1]
        self._emissions = []
        for column, edges in zip(lesson.values[:, rows], self._edges, strict=True):
            known = ~np.isnan(column)
            symbols = np.digitize(column[known], edges)
            self._emissions.append(_log_shares(codes[known], symbols, (n_classes, len(edges) + 1)))

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        scores = np.zeros((values.shape[1], len(self.classes_)))
        for column, edges, emissions in zip(values, self._edges, self._emissions, strict=True):
            known = ~np.isnan(column)
            scores[known] += emissions.T[np.digitize(column[known], edges)]
        scores *= self.emission_weight_
        scores[chains.starts] += self._initial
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
