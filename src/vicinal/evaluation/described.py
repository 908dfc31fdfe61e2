"""Features of a fixed set of images, computed once for all folds and methods."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.evaluation.stopwatch import Stopwatch
from vicinal.lattice.raster import Raster
from vicinal.tagging import KroneckerFeatures


class Described(KroneckerFeatures):
    """Looks up the features of known images. They are learned from nothing, so nothing leaks."""

    by_image: dict[int, NDArray]
    seconds_each: float

    @classmethod
    def of(cls, features: KroneckerFeatures, images: list[Raster]) -> Self:
        described, stopwatch = cls(**features.get_params()), Stopwatch()
        with stopwatch.running():
            rows = features.transform(images)
        described.by_image = dict(zip(map(id, images), rows, strict=True))
        described.seconds_each = stopwatch.seconds / len(images)
        return described

    def transform(self, X: Iterable[Any]) -> NDArray[np.float32]:
        return np.stack([self.by_image[id(image)] for image in X])

    def __sklearn_clone__(self) -> Self:
        return self
