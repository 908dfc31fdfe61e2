"""Images with a point on every object."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

from benchmarks.datasets.facts import Facts
from benchmarks.datasets.image_files import matched_files, read_image
from benchmarks.datasets.protocol import Kind, Metric, Trait, Trial

_WITHIN = 6  # pixels


@dataclass(frozen=True)
class ClickedImages:
    """Images, and for each a table of ``points`` with ``x``, ``y`` and ``label``."""

    images: list[np.ndarray]
    points: list[pd.DataFrame]

    def excerpt(self) -> Self:
        return type(self)(self.images[:3], self.points[:3])


def point_f1(truth: list[pd.DataFrame], predicted: list[pd.DataFrame]) -> float:
    """A point is found if a predicted one of its label is near. Each is used once."""
    n_found = n_points = 0
    for true, found in zip(truth, predicted, strict=True):
        is_near = cdist(true[["x", "y"]], found[["x", "y"]]) <= _WITHIN
        is_near &= true["label"].to_numpy()[:, None] == found["label"].to_numpy()
        n_found += np.count_nonzero(maximum_bipartite_matching(csr_array(is_near)) >= 0)
        n_points += len(true) + len(found)
    return float(2 * n_found / n_points) if n_points else 1.0


@dataclass(frozen=True)
class PointSet:
    """Folders ``train`` and ``test`` of images, and ``train|test.csv``, under ``points``."""

    name: str
    folder: Path
    facts: Facts
    kind: ClassVar[Kind] = "points"
    metric: ClassVar[Metric] = Metric("F1", higher_is_better=True)
    traits: ClassVar[set[Trait]] = set()

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return folder.parent.name == "points" and (folder / "train.csv").is_file()

    def read(self, *, for_peer: bool) -> list[Trial]:
        test = self._read("test")
        n_pixels = sum(image.shape[0] * image.shape[1] for image in test.images)
        return [Trial(self._read("train"), test.images, test.points, n_pixels)]

    def score(self, truth: list[pd.DataFrame], predicted: list[pd.DataFrame]) -> float:
        return point_f1(truth, predicted)

    def _read(self, split: str) -> ClickedImages:
        table, paths = pd.read_csv(self.folder / f"{split}.csv"), matched_files(self.folder / split)
        images = [read_image(path)[0] for (path,) in paths]
        return ClickedImages(images, [table[table["file"] == path.name] for (path,) in paths])
