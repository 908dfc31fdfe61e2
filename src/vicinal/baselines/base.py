"""What the baselines for sequences share: the way from tables to sorted rows, and back."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from vicinal.errors import InputError
from vicinal.features.tables import TableSchema
from vicinal.labeling.sequences.rows import Rows, encoded_labels, labels_of_rows
from vicinal.labeling.sequences.scenes import REPEATED
from vicinal.metrics import Confusion
from vicinal.settings import seed_of, threads_of, whole_number
from vicinal.stack.scene import UNLABELED, is_labeled

_MOST_RADIUS = 100
_BLOCKS = 12
_FOLDS = 5


def checked_radius(radius: Any, least: int = 0) -> int:
    return whole_number("radius", radius, least, _MOST_RADIUS)


@dataclass(frozen=True, eq=False)
class Chains:
    """``bounds`` are the first row of each unbroken run of rows, then the number of rows."""

    bounds: NDArray

    @property
    def starts(self) -> NDArray:
        return self.bounds[:-1]

    def among(self, kept: NDArray) -> "Chains":
        """Return the chains that the ``kept`` rows form when the others are cut out."""
        return Chains(np.unique(np.concatenate([[0], np.cumsum(kept)])[self.bounds]))

    def room(self) -> tuple[NDArray, NDArray]:
        """Return how many rows of its chain come before each row, and how many after."""
        rows, lengths = np.arange(self.bounds[-1]), np.diff(self.bounds)
        return rows - self.starts.repeat(lengths), self.bounds[1:].repeat(lengths) - 1 - rows

    def history(self, codes: NDArray, radius: int) -> NDArray:
        """Return the ``codes`` before each row (n_rows, radius), latest first, or -1 if none."""
        steps = np.arange(1, radius + 1)
        earlier = codes.astype(int).take(np.arange(len(codes))[:, None] - steps, mode="clip")
        return np.where(self.room()[0][:, None] >= steps, earlier, -1)

    def windows(self, columns: NDArray, radius: int) -> NDArray:
        """Return, a row each, the ``columns`` (n_columns, n_rows) of ``radius`` rows each way.

        Past a chain's end its last row repeats, and a flag for that place says so.
        """
        before, after = self.room()
        offsets = np.arange(-radius, radius + 1)
        inside = offsets.clip(-before[:, None], after[:, None])
        around = columns.T[np.arange(len(inside))[:, None] + inside].reshape(len(inside), -1)
        return np.hstack([around, (inside != offsets)[:, offsets != 0]], dtype=np.float32)


def indicators(history: NDArray, n_classes: int) -> NDArray:
    """Turn codes (n, radius) into flags (n, radius * n_classes). A code of -1 sets none."""
    return (history[:, :, None] == np.arange(n_classes)).reshape(len(history), -1)


def row_units(
    rows: Rows, sequence: Hashable | None, groups: Any, order: NDArray, labeled: NDArray
) -> NDArray:
    """Number the sorted rows by group, else by sequence, else by block, so two have labels."""
    candidates = [rows.sequence_numbers(sequence)[order]]
    if groups is not None:
        candidates.insert(0, pd.factorize(rows.group_numbers(groups)[order])[0])
    blocks = (np.cumsum(labeled) - labeled) * _BLOCKS // labeled.sum()
    return next((units for units in candidates if np.ptp(units[labeled])), blocks)


def deal_folds(units: NDArray, labeled: NDArray, n_folds: int, seed: int) -> NDArray:
    """Give each sample its unit's fold. The units with labels are dealt out in turn."""
    shuffled = np.random.default_rng(seed).permutation(np.unique(units[labeled]))
    fold = np.zeros(units.max() + 1, int)
    fold[shuffled] = np.arange(len(shuffled)) % n_folds
    return fold[units]


