"""Contexts that follow the input: class maps averaged within its regions, or by appearance."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial, reduce
from math import prod
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.context.base import BULK, BuiltInContext, Inputs
from vicinal.kernels import guidance
from vicinal.kernels.guidance import bin_numbers, bin_sums, pooled_by_look
from vicinal.lattice.cluster import batched
from vicinal.lattice.fields import Cached, Field, Local, Pointwise, flat
from vicinal.lattice.geometry import Box, Geometry, Shape, clipped, extent, starts
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import Expanded, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace
from vicinal.settings import number, numbers, whole_number

_MOST_BATCHES = 128
_FEW_TILES = 16
_CONTRAST_SPAN = np.array([[0], [1.2]])  # of the root of a local deviation, if the overall one is 1
_WINDOWS = {1: 1024, 2: 128, 3: 16}
_FEWEST_SAMPLES = 512  # in a cell, each of which has a whole cube of bins


@saved_as("Appearance")
@dataclass(eq=False, repr=False)
class Appearance(BuiltInContext):
    """Each class's mean probability over the samples nearby that look the same.

    A model can't know the color of the next horse. But if most of the brown around a pixel is
    taken for horse, then the rest of that brown probably is too. Looks are binned by the input's
    three leading principal components or, with one channel, by its value, local mean and local
    contrast.

    Parameters
    ----------
    bins : int, default=16
        The number of bins along each of the three. Neighboring bins share their evidence.
    window : float, optional
        Evidence is pooled in cells of this side, and interpolated between them. By default 1024
        rows, 128 pixels or 16 voxels.
    """

    bins: int = 16
    _: KW_ONLY
    window: float | None = None

    def reach(self) -> float:
        """Return one and a half windows."""
        return 1.5 * (self.window or 0)

    def _resolved(self, ndim: int, reach: float) -> Self:
        window = _WINDOWS[ndim] if self.window is None else self.window
        number("window", window, 1, 16 * _WINDOWS[ndim])
        return self._copy().set_params(window=window)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        bins = whole_number("bins", self.bins, 2, 40)
        looks = appearance_bins(inputs, bins)
        # Only a model that was saved without a window lacks one. It pools the whole input.
        field = (
            MeanByBin(looks, maps.field, bins)
            if self.window is None
            else _MeanNearby(looks, maps.field, bins, _cell(maps.geometry, self.window))
        )
        return [Planes("appearance", field, kind="probability")]


@saved_as("EdgeAware")
@dataclass(eq=False, repr=False)
class EdgeAware(BuiltInContext):
    """The class maps through a guided filter, with the input as the guide.

    In a Gaussian window around each sample, a map is fitted as a linear function of the input, and
    that function's value is the feature. So evidence spreads to neighbors that look alike. An
    input with several channels guides by its three leading principal components.

    Parameters
    ----------
    sigmas : sequence of float, default=(4, 8, 16)
        The windows' standard deviations, in samples.
    contrast : float, default=0.1
        Differences well below this, in standard deviations of the input, don't count as edges.
    """

    sigmas: Sequence[float] = (4, 8, 16)
    _: KW_ONLY
    contrast: float = 0.1

    def reach(self) -> float:
        """Return two of the widest window's standard deviations."""
        return 2 * max(numbers("sigmas", self.sigmas, 0.5, 1024), default=0)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        guide, geometry = inputs.components, maps.geometry
        ridge = number("contrast", self.contrast, 0.01, 100) ** 2

        def with_products(planes: Field) -> ScaleSpace:
            count = planes.count * (1 + guide.count)
            return ScaleSpace(Pointwise(guidance.with_products, [planes, guide], count), geometry)

        own = inputs.shared("guide moments", partial(with_products, guide))
        joint = with_products(maps.field)

        def inverse_at(sigma: float) -> Field:
            invert = partial(guidance.precisions, ridge=ridge)
            return Cached(Pointwise(invert, [own.at(sigma)[0]], own.field.count), optional=True)

        layout = []
        for sigma in numbers("sigmas", self.sigmas, 0.5, 1024):
            moments, grid = joint.at(sigma)
            inverse = inputs.shared(("guide inverse", sigma, ridge), partial(inverse_at, sigma))
            lines = Pointwise(guidance.regress, [moments, inverse], moments.count)
            spread = [Expanded(lines, grid, guide.shape), guide]
            filtered = Pointwise(guidance.evaluate, spread, maps.field.count)
            layout.append(Planes(f"edge-aware, sigma {sigma:g}", filtered, kind="probability"))
        return layout


def appearance_bins(inputs: Inputs, bins: int) -> Field:
    """Number each sample by its appearance: its bin in a cube with ``bins`` along each side."""
    return inputs.shared(("looks", bins), partial(_numbered_looks, inputs, bins))


