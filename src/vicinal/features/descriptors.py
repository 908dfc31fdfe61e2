"""The thesis's descriptors: Haar-like differences of boxes, HOG and dense SIFT."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import product
from math import ceil, pi

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.features.base import BuiltInFeatures
from vicinal.kernels.filters import correlate, squared_lengths, votes
from vicinal.lattice.fields import Field, Filtered, Local, Pointwise, flat, selected
from vicinal.lattice.geometry import Geometry, Shape
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import FULL, Derivatives, ScaleSpace, blurred
from vicinal.settings import number, numbers, whole_number

_SAME = np.ones(1, np.float32)
# Added to squared lengths, so that slopes far below one gray level a pixel don't become texture.
_FLOOR = np.float32(1e-8)
_HOG_CEILING = np.float32(0.2)
_SIFT_BINS = 8
_SIFT_CELLS = np.array(list(product((-1.5, -0.5, 0.5, 1.5), repeat=2)))


@saved_as("Haar")
@dataclass(eq=False, repr=False)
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

    sizes: Sequence[float] = (3, 9, 27)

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
    centers = _averaged(channels, [(2 * radius + 1) / 3 for radius in radii])
    return Local(_with_center_surround, [patterns, centers], patterns.count)


def _flat_edge_and_line(axis: int, radius: int, planes: NDArray) -> NDArray:
    """Turn each plane into three, by its profiles along one axis."""

    def mean(along: NDArray, first: int) -> NDArray:
        weights = tuple(along if each == axis else _SAME for each in range(3))
        start = tuple(first if each == axis else 0 for each in range(3))
        return correlate(planes, weights, start, (1, 1, 1), planes.shape[1:])

    half, third = np.full(radius, 1 / radius, np.float32), _box((2 * radius + 1) / 3)
    whole, middle = mean(_box(2 * radius + 1), -radius), mean(third, -(len(third) // 2))
    edge = mean(half, 1) - mean(half, -radius)
    line = np.float32(1.5) * (middle - whole)
    return np.stack([whole, edge, line], axis=1).reshape(-1, *planes.shape[1:])


def _with_center_surround(patterns: NDArray, centers: NDArray) -> NDArray:
    cells = len(patterns) // len(centers)  # the window has as many cells as there are patterns
    out = patterns.copy()
    out[::cells] = np.float32(cells / (cells - 1)) * (centers - patterns[::cells])
    return out


@saved_as("HOG")
@dataclass(eq=False, repr=False)
class HOG(BuiltInFeatures):
    """Histograms of oriented gradients, in a block of 2 × 2 cells centered on each pixel.

    Each pixel's steepest channel votes for the two nearest unsigned orientations. A block is scaled
    to unit length, clipped at 0.2 and scaled again (L2-Hys), so contrast doesn't matter. That makes
    ``4 * orientations`` features, ordered by cell and then by orientation. A volume is described
    slice by slice.

    Parameters
    ----------
    cell : float, default=8
        A cell's width, from 2 to 128, in steps of the most finely spaced axis.
    orientations : int, default=9
        The number of bins, from 2 to 36. The first is centered on a gradient along x.

    Examples
    --------
    >>> HOG().transform(np.zeros((40, 50, 3))).shape
    (40, 50, 36)
    """

    cell: float = 8
    _: KW_ONLY
    orientations: int = 9

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        cell = number("cell", self.cell, 2, 128)
        bins = whole_number("orientations", self.orientations, 2, 36)
        geometry = _of_slices(image.geometry, "HOG")
        cells = _averaged(_votes(image.field, geometry, bins, pi), geometry.samples(cell))
        reach = tuple(geometry.offsets(np.ones((1, 2)), cell / 2)[0].tolist())
        blocks = Local(partial(_blocks, reach), [cells], 4 * bins, reach)
        return [Planes(f"HOG, cell {cell:g}", blocks, directions=None)]


@saved_as("DenseSIFT")
@dataclass(eq=False, repr=False)
class DenseSIFT(BuiltInFeatures):
    """A SIFT-style descriptor at each pixel: 8 signed orientations in each of 4 × 4 cells.

    As in Lowe's, the image is blurred by a third of a cell, and each gradient is shared linearly
    among the nearest orientations and cells. The 128 features are ordered by orientation and then
    by cell. A volume is described slice by slice.

    Parameters
    ----------
    cell : float, default=4
        A cell's width, from 2 to 128, in steps of the most finely spaced axis.

    Notes
    -----
    It differs from Lowe's descriptor in these ways:

    - There are no keypoints. Every descriptor is upright and has one size.
    - Each cell is divided by the gradient energy of the 4 × 4 cells around *itself*, and not by its
      descriptor's length. Neighboring descriptors then share their cells, so only 8 planes are
      computed. A descriptor's length is about 1 in even texture.
    - Cells get no Gaussian weight, and values are not clipped at 0.2 and scaled again.
    - A pixel's gradient is that of its steepest channel, and not of its gray level.

    Examples
    --------
    >>> DenseSIFT().transform(np.zeros((40, 50, 3))).shape
    (40, 50, 128)
    """

    cell: float = 4

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        cell = number("cell", self.cell, 2, 128)
        geometry = _of_slices(image.geometry, "DenseSIFT")
        smooth = blurred(image.field, geometry.samples(cell / 3))
        voted = _votes(smooth, geometry, _SIFT_BINS, 2 * pi)
        cells = _averaged(voted, geometry.samples(2 * cell), _tent)
        energy = _averaged(Pointwise(squared_lengths, [cells], 1), geometry.samples(4 * cell))
        normalized = Local(_by_energy, [cells, energy], _SIFT_BINS)
        offsets = geometry.offsets(_SIFT_CELLS, cell)
        return [Planes(f"SIFT, cell {cell:g}", normalized, offsets=offsets, directions=None)]


def _of_slices(geometry: Geometry, name: str) -> Geometry:
    if geometry.ndim < 2:
        raise InputError(f"{name} needs an image of shape (height, width, n_channels).")
    return Geometry(2, geometry.aspect)


def _votes(channels: Field, geometry: Geometry, bins: int, period: float) -> Field:
    gradients, _ = Derivatives(geometry, FULL, 1).gradient(channels, oriented=True)
    return Pointwise(lambda values: votes(values, bins, period), [gradients], bins)


def _blocks(reach: Shape, cells: NDArray) -> NDArray:
    """Join the four cells that lie ``reach`` away diagonally, and normalize them together."""
    _, dy, dx = reach
    height, width = cells.shape[2:]
    padded = np.pad(cells, [(0, 0), (0, 0), (dy, dy), (dx, dx)], "edge")
    corners = product((0, 2 * dy), (0, 2 * dx))
    blocks = np.concatenate([padded[..., y : y + height, x : x + width] for y, x in corners])
    vectors = flat(blocks)
    vectors /= np.sqrt(squared_lengths(vectors) + _FLOOR)
    np.minimum(vectors, _HOG_CEILING, out=vectors)
    # A wider floor here leaves a block near zero if the first one did.
    vectors /= np.sqrt(squared_lengths(vectors) + np.sqrt(_FLOOR))
    return vectors.reshape(blocks.shape)


def _by_energy(cells: NDArray, energy: NDArray) -> NDArray:
    return cells / np.sqrt(len(_SIFT_CELLS) * energy + _FLOOR)


def _box(width: float) -> NDArray:
    """Return weights that sum to 1: each sample's overlap with a box ``width`` samples wide."""
    half = max(width, 1) / 2
    radius = ceil(half - 0.5)
    overlap = np.minimum(half + 0.5 - np.abs(np.arange(-radius, radius + 1)), 1)
    return (overlap / overlap.sum()).astype(np.float32)


def _tent(width: float) -> NDArray:
    """Return weights that sum to 1, and fall linearly to zero across ``width`` samples in all."""
    half = max(width / 2, 1)
    heights = half - np.abs(np.arange(1 - ceil(half), ceil(half)))
    return (heights / heights.sum()).astype(np.float32)


def _averaged(
    field: Field, widths: Sequence[float], window: Callable[[float], NDArray] = _box
) -> Field:
    """Average over a ``window`` that is ``widths`` samples wide along (z, y, x)."""
    weights = tuple(map(window, widths))
    start = tuple(-(len(along) // 2) for along in weights)
    return Filtered(field, weights, start, (1, 1, 1), field.shape)
