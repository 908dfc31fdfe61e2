"""Synthetic textured mosaics in any number of dimensions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from benchmarks.datasets.pixels import LabeledImages

_TRAINING_IMAGES = 4
_REGION_SIZE = 96
_SHADING_SIZE = 64
_BORDER_WIGGLE_SIZE = 12


@dataclass(frozen=True)
class MosaicTask:
    """A few small mosaics to fit on, and a large one to predict."""

    shape: tuple[int, ...]
    training_shape: tuple[int, ...]
    n_classes: int

    @cached_property
    def training(self) -> LabeledImages:
        seeds = range(_TRAINING_IMAGES)
        pairs = [mosaic(self.training_shape, self.n_classes, seed) for seed in seeds]
        return LabeledImages([image for image, _ in pairs], [mask for _, mask in pairs])

    @cached_property
    def test(self) -> tuple[np.ndarray, np.ndarray]:
        return mosaic(self.shape, self.n_classes, seed=_TRAINING_IMAGES)


def shifted(image: np.ndarray, pixels: int) -> np.ndarray:
    """Return an image that takes the same work, but that no cache has seen."""
    return np.roll(image, pixels, axis=-1)


def mosaic(shape: tuple[int, ...], n_classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a gray uint8 image of irregular textured regions, and its mask.

    Classes differ in grain and elongation. Their small differences in brightness drown in shading
    and noise, so that trees grow to a realistic size and context has errors to mend.
    """
    rng = np.random.default_rng(seed)
    claims = [
        _smooth_field(shape, _REGION_SIZE, rng)
        + 0.15 * _smooth_field(shape, _BORDER_WIGGLE_SIZE, rng)
        for _ in range(n_classes)
    ]
    mask = np.argmax(claims, axis=0).astype(np.uint8)
    image = 128 + 15 * _smooth_field(shape, _SHADING_SIZE, rng) + 12 * _noise(shape, rng)
    for label in range(n_classes):
        brightness = 20 * (label / (n_classes - 1) - 0.5)
        image[mask == label] += brightness + 20 * _texture(shape, label, rng)[mask == label]
    return image.clip(0, 255).astype(np.uint8), mask


def _texture(shape: tuple[int, ...], label: int, rng: np.random.Generator) -> np.ndarray:
    # Never direction alone, which a rotation-invariant filter bank can't see.
    elongation, coarseness = divmod(label, 4)
    sigmas = np.full(len(shape), 0.7 * 1.7**coarseness)
    sigmas[-1] *= 3**elongation
    texture = ndimage.gaussian_filter(_noise(shape, rng), sigmas)
    return texture / texture.std()


def _smooth_field(shape: tuple[int, ...], size: int, rng: np.random.Generator) -> np.ndarray:
    coarse = _noise(tuple(length // size + 2 for length in shape), rng)
    return ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=2)


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(shape, dtype=np.float32)
