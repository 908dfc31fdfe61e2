"""The usual ways to objects. Each chooses how to cut them on some of the training images."""

from dataclasses import replace
from math import gamma, pi
from typing import Any, ClassVar, Self

import numpy as np
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.measure import label
from skimage.segmentation import find_boundaries, watershed
from sklearn.model_selection import ParameterGrid

from benchmarks.datasets.objects import BACKGROUND, OBJECT, object_score
from benchmarks.datasets.pixels import LabeledImages
from benchmarks.methods.pixel_forest import PixelForest

_TUNING_IMAGES = 24
_SMALLEST_OBJECT = 20  # pixels


class _Peer:
    """Makes maps of an image, and cuts them into objects. Lengths are in typical radii."""

    _GRID: ClassVar[dict[str, tuple[float, ...]]] = {
        "apart": (0.15, 0.3, 0.5, 0.8),
        "blur": (0.05, 0.1, 0.2, 0.3, 0.4),
    }
    _SMALLEST = (0.05, 0.1, 0.15, 0.2, 0.3)  # as shares of a typical object's size

    def __init__(self, jobs: int) -> None:
        self._forest = PixelForest(jobs)

    def fit(self, training: LabeledImages) -> Self:
        sizes = np.concatenate([np.bincount(mask.ravel())[1:] for mask in training.masks])
        self._ndim = ndim = training.masks[0].ndim
        self._size = np.median(sizes[sizes > 0])
        self._radius = (self._size * gamma(ndim / 2 + 1) / pi ** (ndim / 2)) ** (1 / ndim)
        self._learn(training)
        step = -(-len(training.masks) // _TUNING_IMAGES)
        maps, trials = [self._maps(image) for image in training.images[::step]], []
        for settings in ParameterGrid(self._GRID):
            cuts = [self._cut(each, **settings) for each in maps]
            for smallest in self._SMALLEST:
                found = [self._without_small(cut, smallest) for cut in cuts]
                trials.append((object_score(training.masks[::step], found), settings, smallest))
        _, self._settings, self._smallest = max(trials, key=lambda trial: trial[0])
        return self

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        cuts = (self._cut(self._maps(image), **self._settings) for image in images)
        return [self._without_small(cut, self._smallest) for cut in cuts]

    def details(self) -> dict[str, Any]:
        return {**self._settings, "smallest": self._smallest}

    def _learn(self, training: LabeledImages) -> None:
        raise NotImplementedError

    def _maps(self, image: np.ndarray) -> np.ndarray:
        return self._forest.class_maps(self._forest._features(image), image)

    def _cut(self, maps: np.ndarray, **settings: float) -> np.ndarray:
        """Split the foreground at the peaks of its distance transform."""
        inside = ndimage.binary_fill_holes(maps[..., 1] > 0.5)
        depth = ndimage.distance_transform_edt(inside)
        depth = ndimage.gaussian_filter(depth, settings["blur"] * self._radius)
        apart = max(round(settings["apart"] * self._radius), 1)
        peaks = peak_local_max(depth, apart, exclude_border=False)
        seeds = np.zeros(inside.shape, np.int32)
        seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
        return _grown(seeds, -depth, inside)

    def _without_small(self, numbers: np.ndarray, share: float) -> np.ndarray:
        return numbers * (np.bincount(numbers.ravel()) >= share * self._size)[numbers]


def _grown(seeds: np.ndarray, heights: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Flood the foreground from the seeds. A piece without one is an object too."""
    numbers = watershed(heights, seeds, mask=inside)
    rest = label(inside & (numbers == 0))
    return np.where(rest > 0, rest + numbers.max(), numbers)


class OtsuWatershed(_Peer):
    """Otsu's threshold on the mean of the channels. The masks tell whether objects are dark."""

    def _learn(self, training: LabeledImages) -> None:
        pairs = zip(map(self._gray, training.images), training.masks, strict=True)
        contrast = sum(((gray - gray.mean()) * (mask > 0)).sum() for gray, mask in pairs)
        self._sign = np.sign(contrast)

    def _maps(self, image: np.ndarray) -> np.ndarray:
        inside = _above_otsu(self._sign * self._gray(image))
        return np.stack([~inside, inside], axis=-1)

    def _gray(self, image: np.ndarray) -> np.ndarray:
        return image.reshape(*image.shape[: self._ndim], -1).mean(axis=-1)


class PaintedOtsu:
    """Otsu's threshold, cut at its necks. The strokes only tell whether objects are dark."""

    def __init__(self, jobs: int) -> None:
        self._sign = 1.0

    def fit(self, training: LabeledImages) -> Self:
        pairs = list(zip(training.images, training.masks, strict=True))
        inside, outside = (
            np.concatenate([image[mask == value] for image, mask in pairs]).mean()
            for value in (OBJECT, BACKGROUND)
        )
        self._sign = np.sign(inside - outside)
        return self

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        grays = (self._sign * np.atleast_3d(image).mean(axis=-1) for image in images)
        return [_cut_at_necks(_above_otsu(gray)) for gray in grays]


class PaintedForest(PixelForest):
    """The forest's class map, cut at its necks."""

    def predict(self, images: list[np.ndarray]) -> list[np.ndarray]:
        return [_cut_at_necks(classes == OBJECT) for classes in super().predict(images)]


def _cut_at_necks(inside: np.ndarray) -> np.ndarray:
    """Strokes give nothing to tune a watershed on, so this one of Vicinal's has no setting."""
    from vicinal import measure

    settings = {"split": True, "min_size": _SMALLEST_OBJECT, "n_jobs": 1}
    return measure(np.uint8(inside), classes=1, return_numbers=True, **settings)[1]


def _above_otsu(gray: np.ndarray) -> np.ndarray:
    blurred = ndimage.gaussian_filter(gray, 1)
    return blurred > threshold_otsu(blurred.ravel())


class ForestWatershed(_Peer):
    """The foreground of `PixelForest`."""

    def _learn(self, training: LabeledImages) -> None:
        self._forest.fit(replace(training, masks=[np.uint8(m > 0) for m in training.masks]))


class CoreAndRim(_Peer):
    """`PixelForest` on background, cores and one-pixel rims. The cores grow over the rims."""

    _GRID: ClassVar = {"core": (0.5, 0.6, 0.7, 0.8, 0.9), "seed": (0, 0.02, 0.05, 0.1)}

    def _learn(self, training: LabeledImages) -> None:
        masks = [np.uint8(m > 0) + find_boundaries(m, mode="inner") for m in training.masks]
        self._forest.fit(replace(training, masks=masks))

    def _cut(self, maps: np.ndarray, **settings: float) -> np.ndarray:
        cores = self._without_small(label(maps[..., 1] > settings["core"]), settings["seed"])
        return _grown(cores, -maps[..., 1], maps[..., 0] < 0.5)
