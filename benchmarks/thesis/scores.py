"""The thesis's scores of one method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from vicinal.metrics import Confusion


@dataclass(frozen=True)
class Scores:
    """Pooled ``figures`` in percent, and the ``metric`` among them on each image or sequence."""

    figures: dict[str, float]
    metric: str
    by_case: np.ndarray

    @property
    def headline(self) -> float:
        return self.figures[self.metric]


def scores_of(truths: Sequence[np.ndarray], predictions: Sequence[np.ndarray]) -> Scores:
    """Score cases that hold only labeled samples.

    With two classes, precision and overlap are the object's, whose label is the larger, and
    overlap decides. With more, they are means over the classes, and accuracy decides.
    """
    classes = np.unique(np.concatenate([np.unique(truth) for truth in truths])).tolist()
    scored, metric = (classes[1:], "overlap") if len(classes) == 2 else (classes, "accuracy")
    pooled, by_case = Confusion(), []
    for truth, predicted in zip(truths, predictions, strict=True):
        pooled.add(truth, predicted)
        by_case.append(_figures(Confusion().add(truth, predicted), scored)[metric])
    return Scores(_figures(pooled, scored), metric, np.array(by_case))


def _figures(confusion: Confusion, classes: list[object]) -> dict[str, float]:
    def mean(by_class: dict[object, float]) -> float:
        return 100 * float(np.nan_to_num([by_class.get(each, 0) for each in classes]).mean())

    return {
        "accuracy": 100 * confusion.accuracy(),
        "precision": mean(confusion.precision()),
        "overlap": mean(confusion.iou()),
    }


def rows_of(scores: Mapping[str, Scores]) -> dict[str, dict[str, float]]:
    return {name: dict(each.figures) for name, each in scores.items()}
