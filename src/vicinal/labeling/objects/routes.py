"""Ways to cut the foreground into objects. No one of them is best on all data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray

from vicinal.labeling.objects.zones import BACKGROUND, CORE, EDGE, distances
from vicinal.lattice.geometry import Geometry


@dataclass(frozen=True, eq=False)
class Window:
    """The ``zones``' probabilities (4, z, y, x) and the image's ``brightness`` (z, y, x).

    ``radius`` is a typical object's, in steps of the finest axis.
    """

    zones: NDArray
    brightness: NDArray
    geometry: Geometry
    radius: float

    @cached_property
    def foreground(self) -> NDArray:
        return self.zones[BACKGROUND] < 0.5

    @cached_property
    def depth(self) -> NDArray:
        """How deep in an object the stack takes a sample to be, from 0 to 1."""
        return np.float32(0.4) * self.zones[EDGE] + self.zones[CORE]

    @cached_property
    def distance(self) -> NDArray:
        """How far the background is, in radii."""
        return distances(self.foreground, self.geometry) / np.float32(self.radius)

    @cached_property
    def height(self) -> NDArray:
        return self.blurred(self.depth, 1 / 7) + np.float32(0.3) * self.distance

    def blurred(self, values: NDArray, radii: float) -> NDArray:
        return scipy.ndimage.gaussian_filter(values, self.geometry.samples(radii * self.radius))

    def grown(self, seeds: NDArray, height: NDArray) -> NDArray:
        """Grow each piece of the ``seeds`` downhill. A piece of foreground without any is whole."""
        shape, foreground = self.foreground.shape[-self.geometry.ndim :], self.foreground
        markers = scipy.ndimage.label(seeds & foreground, np.ones((3, 3, 3)))[0]
        given = -height.reshape(shape), markers.reshape(shape)
        flooded = skimage.segmentation.watershed(*given, mask=foreground.reshape(shape))
        labels = flooded.reshape(foreground.shape)
        rest = scipy.ndimage.label(foreground & (labels == 0))[0]
        return np.where(rest > 0, rest + labels.max(), labels)

    def from_peaks(self, height: NDArray, radii: float) -> NDArray:
        """Grow from the samples that are the highest within so many ``radii``."""
        reach = self.geometry.samples(radii * self.radius)
        sides = [
            2 * max(round(each), axis in self.geometry.axes) + 1 for axis, each in enumerate(reach)
        ]
        return self.grown(scipy.ndimage.maximum_filter(height, sides) == height, height)


def _inside(least: float) -> Callable[[Window], NDArray]:
    return lambda w: w.grown(w.zones[EDGE] + w.zones[CORE] > least, w.height)


def _cores(least: float) -> Callable[[Window], NDArray]:
    return lambda w: w.grown(w.zones[CORE] > least, w.height)


# A model file holds these names.
ROUTES: dict[str, Callable[[Window], NDArray]] = {
    "connected pieces": lambda w: scipy.ndimage.label(w.foreground)[0],
    "cut at sure borders": _inside(0.5),
    "cut at likely borders": _inside(0.8),
    "likely cores": _cores(0.25),
    "cores": _cores(0.5),
    "sure cores": _cores(0.75),
    "fine shape": lambda w: w.from_peaks(w.blurred(w.distance, 0.12), 0.3),
    "coarse shape": lambda w: w.from_peaks(w.blurred(w.distance, 0.2), 0.6),
    "fine depth": lambda w: w.from_peaks(w.height, 0.3),
    "coarse depth": lambda w: w.from_peaks(w.height, 0.6),
}
