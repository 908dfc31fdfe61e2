"""The usual way from points to objects: a forest on small disks, and its peaks."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from skimage.draw import disk
from skimage.feature import peak_local_max
from sklearn.model_selection import ParameterGrid

from benchmarks.datasets.pixels import LabeledImages
from benchmarks.datasets.points import ClickedImages, point_f1
from benchmarks.methods.pixel_forest import PixelForest

_GRID = {"blur": (1, 2), "apart": (3, 5), "least": (0.15, 0.2, 0.25, 0.3, 0.4, 0.5)}


class ForestPeaks:
    """The peaks' settings are chosen on every third training image, which a first forest skips."""

    def __init__(self, jobs: int, radius: float) -> None:
        self._forest, self._radius = PixelForest(jobs), radius

    def fit(self, training: ClickedImages) -> Self:
        self._names = np.unique(pd.concat(training.points)["label"])
        pairs = [(i, self._mask(i, p)) for i, p in zip(*vars(training).values(), strict=True)]
        self._learn([pair for index, pair in enumerate(pairs) if index % 3])
        maps, truth = [self._maps(image) for image in training.images[::3]], training.points[::3]
        self._settings = max(
            ParameterGrid(_GRID),
            key=lambda settings: point_f1(truth, [self._peaks(m, **settings) for m in maps]),
        )
        self._learn(pairs)
        return self

    def predict(self, images: list[np.ndarray]) -> list[pd.DataFrame]:
        return [self._peaks(self._maps(image), **self._settings) for image in images]

    def details(self) -> dict[str, Any]:
        return self._settings

    def _mask(self, image: np.ndarray, points: pd.DataFrame) -> np.ndarray:
        mask = np.zeros(image.shape[:2], np.uint8)
        for y, x, label in points[["y", "x", "label"]].itertuples(index=False):
            mask[disk((y, x), self._radius, shape=mask.shape)] = self._names.searchsorted(label) + 1
        return mask

    def _learn(self, pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
        self._forest.fit(LabeledImages([image for image, _ in pairs], [mask for _, mask in pairs]))

    def _maps(self, image: np.ndarray) -> np.ndarray:
        return self._forest.class_maps(self._forest._features(image), image)[..., 1:]

    def _peaks(self, maps: np.ndarray, blur: float, apart: int, least: float) -> pd.DataFrame:
        maps = gaussian_filter(maps, blur, axes=(0, 1))
        y, x = peak_local_max(maps.sum(axis=-1), apart, least, exclude_border=False).T
        return pd.DataFrame({"x": x, "y": y, "label": self._names[maps[y, x].argmax(axis=1)]})
