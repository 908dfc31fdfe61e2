"""The hidden Markov model, the maximum-entropy Markov model and the linear-chain CRF."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vicinal.baselines.base import (
    Chains,
    ClassShares,
    SequenceBaseline,
    TrainingRows,
    checked_radius,
    indicators,
)
from vicinal.errors import import_extra
from vicinal.kernels.sequences import forward_backward, viterbi
from vicinal.settings import is_auto, number

_BINS = 16
_FOLDS = 3
_WEIGHTS = tuple(0.5**power for power in range(6))
_MOST_INDICATED = 256  # rarer categories of a column count only by their classes' shares
_MOST_DEVIATIONS = 5  # a linear score would follow an outlier anywhere
_TRAINER_SETTINGS = {
    "c2": 1.0,
    "max_iterations": 100,
    "feature.possible_states": True,
    "feature.possible_transitions": True,
    # The default of 0 drops every attribute whose values sum to less than zero.
    "feature.minfreq": -1e30,
}
_Weights = tuple[NDArray, NDArray]


class _MarkovBaseline(SequenceBaseline):
    """A labeling's log-probability is its rows' `_scores` plus `_transitions` (previous, next)."""

    _transitions: NDArray

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        raise NotImplementedError

    def _codes(self, values: NDArray, chains: Chains) -> NDArray:
        return viterbi(self._scores(values, chains), self._transitions, chains.bounds)

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        return forward_backward(self._scores(values, chains), self._transitions, chains.bounds)


@dataclass(eq=False, repr=False, kw_only=True)
class HMM(_MarkovBaseline):
    """A hidden Markov model whose states are the classes, fitted by counting.

    Given the class, columns are independent. A column emits its category, its value or, if it has
    more than 16 values, one of 16 quantile bins; a missing value emits nothing. Every count starts
    at one. `predict` is the likeliest path, and `predict_proba` each row's posterior.

    Parameters
    ----------
    emission_weight : "auto" or float, default="auto"
        The power to which emissions are raised; 1 is the textbook model. Correlated columns count
        the same evidence many times, so "auto" chooses from 1 down to 1/32, out of fold.
    sequence, order, text, words, ignore_label, n_jobs, random_state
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

    def _learn(self, training: TrainingRows) -> None:
        self._edges = [
            np.arange(1, len(categories)) if categories else _edges(column[~np.isnan(column)])
            for column, categories in zip(training.values, self._table.categories, strict=True)
        ]
        if is_auto(self.emission_weight):
            self.emission_weight_ = self._best_weight(training)
        else:
            self.emission_weight_ = number("emission_weight", self.emission_weight, 0)
        self._count(training, training.labeled)

    def _best_weight(self, training: TrainingRows) -> float:
        correct = dict.fromkeys(_WEIGHTS, 0)
        for held in training.held_out(_FOLDS):
            self._count(training, training.labeled & ~held)
            values, chains = training.values[:, held], training.chains.among(held)
            for weight in _WEIGHTS:
                self.emission_weight_ = weight
                correct[weight] += (self._codes(values, chains) == training.codes[held]).sum()
        return max(correct, key=correct.__getitem__)

    def _count(self, training: TrainingRows, rows: NDArray) -> None:
        codes, n_classes = training.codes[rows], len(self.classes_)
        previous = training.chains.among(rows).history(codes, 1)[:, 0]
        # The -1 before a chain's first row counts into the last row of the table.
        moves = _log_shares(previous, codes, (n_classes + 1, n_classes))
        self._transitions, self._initial = moves[:-1], moves[-1]
        self._emissions = []
        for column, edges in zip(training.values[:, rows], self._edges, strict=True):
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


