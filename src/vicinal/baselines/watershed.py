"""The usual way to find objects: a watershed on the distances within a foreground."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import label as connected_components
from skimage.segmentation import watershed
from sklearn.base import BaseEstimator, clone

from vicinal.labeling.objects.candidates import distances, object_numbers, radii
from vicinal.labeling.pixels.scenes import (
    ImageScene,
    one_per_image,
    rasters,
    scenes_to_label,
    training_scenes,
)
from vicinal.lattice.geometry import Geometry, whole
from vicinal.metrics import ObjectScores

# In typical radii: how far apart peaks must be, and the radius of the smallest object.
_SETTINGS = list(product((0.25, 0.5, 1), (0.25, 0.5)))
_TUNING_IMAGES = 8


@dataclass(eq=False, repr=False)
class Watershed(BaseEstimator):
    """Takes the foreground from a ``labeler`` of pixels, or else from Otsu's threshold.

    The training masks give the objects' size, the channel that shows them and whether they are
    dark, and choose the settings. Each image must fit in memory.
    """

    labeler: Any = None
    ignore_label: int | None = None
    axes: str | None = None
    spacing: Sequence[float] | None = None

    def fit(self, X: Any, y: Any) -> Self:
        images = rasters(X, "image")
        masks = one_per_image(images, y)
        scenes = training_scenes(images, masks, self.axes, self.spacing, resample=False)
        truths = [object_numbers(m.read()[...], self.ignore_label, m.name) for m in masks]
        if self.labeler is not None:
            inside = [np.ma.array(n > 0, np.uint8, mask=~known) for n, known in truths]
            self.labeler_ = clone(self.labeler).fit(images, inside)
        cases = [
            (scene, _on_lattice(scene, numbers), _on_lattice(scene, known))
            for scene, (numbers, known) in zip(scenes, truths, strict=True)
        ]
        sizes = [radii(numbers, scene.geometry) for scene, numbers, _ in cases]
        self.schema_, self.radius_ = scenes[0].schema, float(np.median(np.concatenate(sizes)))
        cases = cases[:: ceil(len(cases) / _TUNING_IMAGES)]
        if self.labeler is None:
            contrasts = np.sum([_contrasts(*case) for case in cases], axis=0)
            is_clearest = np.abs(contrasts) == np.abs(contrasts).max()
            self.weights_ = np.where(is_clearest, np.sign(contrasts), 0)
        scores = {setting: ObjectScores() for setting in _SETTINGS}
        for scene, numbers, known in cases:
            foreground = self._foreground(scene)
            for setting, each in scores.items():
                each.add(numbers, self._split(foreground, scene.geometry, *setting), known)
        self.setting_ = max(scores, key=lambda setting: scores[setting].score())
        return self

    def predict(self, image: Any) -> NDArray:
        (scene,) = scenes_to_label(rasters(image, "image"), self.schema_, None, None)
        numbers = self._split(self._foreground(scene), scene.geometry, *self.setting_)
        return scene.axes.restore(numbers[..., None])[..., 0]

    def _foreground(self, scene: ImageScene) -> NDArray:
        if self.labeler is not None:
            return _on_lattice(scene, self.labeler_.predict(scene.source.raster)) == 1
        signal = np.tensordot(self.weights_, _channels(scene), 1)
        signal = ndimage.gaussian_filter(signal, scene.geometry.samples(1))
        return signal > threshold_otsu(signal.ravel())

    def _split(self, inside: NDArray, geometry: Geometry, apart: float, least: float) -> NDArray:
        depth = ndimage.gaussian_filter(distances(inside, geometry), geometry.samples(1))
        near = [2 * round(each) + 1 for each in geometry.samples(max(apart * self.radius_, 1))]
        peaks = inside & (depth == ndimage.maximum_filter(depth, near))
        numbers = watershed(-depth, connected_components(peaks), mask=inside)
        is_kept = np.append(False, radii(numbers, geometry) >= least * self.radius_)
        return numbers * is_kept[numbers]


def _on_lattice(scene: ImageScene, mask: NDArray) -> NDArray:
    return scene.axes.of_mask().read(mask, whole(scene.shape))[0]


def _channels(scene: ImageScene) -> NDArray:
    """Return the image (n_channels, z, y, x), with its median where it has no data."""
    values = scene.axes.read(scene.source.raster.read(), whole(scene.shape))
    values = np.ma.masked_invalid(values.astype(np.float32))
    return values.filled(np.ma.median(values) if values.count() else 0)


def _contrasts(scene: ImageScene, numbers: NDArray, known: NDArray) -> NDArray:
    """Return how each channel goes with the objects, as a correlation times their spread."""
    values, inside = _channels(scene)[:, known], numbers[known] > 0
    if not inside.any():
        return np.zeros(len(values))
    return values @ (inside - inside.mean()) / (values.std(axis=1) + 1e-12) / len(inside)
