"""Scores of whole spans, such as names, in labels of the BIO scheme or its kin."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

_TAG = re.compile(r"O|[BIESLU]([-_].+)?")


def are_spans(classes: Iterable[Any]) -> bool:
    """Tell whether the classes are such as O, B-PER and I-PER."""
    names = set(map(str, classes))
    is_plain = all(len(name) == 1 for name in names)  # letters may stand for anything
    return all(map(_TAG.fullmatch, names)) and (not is_plain or names == {"B", "I", "O"})


def spans_of(tags: Sequence[Any]) -> set[tuple[int, int, str]]:
    """Return each span's start, stop and type. As in CoNLL's scoring, a stray I starts one.

    >>> sorted(spans_of(["B-PER", "I-PER", "B-PER", "O", "I-LOC"]))
    [(0, 2, 'PER'), (2, 3, 'PER'), (4, 5, 'LOC')]
    """
    spans, start, last = set(), None, "O"
    for row, tag in enumerate([*map(str, tags), "O"]):
        goes_on = last[0] in "BI" and tag[0] in "IEL" and tag[2:] == last[2:]
        if start is not None and not goes_on:
            spans.add((start, row, last[2:]))
        start, last = start if goes_on else None if tag == "O" else row, tag
    return spans


class Spans:
    """Counts the spans that have the right type and both ends right."""

    def __init__(self) -> None:
        self.n_true = self.n_predicted = self.n_right = 0

    def add(self, truth: Sequence[Any], predicted: Sequence[Any]) -> None:
        true, found = spans_of(truth), spans_of(predicted)
        self.n_true += len(true)
        self.n_predicted += len(found)
        self.n_right += len(true & found)

    def scores(self) -> dict[str, float]:
        return {
            "span precision": self.n_right / max(self.n_predicted, 1),
            "span recall": self.n_right / max(self.n_true, 1),
            "span F1": 2 * self.n_right / max(self.n_true + self.n_predicted, 1),
        }