@dataclass(frozen=True, eq=False)
class TrainingRows:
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

    def folds(self, count: int) -> NDArray:
        """Return each row's fold."""
        return deal_folds(self.units, self.labeled, count, self.seed)

    def held_out(self, n_folds: int) -> list[NDArray]:
        """Return a mask of the rows of each fold that has any."""
        folds = self.folds(n_folds)
        return [folds == fold for fold in np.unique(folds)]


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

    def _learn(self, training: TrainingRows) -> None:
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
        arranged = rows.arranged(self.sequence, self.order)
        order = arranged.order
        table = rows.feature_schema(self.sequence, self.order)
        self._learned = False
        codes, self.classes_ = encoded_labels(labels_of_rows(rows, y)[order], self.ignore_label)
        self._table = table
        self._max_gap = arranged.largest_step("auto")
        self._given_columns, self.n_features_in_ = given.table.columns, given.table.shape[1]
        units = row_units(rows, self.sequence, groups, order, codes != UNLABELED)
        values, chains, _ = self._sorted(rows)
        with threadpool_limits(threads_of(self.n_jobs)):
            self._learn(TrainingRows(values, chains, codes, units, seed_of(self.random_state)))
        self._learned = True
        return self

    def predict(self, X: Any) -> Any:
        """Label every row.

        Returns
        -------
        ndarray of shape (n_rows,), or a list of them
            In the table's own order.
        """
        return self._predict(X, lambda *rows: self.classes_[self._codes(*rows)])

    def predict_proba(self, X: Any) -> Any:
        """Return class probabilities (n_rows, n_classes), in the order of ``classes_``."""
        return self._predict(X, self._probabilities)

    def score(self, X: Any, y: Any) -> float:
        """Return the accuracy on the labeled rows."""
        rows = Rows.of(X)
        truth, predicted = labels_of_rows(rows, y), rows.per_row("predicted", self.predict(X))
        labeled = is_labeled(truth, self.ignore_label)
        return Confusion().add(truth[labeled], predicted[labeled]).accuracy()

    def _sorted(self, rows: Rows) -> tuple[NDArray, Chains, NDArray]:
        """Return the sorted values (n_columns, n_rows), their chains, and the order of the rows."""
        arranged = rows.arranged(self.sequence, self.order)
        order, cuts = arranged.order, arranged.stretches(self._max_gap)
        chains = Chains(np.array([*(cut.start for cut in cuts), len(order)]))
        return self._table.values(rows.table)[:, order], chains, order

    def _predict(self, X: Any, compute: Callable[[NDArray, Chains], NDArray]) -> Any:
        check_is_fitted(self)
        name = type(self).__name__
        rows = Rows.of(X).as_in_training(self._given_columns, self._table.named, name)
        values, chains, order = self._sorted(rows.with_attributes(self.text, self.words))
        with threadpool_limits(threads_of(self.n_jobs)):
            answer = compute(values, chains)
        return rows.as_given(answer[np.argsort(order)])


class ClassShares:
    """The share of each class among a category's rows, in columns of over ``most`` categories."""

    def __init__(self, table: TableSchema, most: int) -> None:
        sizes = (len(names or ()) for names in table.categories)
        self._sizes = {column: size for column, size in enumerate(sizes) if size > most}

    def learn(self, training: TrainingRows) -> NDArray:
        """Return the training's `planes` out of fold, so that no row is told its own label.

        A repeated category that only one fold has would look unseen in all its rows, and never be
        learned. So half of those rows get its shares from all folds.
        """
        folds = training.folds(_FOLDS)
        told = np.random.default_rng(training.seed).random(len(folds)) < 0.5
        overall = np.bincount(training.codes[training.labeled])[:, None] / training.labeled.sum()
        self._shares, planes = {}, []
        for column, size in self._sizes.items():
            levels = _levels(training.values[column])
            known = training.labeled & (levels >= 0)
            counts = np.zeros((_FOLDS, len(overall), size + 1))
            np.add.at(counts, (folds[known], training.codes[known], levels[known]), 1)
            whole = counts.sum(axis=0)
            own, others = whole[:, levels], whole[:, levels] - counts[folds, :, levels].T
            lost = ~others.any(axis=0) & (own.sum(axis=0) >= REPEATED)
            planes.append(_shares(np.where(lost & told, own, others) + overall))
            self._shares[column] = _shares(whole + overall)
        return np.vstack([training.values[:0], *planes], dtype=np.float32)

    def planes(self, values: NDArray) -> NDArray:
        """Return (n_planes, n_rows). A missing or unseen category gets the shares of all rows."""
        planes = [shares[:, _levels(values[column])] for column, shares in self._shares.items()]
        return np.vstack([values[:0], *planes], dtype=np.float32)


def _levels(codes: NDArray) -> NDArray:
    return np.nan_to_num(codes, nan=-1).astype(int)


def _shares(counts: NDArray) -> NDArray:
    return counts / counts.sum(axis=0)
