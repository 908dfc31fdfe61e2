"""ilastik's autocontext scheme, on scikit-image's filter bank and scikit-learn's forest."""

from typing import Self

import numpy as np

from benchmarks.datasets.pixels import LabeledImages
from benchmarks.methods.pixel_forest import PixelForest


class Autocontext(PixelForest):
    """A second forest that also sees the filter bank of the first one's probabilities."""

    def __init__(self, jobs: int) -> None:
        # A sample of its own, since the first forest is never wrong on the pixels that it saw.
        super().__init__(jobs, seed=1)
        self._first = PixelForest(jobs, seed=0)

    def fit(self, training: LabeledImages) -> Self:
        self._first.fit(training)
        return super().fit(training)

    def _features(self, image: np.ndarray) -> np.ndarray:
        rows = super()._features(image)
        return np.hstack([rows, super()._features(self._first.class_maps(rows, image))])
