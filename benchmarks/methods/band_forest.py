"""The usual way to map land cover: a forest on a pixel's bands, and a majority filter."""

from typing import Self

import numpy as np
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

from benchmarks.datasets.pixels import LabeledImages

_WINDOW = np.ones((5, 5), int)


class BandForest:
    """100 trees on every labeled pixel. Pixels without data have no vote in the filter."""

    def __init__(self, jobs: int) -> None:
        self._forest = RandomForestClassifier(100, n_jobs=jobs, random_state=0)

    def fit(self, training: LabeledImages) -> Self:
        (image,), (mask,) = training.images, training.masks
        labeled = mask != training.ignore_label
        self._forest.fit(image[labeled], mask[labeled])
        return self

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        return [self._labels(image) for image in images]

    def _labels(self, image: np.ndarray) -> np.ndarray:
        has_data, codes = ~np.isnan(image).any(axis=-1), np.full(image.shape[:2], -1)
        codes[has_data] = self._forest.predict_proba(image[has_data]).argmax(axis=1)
        votes = [
            ndimage.correlate(np.uint8(codes == code), _WINDOW)
            for code in range(len(self._forest.classes_))
        ]
        return self._forest.classes_[np.argmax(votes, axis=0)]