def _numbered_looks(inputs: Inputs, bins: int) -> Field:
    looks = guide = inputs.components
    span = None if inputs.guide is None else inputs.guide.span
    if guide.count == 1:
        powers = Local(lambda value: np.concatenate([value, value * value]), [guide], 2)
        moments, grid = ScaleSpace(powers, inputs.geometry).at(2)
        texture = Expanded(Local(_mean_and_contrast, [moments], 2), grid, guide.shape)
        looks = Local(lambda *parts: np.concatenate(parts), [guide, texture], 3)
        span = None if span is None else np.hstack([span, span, _CONTRAST_SPAN])
    # Each stage reads it again, so for a large scene it is worth a scratch file.
    return Cached(_Binned(looks, bins, span), optional=len(looks.tiles()) <= _FEW_TILES)


def _mean_and_contrast(moments: NDArray) -> NDArray:
    mean, square = moments
    return np.stack([mean, np.sqrt(np.sqrt(np.abs(square - mean * mean)))])


class _Binned(Field):
    """Bins over a ``span`` (2, 3), or else over the bulk of this scene's values."""

    def __init__(self, looks: Field, bins: int, span: NDArray | None) -> None:
        super().__init__(1, looks.shape, [looks], np.uint16)
        self.bins, self.span = bins, span

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.span is None:
            self.span = np.quantile(sampled(self.inputs[0], work, 2**12), BULK, axis=1)

    def read(self, box: Box) -> NDArray:
        assert self.span is not None
        low, high = self.span
        scale = self.bins / np.maximum(high - low, 0.1)  # no finer than rounding and noise
        values = flat(np.ascontiguousarray(self.inputs[0].read(box)))
        numbers = bin_numbers(values, low.astype(np.float32), scale.astype(np.float32), self.bins)
        return numbers.reshape(1, *extent(box))


def sums_by_bin(looks: Field, maps: Field, bins: int, work: Workspace) -> NDArray:
    """Return each bin's count and each map's sum there, (1 + n_maps, bins³), over a whole scene."""

    def sums(box: Box) -> NDArray:
        numbers, values = (flat(np.ascontiguousarray(field.read(box))) for field in (looks, maps))
        if np.isnan(values[0]).any():
            numbers, values = (each.compress(~np.isnan(values[0]), 1) for each in (numbers, values))
        return bin_sums(numbers[0], values, bins**3)

    batches = batched(maps.tiles(), _MOST_BATCHES)
    by_batch = work.map(lambda boxes: reduce(np.add, map(sums, boxes)), batches, remote=True)
    return reduce(np.add, by_batch)


def means_by_bin(sums: NDArray, bins: int) -> NDArray:
    """Return (n_maps, bins³) from `sums_by_bin`. Bins share their evidence, or else are NaN."""
    cube = sums.reshape(-1, *(bins,) * 3).astype(np.float64)
    pooled = flat(scipy.ndimage.gaussian_filter(cube, 0.6, mode="constant", axes=(1, 2, 3)))
    return (pooled[1:] / np.where(pooled[0] >= 1, pooled[0], np.nan)).astype(np.float32)


class MeanByBin(Field):
    """Each sample's entry in ``means``. Without those, they are this whole scene's."""

    def __init__(self, looks: Field, maps: Field, bins: int, means: NDArray | None = None) -> None:
        super().__init__(maps.count, maps.shape, [looks, maps])
        self.bins, self.means = bins, means

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.means is None:
            looks, maps = self.inputs
            self.means = means_by_bin(sums_by_bin(looks, maps, self.bins, work), self.bins)

    def read(self, box: Box) -> NDArray:
        assert self.means is not None
        return self.means.take(self.inputs[0].read(box)[0], axis=1, mode="clip")


def _cell(geometry: Geometry, window: float) -> Shape:
    """Return the shape of a cell, grown until it holds enough samples."""
    window = number("window", window, 1, 2**20)
    cell = tuple(max(round(side), 1) for side in geometry.samples(window))
    return cell if prod(cell) >= _FEWEST_SAMPLES else _cell(geometry, 1.25 * window)


class _MeanNearby(Field):
    """The mean of the maps over the samples of the same bin, pooled in cells of one shape."""

    def __init__(self, looks: Field, maps: Field, bins: int, cell: Shape) -> None:
        super().__init__(maps.count, maps.shape, [looks, maps])
        self.bins, self.cell = bins, cell

    def read(self, box: Box) -> NDArray:
        firsts, lasts, cells, weights = [], [], [], []
        for side, size, length in zip(box, self.cell, self.shape, strict=True):
            # In cells, from the first one's center. The outermost halves have one cell only.
            at = (np.arange(side.start, side.stop) + 0.5) / size - 0.5
            at = at.clip(0, (length - 1) // size)
            lower = at.astype(np.int64)
            firsts.append(int(lower[0]) * size)
            lasts.append((int(np.ceil(at[-1])) + 1) * size - 1)
            cells.append(lower - lower[0])
            weights.append((at - lower).astype(np.float32))
        around = clipped(firsts, lasts, self.shape)
        looks, maps = (np.ascontiguousarray(field.read(around)) for field in self.inputs)
        corner = tuple(at - first for at, first in zip(starts(box), firsts, strict=True))
        return pooled_by_look(
            looks[0], maps, self.bins, self.cell, corner, tuple(cells), tuple(weights)
        )
