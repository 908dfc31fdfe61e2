"""Scores of numbered objects."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from vicinal.errors import InputError

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)
_UNSCORED = -1


class Matches(NamedTuple):
    """One image's matches and their ``ious``, its counts, and the numbers of its other objects.

    ``pairs`` (2, n) has the numbers of the true and of the predicted object of each match.
    """

    ious: NDArray
    n_true: int
    n_predicted: int
    missed: NDArray
    invented: NDArray
    pairs: NDArray


class Overlaps:
    """How many pixels each true object shares with each predicted one, over an image's tiles."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[int, int]] = Counter()

    def add(self, truth: ArrayLike, predicted: ArrayLike, scored: ArrayLike | None = None) -> Self:
        import pandas as pd

        truth, predicted = np.asarray(truth), np.asarray(predicted)
        if truth.shape != predicted.shape:
            raise InputError(f"The truth has shape {truth.shape}, but not {predicted.shape}.")
        known = np.where(np.asarray(True if scored is None else scored), truth, 0).astype(np.int64)
        if scored is not None:
            known[~np.asarray(scored)] = _UNSCORED
        used = (known > 0) | (predicted != 0)
        pairs = pd.DataFrame({"true": known[used], "predicted": predicted[used].astype(np.int64)})
        self._counts.update(pairs.value_counts(sort=False).to_dict())
        return self

    def matches(self, near: NDArray | None = None, by_overlap: bool = True) -> Matches:
        """Pair the objects. A predicted one doesn't count if most of it lies on unscored pixels.

        Where one side has no outlines, the pairs (2, n) that are ``near`` each other may match, and
        ``by_overlap`` also those of which the lesser lies mostly in the other. Their IoU is 1.
        """
        true, predicted = np.array(list(self._counts), np.int64).reshape(-1, 2).T
        shared = np.array(list(self._counts.values()), float)
        size = _sum_by(predicted, np.where(true == _UNSCORED, 0, shared))
        counts = (predicted != 0) & (2 * size >= _sum_by(predicted, shared))
        all_true, all_predicted = np.unique(true[true > 0]), np.unique(predicted[counts])
        true_size, may_match = _sum_by(true, shared), counts & (true > 0)
        if near is None:
            ious = shared / (true_size + size - shared).clip(1)
            matched = may_match & (ious > 0.5)
            pairs, ious = np.array([true[matched], predicted[matched]]), ious[matched]
        else:
            inside = may_match & (2 * shared > np.minimum(true_size, size)) & by_overlap
            near = near[:, np.isin(near[1], all_predicted)]
            pairs = _most_pairs(np.hstack([near, [true[inside], predicted[inside]]]))
            ious = np.ones(pairs.shape[1])
        missed, invented = np.setdiff1d(all_true, pairs[0]), np.setdiff1d(all_predicted, pairs[1])
        return Matches(ious, len(all_true), len(all_predicted), missed, invented, pairs)


def _most_pairs(pairs: NDArray) -> NDArray:
    """Choose as many of the pairs (2, n) as can be, with no object in two."""
    (true, rows), (predicted, columns) = (np.unique(each, return_inverse=True) for each in pairs)
    graph = scipy.sparse.csr_array(
        (np.ones(len(rows)), (rows, columns)), (len(true), len(predicted))
    )
    partners = scipy.sparse.csgraph.maximum_bipartite_matching(graph, "column")
    return np.array([true[partners >= 0], predicted[partners[partners >= 0]]])


def _sum_by(keys: NDArray, values: NDArray) -> NDArray:
    """Return, for each value, the sum of all values with its key."""
    groups = np.unique(keys, return_inverse=True)[1]
    return np.bincount(groups, values)[groups]


class ObjectScores:
    """Counts found, missed and invented objects, an image at a time.

    An object is found if its IoU with a predicted one is above a threshold of at least a half.

    Attributes
    ----------
    counts : list of (int, int)
        The numbers of true and of predicted objects in each image.

    Examples
    --------
    >>> scores = ObjectScores().add([[1, 1, 0, 2, 2]], [[7, 7, 7, 0, 0]])
    >>> scores.outcomes(), scores.score(), scores.score(0.7)
    ((1, 0, 1), 0.5, 0.0)
    """

    def __init__(self) -> None:
        self.counts: list[tuple[int, int]] = []
        self._ious: list[NDArray] = [np.zeros(0)]

    def add(self, truth: Any, predicted: Any, scored: ArrayLike | None = None) -> Self:
        """Count one image.

        Parameters
        ----------
        truth, predicted : array-like of shape (*spatial,)
            A number for each object, and 0 for the background.
        scored : array-like of bool, of the same shape, optional
            False where nobody annotated. An object that lies mostly there doesn't count.
        """
        return self._add(Overlaps().add(truth, predicted, scored).matches())

    def _add(self, matches: Matches) -> Self:
        self._ious.append(matches.ious)
        self.counts.append((matches.n_true, matches.n_predicted))
        return self

    def outcomes(self, iou: float = 0.5) -> tuple[int, int, int]:
        """Return the numbers of found (TP), invented (FP) and missed (FN) objects."""
        if not 0.5 <= iou < 1:
            raise InputError(f"iou must be at least 0.5 and below 1, not {iou!r}.")
        found = int((np.concatenate(self._ious) > iou).sum())
        n_true, n_predicted = np.array(self.counts, int).reshape(-1, 2).sum(axis=0).tolist()
        return found, n_predicted - found, n_true - found

    def score(self, iou: float = 0.5) -> float:
        """Return TP / (TP + FP + FN) over all images, or 1 if they are rightly left empty."""
        outcomes = self.outcomes(iou)
        return outcomes[0] / sum(outcomes) if any(outcomes) else 1.0

    def mean_score(self) -> float:
        """Return the mean `score` at IoUs of 0.5, 0.6, 0.7, 0.8 and 0.9."""
        return float(np.mean([self.score(each) for each in THRESHOLDS]))

    def count_error(self) -> float:
        """Return by how many objects the images' counts are off, as a share of all true ones."""
        true, predicted = np.array(self.counts, int).reshape(-1, 2).T
        return float(np.abs(predicted - true).sum() / max(true.sum(), 1))


def scores_of(images: Iterable[Matches]) -> ObjectScores:
    scores = ObjectScores()
    for matches in images:
        scores._add(matches)
    return scores
