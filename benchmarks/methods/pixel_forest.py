"""scikit-image's trainable segmentation: its filter bank and a random forest."""

from typing import Self

import numpy as np
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from benchmarks.datasets.pixels import LabeledImages

_TRAINING_PIXELS = 40_000
# Large, since the forest is slower on small chunks.
_CHUNK_PIXELS = 2**20


class PixelForest:
    """100 trees on a uniform sample of the labeled pixels."""

    def __init__(self, jobs: int, seed: int = 0) -> None:
        self._jobs, self._seed = jobs, seed
        self._forest = RandomForestClassifier(100, n_jobs=jobs, random_state=seed)

    def fit(self, training: LabeledImages) -> Self:
        self._n_axes = training.masks[0].ndim
        rows, labels = [], []
        samples = _sample_positions(training, self._seed)
        for image, mask, positions in zip(training.images, training.masks, samples, strict=True):
            rows.append(self._features(image)[positions])
            labels.append(mask.ravel()[positions])
        self._forest.fit(np.vstack(rows), np.concatenate(labels))
        return self

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        return [self._forest.classes_[self._class_codes(image)] for image in images]

    def class_maps(self, rows: np.ndarray, image: np.ndarray) -> np.ndarray:
        """Return the probabilities for the image's feature rows, as ``(*spatial, n_classes)``."""
        chunks = np.split(rows, range(_CHUNK_PIXELS, len(rows), _CHUNK_PIXELS))
        maps = [self._forest.predict_proba(chunk).astype(np.float32) for chunk in chunks]
        return np.concatenate(maps).reshape(*image.shape[: self._n_axes], -1)

    def _class_codes(self, image: np.ndarray) -> np.ndarray:
        return self.class_maps(self._features(image), image).argmax(axis=-1)

    def _features(self, image: np.ndarray) -> np.ndarray:
        channel_axis = -1 if image.ndim > self._n_axes else None
        features = multiscale_basic_features(image, workers=self._jobs, channel_axis=channel_axis)
        return features.reshape(-1, features.shape[-1])


class InteractiveForest(PixelForest):
    """The same forest, which keeps the last image's features as a painting tool would."""

    _image: np.ndarray | None = None

    def _features(self, image: np.ndarray) -> np.ndarray:
        if image is not self._image:
            self._image, self._rows = image, super()._features(image)
        return self._rows


def _sample_positions(training: LabeledImages, seed: int) -> list[np.ndarray]:
    """Return, for each image, the flat positions of its share of the sample."""
    rng = np.random.default_rng(seed)
    labeled = [mask != training.ignore_label for mask in training.masks]
    counts = np.array([np.count_nonzero(is_labeled) for is_labeled in labeled])
    shares = rng.multivariate_hypergeometric(counts, min(_TRAINING_PIXELS, counts.sum()))
    return [
        rng.choice(np.flatnonzero(is_labeled), share, replace=False)
        for is_labeled, share in zip(labeled, shares, strict=True)
    ]
