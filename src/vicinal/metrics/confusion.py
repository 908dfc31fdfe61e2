"""A confusion matrix that is added up piece by piece, and the scores that follow from it."""

import warnings
from collections.abc import Iterable
from copy import copy
from statistics import fmean
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.errors import InputError

AT_CHANCE = "The model may have learned nothing"
# A share of the way from chance to a perfect score. Labels of other data get about this far.
_LEAST_SKILL = 0.1
# A held-out stroke may be the only one on its material, so good strokes can score low.
_LEAST_SKILL_OF_STROKES = 0.03


def accuracy_of(counts: NDArray) -> float:
    return float(np.trace(counts) / counts.sum())


def _ious_of(counts: NDArray) -> NDArray:
    """Return each class's IoU; NaN for one that is neither true nor predicted."""
    union = counts.sum(axis=0) + counts.sum(axis=1) - counts.diagonal()
    return counts.diagonal() / np.where(union > 0, union, np.nan)


def mean_iou_of(counts: NDArray) -> float:
    return float(np.nanmean(_ious_of(counts)))


def tally(truth: NDArray, predicted: NDArray, n: int, weights: NDArray | None = None) -> NDArray:
    """Count pairs of codes below ``n`` into a matrix (true, predicted)."""
    pairs = truth.astype(np.int64) * n + predicted
    return np.bincount(pairs, weights, minlength=n * n).reshape(n, n)


class Confusion:
    """Counts of true against predicted labels, pooled over any number of images or sequences.

    Attributes
    ----------
    classes : list
        Every label met so far, sorted.
    counts : ndarray of shape (n_classes, n_classes)
        Rows are true classes, and columns predicted ones.

    Examples
    --------
    >>> Confusion().add([0, 0, 1], [0, 1, 1]).add([1], [1]).accuracy()
    0.75
    """

    def __init__(self) -> None:
        self.classes: list[Any] = []
        self.counts: NDArray = np.zeros((0, 0), np.int64)

    def add(
        self, truth: ArrayLike, predicted: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Count more labeled samples. The arrays have one shape, which can be any."""
        import pandas as pd

        truth, predicted = np.asarray(truth), np.asarray(predicted)
        if truth.shape != predicted.shape:
            raise InputError(
                f"The truth has shape {truth.shape}, the prediction {predicted.shape}."
            )
        (rows, true), (columns, said) = (pd.factorize(each.ravel()) for each in (truth, predicted))
        if (rows < 0).any() or (columns < 0).any():
            raise InputError("Some labels are missing. Pass only the labeled samples.")
        weights = None if sample_weight is None else np.ravel(sample_weight)
        counts = tally(rows, columns, max(len(true), len(said)), weights)
        return self._include(true.tolist(), said.tolist(), counts[: len(true), : len(said)])

    def _include(self, true: list[Any], said: list[Any], counts: NDArray) -> Self:
        met = {*self.classes, *true, *said}
        classes = sorted(met, key=lambda label: (isinstance(label, str), label))
        place = {label: index for index, label in enumerate(classes)}
        total = np.zeros((len(classes),) * 2, np.result_type(counts, self.counts))
        own = [place[label] for label in self.classes]
        total[np.ix_(own, own)] = self.counts
        total[np.ix_([place[label] for label in true], [place[label] for label in said])] += counts
        self.classes, self.counts = classes, total
        return self

    def _filled(self) -> NDArray:
        if not self.counts.any():
            raise InputError("There are no labeled samples to score.")
        return self.counts

    def accuracy(self) -> float:
        """Return the share of samples that are labeled correctly."""
        return accuracy_of(self._filled())

    def iou(self) -> dict[Any, float]:
        """Return each class's intersection over union."""
        return dict(zip(self.classes, _ious_of(self._filled()).tolist(), strict=True))

    def mean_iou(self) -> float:
        """Return the mean IoU of the classes that are true or predicted somewhere."""
        return mean_iou_of(self._filled())

    def precision(self) -> dict[Any, float]:
        """Return the share of each class's predictions that are right; 0 if there are none."""
        return self._hits_over(self.counts.sum(axis=0))

    def recall(self) -> dict[Any, float]:
        """Return the share of each class's samples that are found; 0 if there are none."""
        return self._hits_over(self.counts.sum(axis=1))

    def f1(self) -> dict[Any, float]:
        """Return the harmonic mean of each class's precision and recall."""
        return self._hits_over((self.counts.sum(axis=0) + self.counts.sum(axis=1)) / 2)

    def mean_precision(self) -> float:
        """Return the mean precision of the classes that are true or predicted somewhere."""
        return fmean(self.precision().values())

    def mean_recall(self) -> float:
        """Return the mean recall of the classes that are true or predicted somewhere."""
        return fmean(self.recall().values())

    def mean_f1(self) -> float:
        """Return the mean F1 of the classes that are true or predicted somewhere."""
        return fmean(self.f1().values())

    def kappa(self) -> float:
        """Return Cohen's kappa; NaN if truth and prediction are all of one class."""
        shares = self._filled() / self.counts.sum()
        chance = float(shares.sum(axis=0) @ shares.sum(axis=1))
        return (self.accuracy() - chance) / (1 - chance) if chance < 1 else np.nan

    def _hits_over(self, totals: NDArray) -> dict[Any, float]:
        shares = self._filled().diagonal() / np.where(totals > 0, totals, 1)
        return dict(zip(self.classes, shares.tolist(), strict=True))


def pooled(confusions: Iterable[Confusion]) -> Confusion:
    first, *others = confusions
    total = copy(first)
    for each in others:
        total._include(each.classes, each.classes, each.counts)
    return total


def mean_iou(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Return the intersection over union of each class, averaged over the classes.

    Parameters
    ----------
    truth, predicted : array-like of one shape
        Labels.

    Examples
    --------
    >>> mean_iou([0, 0, 1, 1], [0, 0, 0, 1])
    0.5833...
    """
    return Confusion().add(truth, predicted).mean_iou()


def chance_accuracy(counts: NDArray, weighted: bool) -> float:
    """Score always guessing the commonest class or, with weights, guessing by the shares."""
    shares = counts / counts.sum()
    return float(shares @ shares if weighted else shares.max())


def chance_mean_iou(counts: NDArray) -> float:
    """Score guessing each class in proportion to its odds, which is the best blind guess."""
    shares = counts[counts > 0] / counts.sum()
    odds = shares / np.maximum(1 - shares, 1e-12)
    guessed = odds / odds.sum()
    return float(np.mean(shares * guessed / (shares + guessed - shares * guessed)))


def chance_micro_f1(counts: NDArray, n_items: int) -> float:
    """Score giving every item the commonest tags, as many of them as scores best."""
    hits = np.cumsum(np.sort(counts)[::-1])
    return float(np.max(2 * hits / (n_items * np.arange(1, len(hits) + 1) + hits[-1])))


def warn_if_at_chance(
    metric: str, score: float, chance: float, doubt: str, are_strokes: bool = False
) -> None:
    least_skill = _LEAST_SKILL_OF_STROKES if are_strokes else _LEAST_SKILL
    if score < chance + least_skill * (1 - chance):
        warnings.warn(
            f"{AT_CHANCE}: on labels that it hadn't seen, its {metric} is {score:.3f}, and "
            f"guessing gives {chance:.3f}. Check that {doubt}, or label more.",
            UserWarning,
            stacklevel=3,
        )
