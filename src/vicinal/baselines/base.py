"""What the baselines for sequences share: the way from tables to sorted rows, and back."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from vicinal.baselines.chains import Chains
from vicinal.baselines.splits import row_units
from vicinal.errors import InputError
from vicinal.kernels.chains import forward_backward, viterbi
from vicinal.labeling.sequences.row_labels import encoded_labels, labels_of_rows
from vicinal.labeling.sequences.rows import Rows
from vicinal.labeling.sequences.timing import Timing, stretches
from vicinal.labeling.stack.targets import UNLABELED, is_labeled
from vicinal.metrics import Confusion
from vicinal.runtime import seed_of, threads_of


@dataclass(frozen=True, eq=False)
class Lesson:
    """Sorted rows to learn from: ``values`` (n_columns, n_rows), class ``codes`` and ``units``.

    The rows of one unit stay in one fold.
    """

    values: NDArray
    chains: Chains
    codes: NDArray
    units: NDArray
    seed: int

    @property
    def labeled(self) -> NDArray:
        return self.codes != UNLABELED


@dataclass(eq=False, repr=False, kw_only=True)
class SequenceBaseline(ClassifierMixin, BaseEstimator):
    """The interface of `vicinal.SequenceLabeler` around an algorithm on sorted rows.

    Its fields, and those that a subclass adds, are the constructor's parameters.
    """

    sequence: Hashable | None = None
    order: Hashable | None = None
    text: Hashable | None = None
    words: Hashable | None = None
    ignore_label: Any = None
    n_jobs: int | None = None
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_learned", False)

    def _learn(self, lesson: Lesson) -> None:
        raise NotImplementedError

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        raise NotImplementedError

    def _codes(self, values: NDArray, chains: Chains) -> NDArray:
        return self._probabilities(values, chains).argmax(axis=1)

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn from sequences and their labels.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or a list of them
            Columns that aren't numeric are categories. Values may be missing.
        y : array-like of shape (n_rows,), or a list of them
            Numbers or text. Some rows may be unlabeled.
        groups : like ``y``, optional
            Sequences of one group stay together in any inner folds.
        """
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        given = Rows.of(X)
        rows = given.with_attributes(self.text, self.words)
        arranged = order, _, _ = rows.arranged(self.sequence, self.order)
        table = rows.feature_schema(self.sequence, self.order)
        self._learned = False
        codes, self.classes_ = encoded_labels(labels_of_rows(rows, y)[order], self.ignore_label)
        self._table = table
        self._max_gap = Timing.of(rows, self.order, arranged).largest_step("auto")
        self._given_columns, self.n_features_in_ = given.table.columns, given.table.shape[1]
        units = row_units(rows, self.sequence, groups, order, codes != UNLABELED)
        values, chains, _ = self._sorted(rows)
        with threadpool_limits(threads_of(self.n_jobs)):
            self._learn(Lesson(values, chains, codes, units, seed_of(self.random_state)))
        self._learned = True
        return self

    def predict(self, X: Any) -> Any:
        """Label every row.

        Returns
        -------
        ndarray of shape (n_rows,), or a list of them
            In the table's own order.
        """
        return self._predict(X, labels=True)

    def predict_proba(self, X: Any) -> Any:
        """Return class probabilities (n_rows, n_classes), in the order of ``classes_``."""
        return self._predict(X, labels=False)

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy on the labeled rows."""
        rows = Rows.of(X)
        truth, predicted = labels_of_rows(rows, y), rows.per_row("predicted", self.predict(X))
        labeled = is_labeled(truth, self.ignore_label)
        return Confusion().add(truth[labeled], predicted[labeled]).accuracy()

    def _sorted(self, rows: Rows) -> tuple[NDArray, Chains, NDArray]:
        """Return the sorted values (n_columns, n_rows), their chains, and the order of the rows."""
        order, sequences, positions = rows.arranged(self.sequence, self.order)
        cuts = stretches(positions, sequences, self._max_gap)
        chains = Chains(np.array([*(cut.start for cut in cuts), len(order)]))
        return self._table.values(rows.table)[:, order], chains, order

    def _predict(self, X: Any, labels: bool) -> Any:
        check_is_fitted(self)
        name = type(self).__name__
        rows = Rows.of(X).as_in_training(self._given_columns, self._table.named, name)
        values, chains, order = self._sorted(rows.with_attributes(self.text, self.words))
        with threadpool_limits(threads_of(self.n_jobs)):
            if labels:
                answer = self.classes_[self._codes(values, chains)]
            else:
                answer = self._probabilities(values, chains)
        return rows.as_given(answer[np.argsort(order)])


class MarkovBaseline(SequenceBaseline):
    """A labeling's log-probability is its rows' `_scores` plus `_transitions` (previous, next)."""

    _transitions: NDArray

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        raise NotImplementedError

    def _codes(self, values: NDArray, chains: Chains) -> NDArray:
        return viterbi(self._scores(values, chains), self._transitions, chains.bounds)

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        return forward_backward(self._scores(values, chains), self._transitions, chains.bounds)
