"""How well one method tags held-out items."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve

from vicinal.evaluation.assessment import Scores
from vicinal.lattice.raster import Raster
from vicinal.metrics import TagScores
from vicinal.metrics.tags import most_specific, with_ancestors

SHOWN_EXAMPLES = 6
SHOWN_CURVES = 6
_CURVE_POINTS = 201


class Curve(NamedTuple):
    """Precision against recall as the threshold falls. ``tag`` is None for all tags pooled."""

    tag: str | None
    recall: NDArray
    precision: NDArray
    average_precision: float


class Example(NamedTuple):
    """An image with its F1, its most specific true tags, and the tags that the model got wrong."""

    name: str
    score: float
    image: Raster
    true: list[str]
    missed: list[str]
    wrong: list[str]


@dataclass(frozen=True, eq=False)
class TagAssessment(Scores):
    """The ``case_scores`` are F1s, and only images are shown as `Example`s.

    With probabilities, there are ``curves`` of all tags pooled, and then of the commonest.
    """

    curves: list[Curve]


def assess_tags(
    truth: Sequence[set[str]],
    predicted: Sequence[set[str]],
    tags: Iterable[str],
    names: Sequence[str],
    probabilities: pd.DataFrame | None = None,
    images: Sequence[Raster] | None = None,
) -> TagAssessment:
    """Score sets of paths. ``probabilities`` has a row an item, and a column a known tag."""
    counted = TagScores(truth, predicted, tags)
    scores = {
        "micro-F1": counted.micro_f1(),
        "precision": counted.precision(),
        "recall": counted.recall(),
        "macro-F1": counted.macro_f1(),
        "hierarchical F1": counted.hierarchical_f1(),
        "specific F1": counted.specific_f1(),
        "Hamming loss": counted.hamming_loss(),
        "Hamming loss of no tags": counted.empty_hamming_loss(),
    }
    by_tag = counted.by_tag()
    examples = []
    if images is not None:
        order = np.argsort(counted.item_f1, kind="stable").tolist()
        del order[SHOWN_EXAMPLES:-SHOWN_EXAMPLES]
        examples = [
            _example(names[i], counted.item_f1[i], images[i], truth[i], predicted[i]) for i in order
        ]
    n_worst = len(examples) // 2
    return TagAssessment(
        "tags",
        "micro-F1",
        [scores["micro-F1"]],
        scores,
        by_tag,
        pd.Series(counted.item_f1, list(names)),
        best=examples[n_worst:][::-1],
        worst=examples[:n_worst],
        curves=[] if probabilities is None else _curves(truth, probabilities, by_tag["items"]),
    )


def _example(name: str, score: Any, image: Raster, truth: set[str], predicted: set[str]) -> Example:
    true, said = with_ancestors(truth), with_ancestors(predicted)
    ends, said_ends = most_specific(true), most_specific(said)
    return Example(
        name, float(score), image, sorted(ends), sorted(ends - said), sorted(said_ends - true)
    )


def _curves(
    truth: Sequence[set[str]], probabilities: pd.DataFrame, counts: pd.Series
) -> list[Curve]:
    if not counts.any():
        return []
    tags = probabilities.columns.union(counts.index)
    values = probabilities.reindex(columns=tags).fillna(0).to_numpy()  # Unknown tags come last.
    is_true = np.zeros(values.shape, bool)
    for row, paths in zip(is_true, truth, strict=True):
        row[[tags.get_loc(node) for node in with_ancestors(paths)]] = True
    curves = [_curve(None, is_true.ravel(), values.ravel())]
    for tag in counts[counts > 0].nlargest(SHOWN_CURVES).index:
        curves.append(_curve(tag, is_true[:, tags.get_loc(tag)], values[:, tags.get_loc(tag)]))
    return curves


def _curve(tag: str | None, is_true: NDArray, values: NDArray) -> Curve:
    precision, recall, _ = precision_recall_curve(is_true, values)
    # Without the last point, which no threshold gives, and from the highest threshold down.
    precision, recall = precision[-2::-1], recall[-2::-1]
    kept = np.unique(np.searchsorted(recall, np.linspace(0, 1, _CURVE_POINTS)))
    return Curve(tag, recall[kept], precision[kept], average_precision_score(is_true, values))
