"""Images whose masks number each object."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy.sparse import coo_array

from benchmarks.datasets.pixels import DenseSet
from benchmarks.datasets.protocol import Kind, Metric


def object_score(truth: list[np.ndarray], predicted: list[np.ndarray]) -> float:
    """Return TP / (TP + FP + FN) over all images. An IoU above a half finds an object."""
    n_found = n_objects = 0
    for pair in zip(truth, predicted, strict=True):
        shared = coo_array((np.ones(pair[0].size), tuple(each.ravel() for each in pair)))
        shared.sum_duplicates()
        true_sizes, sizes = shared.sum(axis=1), shared.sum(axis=0)
        iou = shared.data / (true_sizes[shared.row] + sizes[shared.col] - shared.data)
        n_found += np.count_nonzero((iou > 0.5) & (shared.row > 0) & (shared.col > 0))
        n_objects += np.count_nonzero(true_sizes[1:]) + np.count_nonzero(sizes[1:])
    return float(n_found / (n_objects - n_found)) if n_objects else 1.0


@dataclass(frozen=True)
class ObjectSet(DenseSet):
    """Laid out like a `DenseSet`, in a folder called ``objects``. The background is 0."""

    kind: ClassVar[Kind] = "objects"
    metric: ClassVar[Metric] = Metric("score at IoU .5", higher_is_better=True)

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return folder.parent.name == "objects" and DenseSet.recognizes(folder)

    def score(self, truth: list[np.ndarray], predicted: list[np.ndarray]) -> float:
        return object_score(truth, predicted)
