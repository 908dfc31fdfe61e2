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

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._forest = RandomForestClassifier(100, n_jobs=jobs, random_state=0)

    def fit(self, training: LabeledImages) -> Self:
        self._n_axes = training.masks[0].ndim
        rows, labels = [], []
        samples = _sample_positions(training)
        for image, mask, positions in zip(training.images, training.masks, samples, strict=True):
            rows.append(self._features(image)[positions])
            labels.append(mask.ravel()[positions])
        self._forest.fit(np.vstack(rows), np.concatenate(labels))
        return self

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        return [self._predict_image(image) for image in images]

    def _predict_image(self, image: np.ndarray) -> np.ndarray:
        rows = self._features(image)
        chunks = np.split(rows, range(_CHUNK_PIXELS, len(rows), _CHUNK_PIXELS))
        labels = np.concatenate([self._forest.predict(chunk) for chunk in chunks])
        return labels.reshape(image.shape[: self._n_axes])

    def _features(self, image: np.ndarray) -> np.ndarray:
        channel_axis = -1 if image.ndim > self._n_axes else None
        features = multiscale_basic_features(image, workers=self._jobs, channel_axis=channel_axis)
        return features.reshape(-1, features.shape[-1])


def _sample_positions(training: LabeledImages) -> list[np.ndarray]:
    """Return, for each image, the flat positions of its share of the sample."""
    rng = np.random.default_rng(0)
    labeled = [mask != training.ignore_label for mask in training.masks]
    counts = np.array([np.count_nonzero(is_labeled) for is_labeled in labeled])
    shares = rng.multivariate_hypergeometric(counts, min(_TRAINING_PIXELS, counts.sum()))
    return [
        rng.choice(np.flatnonzero(is_labeled), share, replace=False)
        for is_labeled, share in zip(labeled, shares, strict=True)
    ]