@dataclass(eq=False, repr=False, kw_only=True)
class _LogLinearBaseline(_MarkovBaseline):
    """Scores each row linearly from a window of flags and standardized numbers."""

    radius: int = 3

    def _learn_weights(self, attributes: NDArray, codes: NDArray, chains: Chains) -> _Weights:
        """Return the weights (n_attributes, n_classes) and transitions from the labeled rows."""
        raise NotImplementedError

    def _learn(self, training: TrainingRows) -> None:
        self._radius = checked_radius(self.radius)
        self._shares = ClassShares(self._table, _MOST_INDICATED)
        columns = self._indicated(training.values, self._shares.learn(training))
        labeled = training.labeled
        flags = (np.isin(columns, (0, 1)) | np.isnan(columns)).all(axis=0)
        self._encoder = make_column_transformer(
            (SimpleImputer(keep_empty_features=True), flags),
            (make_pipeline(StandardScaler(), SimpleImputer()), ~flags),
            (MissingIndicator(error_on_new=False), np.ones_like(flags)),
        ).fit(columns)
        attributes = self._attributes(columns, training.chains)[labeled]
        self._weights, self._transitions = self._learn_weights(
            attributes, training.codes[labeled], training.chains.among(labeled)
        )

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        columns = self._indicated(values, self._shares.planes(values))
        return self._attributes(columns, chains) @ self._weights

    def _indicated(self, values: NDArray, shares: NDArray) -> NDArray:
        """Return (n_rows, n) with a flag for each category."""
        columns = [
            column == np.arange(len(kinds))[:_MOST_INDICATED, None] if kinds else column
            for column, kinds in zip(values, self._table.categories, strict=True)
        ]
        return np.vstack([*columns, shares], dtype=float).T

    def _attributes(self, columns: NDArray, chains: Chains) -> NDArray:
        """Return (n_rows, n_attributes). The last is always one."""
        own = self._encoder.transform(columns)
        windows = chains.windows(own.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).T, self._radius)
        return np.column_stack([windows, np.ones(len(windows))])


class MEMM(_LogLinearBaseline):
    """A logistic regression of each label on the one before it and the columns around it.

    `predict` is the likeliest path, and `predict_proba` each row's marginal.

    Parameters
    ----------
    radius : int, default=3
        How many rows each way also lend a row their columns.
    sequence, order, text, words, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    """

    def _learn_weights(self, attributes: NDArray, codes: NDArray, chains: Chains) -> _Weights:
        n_classes = len(self.classes_)
        inputs = np.hstack([attributes, indicators(chains.history(codes, 1), n_classes)])
        regression = LogisticRegression(fit_intercept=False, max_iter=1000).fit(inputs, codes)
        # With two classes, there are only the second one's weights.
        weights = np.pad(regression.coef_.T, [(0, 0), (n_classes - len(regression.coef_), 0)])
        return weights[:-n_classes], weights[-n_classes:].copy()

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        scores = super()._scores(values, chains)
        # A row's normalizer depends only on the label before it, so it counts against that label.
        normalizers = np.column_stack([logsumexp(scores + to, axis=1) for to in self._transitions])
        normalizers[chains.starts] = 0
        scores[:-1] -= normalizers[1:]
        return scores


class LinearChainCRF(_LogLinearBaseline):
    """A linear-chain conditional random field, trained by CRFsuite on one thread.

    `predict` is the likeliest path, and `predict_proba` each row's marginal. Fitting needs the
    extra ``crf``.

    Parameters
    ----------
    radius : int, default=3
        How many rows each way also lend a row their columns.
    sequence, order, text, words, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    """

    def _learn_weights(self, attributes: NDArray, codes: NDArray, chains: Chains) -> _Weights:
        crfsuite = import_extra("pycrfsuite", "crf", "LinearChainCRF")
        trainer = crfsuite.Trainer("lbfgs", _TRAINER_SETTINGS, verbose=False)
        for start, stop in pairwise(chains.bounds):
            trainer.append(_items(attributes[start:stop]), codes[start:stop].astype(str).tolist())
        with TemporaryDirectory() as folder:
            path = str(Path(folder, "model.crfsuite"))
            trainer.train(path)
            with crfsuite.Tagger().open(path) as tagger:
                learned = tagger.info()
        # Plain arrays can be pickled, and score all rows at once.
        n_classes = len(self.classes_)
        weights = _table(learned.state_features, attributes.shape[1], n_classes)
        return weights, _table(learned.transitions, n_classes, n_classes)


def _items(attributes: NDArray) -> list[dict[str, float]]:
    names = np.arange(attributes.shape[1]).astype(str).astype(object)
    return [dict(zip(names[row != 0], row[row != 0].tolist(), strict=True)) for row in attributes]


def _table(weights: dict[tuple[str, str], float], n_rows: int, n_classes: int) -> NDArray:
    table = np.zeros((n_rows, n_classes))
    for (row, label), weight in weights.items():
        table[int(row), int(label)] = weight
    return table
