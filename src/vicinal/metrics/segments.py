"""Scores of a sequence's runs of one label, and of whole spans such as names."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.errors import InputError
from vicinal.settings import number

_TAG = re.compile(r"O|[BIESLU]([-_].+)?")


class Segments:
    """Counts of segments, which are runs of one label, pooled over any number of sequences.

    A predicted segment claims the true segment of its label with which its IoU is largest, if
    that is at least ``overlap``. Each true segment is matched at most once.

    Parameters
    ----------
    overlap : float, default=0.5
        Above 0, and at most 1.

    Attributes
    ----------
    n_true, n_predicted, n_matched : int

    Examples
    --------
    >>> segments = Segments().add(list("aaaaabbb"), list("aaababbb"))
    >>> segments.n_true, segments.n_predicted, segments.n_matched, segments.f1()
    (2, 4, 2, 0.666...)
    """

    def __init__(self, overlap: float = 0.5) -> None:
        self.overlap = number("overlap", overlap, 1e-9, 1)
        self.n_true = self.n_predicted = self.n_matched = 0

    def add(self, truth: ArrayLike, predicted: ArrayLike, labeled: ArrayLike | None = None) -> Self:
        """Count one more sequence.

        Parameters
        ----------
        truth, predicted : array-like of shape (n_rows,)
            In the sequence's order.
        labeled : array-like of bool of shape (n_rows,), optional
            The other rows are taken out first, so they neither end a segment nor add to it.
        """
        import pandas as pd

        truth, predicted = np.asarray(truth), np.asarray(predicted)
        labeled = np.ones(truth.shape, bool) if labeled is None else np.asarray(labeled, bool)
        if truth.ndim != 1 or not truth.shape == predicted.shape == labeled.shape:
            raise InputError(
                f"The truth has shape {truth.shape}, the prediction {predicted.shape} and "
                f"`labeled` {labeled.shape}. Give one sequence at a time, with one value per row."
            )
        truth, predicted = truth[labeled], predicted[labeled]
        if pd.isna(truth).any() or pd.isna(predicted).any():
            raise InputError("Some labels are missing. Say which rows count with `labeled`.")
        if not len(truth):
            return self
        true_run, predicted_run = _run_numbers(truth), _run_numbers(predicted)
        true_sizes, predicted_sizes = np.bincount(true_run), np.bincount(predicted_run)
        # Both numbers only rise, so their sum names each intersection of two segments.
        _, starts, shared = np.unique(
            true_run + predicted_run, return_index=True, return_counts=True
        )
        found, claiming = true_run[starts], predicted_run[starts]
        ious = shared / (true_sizes[found] + predicted_sizes[claiming] - shared)
        enough = np.flatnonzero((ious >= self.overlap) & (truth[starts] == predicted[starts]))
        best_first = enough[np.argsort(-ious[enough], kind="stable")]
        claims = best_first[np.unique(claiming[best_first], return_index=True)[1]]
        self.n_matched += len(np.unique(found[claims]))
        self.n_true += len(true_sizes)
        self.n_predicted += len(predicted_sizes)
        return self

    def f1(self) -> float:
        """Return the segmental F1: twice the matches, over the true and predicted segments."""
        if not self.n_true:
            raise InputError("There are no labeled samples to score.")
        return 2 * self.n_matched / (self.n_true + self.n_predicted)


def _run_numbers(labels: NDArray) -> NDArray:
    return np.concatenate([[0], np.cumsum(labels[1:] != labels[:-1])])


def are_spans(classes: Iterable[Any]) -> bool:
    """Tell whether the classes are such as O, B-PER and I-PER."""
    names = set(map(str, classes))
    is_plain = all(len(name) == 1 for name in names)  # letters may stand for anything
    return all(map(_TAG.fullmatch, names)) and (not is_plain or names == {"B", "I", "O"})


def _spans_of(tags: Sequence[Any]) -> set[tuple[int, int, str]]:
    """Return each span's start, stop and type. As in CoNLL's scoring, a stray I starts one.

    >>> sorted(_spans_of(["B-PER", "I-PER", "B-PER", "O", "I-LOC"]))
    [(0, 2, 'PER'), (2, 3, 'PER'), (4, 5, 'LOC')]
    """
    spans, start, last = set(), None, "O"
    for row, tag in enumerate([*map(str, tags), "O"]):
        goes_on = last[0] in "BI" and tag[0] in "IEL" and tag[2:] == last[2:]
        if start is not None and not goes_on:
            spans.add((start, row, last[2:]))
        if not goes_on:
            start = None if tag == "O" else row
        last = tag
    return spans


class Spans:
    """Counts the spans that have the right type and both ends right."""

    def __init__(self) -> None:
        self.n_true = self.n_predicted = self.n_right = 0

    def add(self, truth: Sequence[Any], predicted: Sequence[Any]) -> None:
        true, found = _spans_of(truth), _spans_of(predicted)
        self.n_true += len(true)
        self.n_predicted += len(found)
        self.n_right += len(true & found)

    def scores(self) -> dict[str, float]:
        return {
            "span precision": self.n_right / max(self.n_predicted, 1),
            "span recall": self.n_right / max(self.n_true, 1),
            "span F1": 2 * self.n_right / max(self.n_true + self.n_predicted, 1),
        }
