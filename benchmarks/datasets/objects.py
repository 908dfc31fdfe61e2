"""Images whose masks number each object."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from scipy.sparse import coo_array

from benchmarks.datasets.image_files import matched_files, read_image, read_mask
from benchmarks.datasets.pixels import UNSTROKED, DenseSet, LabeledImages
from benchmarks.datasets.protocol import Kind, Metric, Trial

BACKGROUND, OBJECT = 1, 2  # the strokes' labels
EXPOSURES = {"gain 0.4": (0.4, 0), "gain 2.5": (2.5, 0), "offset +30": (1, 30)}
COUNT_ERROR = "count error, %"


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


@dataclass(frozen=True)
class PaintedSet(ObjectSet):
    """An `ObjectSet`'s ``painted/images`` and ``painted/strokes``, and its test images.

    All images are floats, so that no exposure clips them or changes their type.
    """

    kind: ClassVar[Kind] = "painted"

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return ObjectSet.recognizes(folder) and (folder / "painted" / "strokes").is_dir()

    def read(self, *, for_peer: bool) -> list[Trial]:
        training = LabeledImages(*self._read("painted", "strokes"), UNSTROKED)
        images, truth = self._read("test", "labels")
        changed = {
            name: ([image * gain + offset for image in images], truth)
            for name, (gain, offset) in EXPOSURES.items()
        }
        return [Trial(training, images, truth, sum(mask.size for mask in truth), changed)]

    def other_scores(
        self, truth: list[np.ndarray], predicted: list[np.ndarray]
    ) -> dict[str, float]:
        true, found = (np.array([len(np.unique(m[m > 0])) for m in s]) for s in (truth, predicted))
        return {COUNT_ERROR: float(100 * np.abs(found - true).sum() / true.sum())}

    def _read(self, split: str, masks: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
        pairs = matched_files(self.folder / split / "images", self.folder / split / masks)
        images = [read_image(path)[0].astype(np.float32) for path, _ in pairs]
        return images, [read_mask(path) for _, path in pairs]
