"""Descriptors made of histograms of gradient orientations: HOG and dense SIFT."""

from functools import partial
from itertools import product
from math import pi

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.features.base import BuiltInFeatures
from vicinal.features.windows import averaged, tent
from vicinal.kernels.orientations import squared_lengths, votes
from vicinal.lattice.derivatives import Derivatives
from vicinal.lattice.fields import Field, Local, flat, pointwise
from vicinal.lattice.geometry import Geometry, Shape
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import FULL, ScaleSpace, blurred
from vicinal.settings import number, whole_number

# Added to squared lengths, so that slopes far below one gray level a pixel don't become texture.
_FLOOR = np.float32(1e-8)
_HOG_CEILING = np.float32(0.2)
_SIFT_BINS = 8
_SIFT_CELLS = np.array(list(product((-1.5, -0.5, 0.5, 1.5), repeat=2)))


@saved_as("HOG")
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

    def __init__(self, cell: float = 8, *, orientations: int = 9) -> None:
        self.cell = cell
        self.orientations = orientations

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        cell = number("cell", self.cell, 2, 128)
        bins = whole_number("orientations", self.orientations, 2, 36)
        geometry = _of_slices(image.geometry, "HOG")
        cells = averaged(_votes(image.field, geometry, bins, pi), geometry.samples(cell))
        reach = tuple(geometry.offsets(np.ones((1, 2)), cell / 2)[0].tolist())
        blocks = Local(partial(_blocks, reach), [cells], 4 * bins, reach)
        return [Planes(f"HOG, cell {cell:g}", blocks, directions=None)]


@saved_as("DenseSIFT")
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

    def __init__(self, cell: float = 4) -> None:
        self.cell = cell

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        cell = number("cell", self.cell, 2, 128)
        geometry = _of_slices(image.geometry, "DenseSIFT")
        smooth = blurred(image.field, geometry.samples(cell / 3))
        voted = _votes(smooth, geometry, _SIFT_BINS, 2 * pi)
        cells = averaged(voted, geometry.samples(2 * cell), tent)
        energy = averaged(pointwise(squared_lengths, [cells], 1), geometry.samples(4 * cell))
        normalized = Local(_by_energy, [cells, energy], _SIFT_BINS)
        offsets = geometry.offsets(_SIFT_CELLS, cell)
        return [Planes(f"SIFT, cell {cell:g}", normalized, offsets=offsets, directions=None)]


def _of_slices(geometry: Geometry, name: str) -> Geometry:
    if geometry.ndim < 2:
        raise InputError(f"{name} needs an image of shape (height, width, n_channels).")
    return Geometry(2, geometry.aspect)


def _votes(channels: Field, geometry: Geometry, bins: int, period: float) -> Field:
    gradients, _ = Derivatives(geometry, FULL, 1).gradient(channels, oriented=True)
    return pointwise(lambda values: votes(values, bins, period), [gradients], bins)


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
