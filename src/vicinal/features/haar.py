"""Haar-like differences between the means of adjacent boxes."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.features.base import BuiltInFeatures
from vicinal.features.windows import averaged, box
from vicinal.kernels.resampling import correlate
from vicinal.lattice.fields import Field, Local, selected
from vicinal.lattice.geometry import Geometry
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import ScaleSpace
from vicinal.settings import numbers

_SAME = np.ones(1, np.float32)


@saved_as("Haar")
class Haar(BuiltInFeatures):
    """Haar-like features: differences between the means of boxes in a window around the pixel.

    Along each axis a pattern is flat, an edge (one half minus the other) or a line (the middle
    third minus the rest). Every combination is a feature, and the one that is flat throughout gives
    way to the window's center minus its surround. That makes 9 per size in 2-D and 27 in 3-D, for
    the lightness of a color image or else for each channel.

    Parameters
    ----------
    sizes : sequence of float, default=(3, 9, 27)
        The windows' widths, from 3 to 512, in steps of the most finely spaced axis. Each is rounded
        to an odd number of pixels.

    Examples
    --------
    >>> Haar().transform(np.zeros((40, 50, 1))).shape
    (40, 50, 27)
    """

    def __init__(self, sizes: Sequence[float] = (3, 9, 27)) -> None:
        self.sizes = sizes

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        sizes = numbers("sizes", self.sizes, 3, 512)
        if not sizes:
            raise InputError("sizes must hold at least one window width, such as (3, 9, 27).")
        channels = selected(image.field, slice(1)) if color else image.field
        # Under mirroring, an edge behaves like a first derivative and a line like a second.
        per_axis = [((), (axis,), (axis, axis)) for axis in image.geometry.axes]
        directions = tuple(sum(pattern, ()) for pattern in product(*per_axis))
        return [
            Planes(
                f"Haar, size {size:g}",
                _patterns(channels, image.geometry, size),
                directions=directions,
                brightens="contrast",
            )
            for size in sizes
        ]


def _patterns(channels: Field, geometry: Geometry, size: float) -> Field:
    radii = [max(int(width / 2), 1) if width else 0 for width in geometry.samples(size)]
    patterns = channels
    for axis in geometry.axes:
        halo = tuple(radius if each == axis else 0 for each, radius in enumerate(radii))
        split = partial(_flat_edge_and_line, axis, radii[axis])
        patterns = Local(split, [patterns], 3 * patterns.count, halo)
    centers = averaged(channels, [(2 * radius + 1) / 3 for radius in radii])
    return Local(_with_center_surround, [patterns, centers], patterns.count)


def _flat_edge_and_line(axis: int, radius: int, planes: NDArray) -> NDArray:
    """Turn each plane into three, by its profiles along one axis."""

    def mean(along: NDArray, first: int) -> NDArray:
        weights = tuple(along if each == axis else _SAME for each in range(3))
        start = tuple(first if each == axis else 0 for each in range(3))
        return correlate(planes, weights, start, (1, 1, 1), planes.shape[1:])

    half, third = np.full(radius, 1 / radius, np.float32), box((2 * radius + 1) / 3)
    whole, middle = mean(box(2 * radius + 1), -radius), mean(third, -(len(third) // 2))
    edge = mean(half, 1) - mean(half, -radius)
    line = np.float32(1.5) * (middle - whole)
    return np.stack([whole, edge, line], axis=1).reshape(-1, *planes.shape[1:])


def _with_center_surround(patterns: NDArray, centers: NDArray) -> NDArray:
    cells = len(patterns) // len(centers)  # the window has as many cells as there are patterns
    out = patterns.copy()
    out[::cells] = np.float32(cells / (cells - 1)) * (centers - patterns[::cells])
    return out
