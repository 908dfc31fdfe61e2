"""Scores of predicted sets of tags."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, chain
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from vicinal.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def with_ancestors(paths: Iterable[str]) -> set[str]:
    if isinstance(paths, str):
        raise InputError(f"Give each item a set of tags, not the text {paths!r}.")
    return {node for path in paths for node in accumulate(path.split("/"), "{}/{}".format)}


def most_specific(nodes: set[str]) -> set[str]:
    """Drop the parents from a set that holds all of its ancestors."""
    return nodes - {node.rpartition("/")[0] for node in nodes}


def _f1(hits: int, true: int, predicted: int) -> float:
    return 2 * hits / (true + predicted) if true + predicted else 1.0


class TagScores:
    """True against predicted tags. A tag such as ``"chart/bar"`` implies its ancestors.

    Where nothing is true and nothing is predicted, F1 is 1.

    Parameters
    ----------
    truth, predicted : iterable of sets of paths
        One set for each item.
    tags : iterable of paths, optional
        Further tags that could have been predicted. They count in the Hamming loss.

    Attributes
    ----------
    tags : list of str
        Every tag met or given, each parent before its children.
    item_f1 : ndarray of shape (n_items,)
        Each item's F1, over its tags and their ancestors.

    Examples
    --------
    >>> scores = TagScores([{"chart/bar"}], [{"chart/line"}])
    >>> scores.micro_f1(), scores.specific_f1()
    (0.5, 0.0)
    """

    def __init__(
        self,
        truth: Iterable[Iterable[str]],
        predicted: Iterable[Iterable[str]],
        tags: Iterable[str] = (),
    ) -> None:
        true, said = list(map(with_ancestors, truth)), list(map(with_ancestors, predicted))
        if len(true) != len(said) or not true:
            raise InputError(
                f"There are {len(true)} true and {len(said)} predicted sets of tags. "
                "Give one of each for every item, and at least one item."
            )
        hits = list(map(set.intersection, true, said))
        self._true, self._predicted, self._hits = (
            Counter(chain.from_iterable(sets)) for sets in (true, said, hits)
        )
        met = {*self._true, *self._predicted, *with_ancestors(tags)}
        self.tags = sorted(met, key=lambda tag: tag.split("/"))
        self.item_f1 = np.array(
            [_f1(*map(len, sets)) for sets in zip(hits, true, said, strict=True)]
        )
        ends = [(most_specific(a), most_specific(b)) for a, b in zip(true, said, strict=True)]
        self._specific = np.sum([(len(a & b), len(a), len(b)) for a, b in ends], axis=0).tolist()

    def precision(self) -> float:
        """Return the share of all predicted tags that are true; 0 if there are none."""
        return self._hits.total() / (self._predicted.total() or 1)

    def recall(self) -> float:
        """Return the share of all true tags that are found; 0 if there are none."""
        return self._hits.total() / (self._true.total() or 1)

    def micro_f1(self) -> float:
        """Return the F1 of all items' tags together, in which common tags weigh most."""
        return _f1(self._hits.total(), self._true.total(), self._predicted.total())

    def macro_f1(self) -> float:
        """Return the mean F1 of the tags that are true or predicted somewhere."""
        return fmean(self.by_tag()["F1"].tolist() or [1.0])

    def hierarchical_f1(self) -> float:
        """Return the mean of ``item_f1``, in which every item weighs the same."""
        return float(self.item_f1.mean())

    def specific_f1(self) -> float:
        """Return the micro-F1 of the most specific tags alone: a right parent earns nothing."""
        return _f1(*self._specific)

    def hamming_loss(self) -> float:
        """Return the share of wrong answers to "has this item this tag?", over all ``tags``."""
        return self._share(self._true.total() + self._predicted.total() - 2 * self._hits.total())

    def empty_hamming_loss(self) -> float:
        """Return the Hamming loss of predicting no tags, which is small where tags are many."""
        return self._share(self._true.total())

    def by_tag(self) -> pd.DataFrame:
        """Return the true items, precision, recall and F1 of each tag that is true or predicted."""
        import pandas as pd

        rows = {}
        for tag in self.tags:
            hits, true, said = self._hits[tag], self._true[tag], self._predicted[tag]
            if true or said:
                rows[tag] = true, hits / (said or 1), hits / (true or 1), _f1(hits, true, said)
        return pd.DataFrame.from_dict(rows, "index", columns=["items", "precision", "recall", "F1"])

    def _share(self, errors: int) -> float:
        return errors / (len(self.item_f1) * len(self.tags) or 1)
