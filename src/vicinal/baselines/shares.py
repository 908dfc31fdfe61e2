"""Columns with too many categories for a flag each, as the classes that go with them."""

import numpy as np
from numpy.typing import NDArray

from vicinal.baselines.base import Lesson
from vicinal.baselines.splits import dealt
from vicinal.features.tables import TableSchema
from vicinal.labeling.sequences.categories import REPEATED

_FOLDS = 5


class ClassShares:
    """The share of each class among a category's rows, in columns of over ``most`` categories."""

    def __init__(self, table: TableSchema, most: int) -> None:
        sizes = (len(names or ()) for names in table.categories)
        self._sizes = {column: size for column, size in enumerate(sizes) if size > most}

    def learn(self, lesson: Lesson) -> NDArray:
        """Return the lesson's `planes` out of fold, so that no row is told its own label.

        A repeated category that only one fold has would never be learned, so half its rows are.
        """
        folds = dealt(lesson.units, lesson.labeled, _FOLDS, lesson.seed)
        told = np.random.default_rng(lesson.seed).random(len(folds)) < 0.5
        overall = np.bincount(lesson.codes[lesson.labeled])[:, None] / lesson.labeled.sum()
        self._shares, planes = {}, []
        for column, size in self._sizes.items():
            levels = _levels(lesson.values[column])
            known = lesson.labeled & (levels >= 0)
            counts = np.zeros((_FOLDS, len(overall), size + 1))
            np.add.at(counts, (folds[known], lesson.codes[known], levels[known]), 1)
            whole = counts.sum(axis=0)
            own, others = whole[:, levels], whole[:, levels] - counts[folds, :, levels].T
            lost = ~others.any(axis=0) & (own.sum(axis=0) >= REPEATED)
            planes.append(_shares(np.where(lost & told, own, others) + overall))
            self._shares[column] = _shares(whole + overall)
        return np.vstack([lesson.values[:0], *planes], dtype=np.float32)

    def planes(self, values: NDArray) -> NDArray:
        """Return (n_planes, n_rows). A missing or unseen category gets the shares of all rows."""
        planes = [shares[:, _levels(values[column])] for column, shares in self._shares.items()]
        return np.vstack([values[:0], *planes], dtype=np.float32)


def _levels(codes: NDArray) -> NDArray:
    return np.nan_to_num(codes, nan=-1).astype(int)


def _shares(counts: NDArray) -> NDArray:
    return counts / counts.sum(axis=0)
