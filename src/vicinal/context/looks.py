"""Samples binned by their looks, and class maps averaged over a bin."""

from functools import partial, reduce

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.context.guide import BULK, Inputs
from vicinal.kernels.guidance import bin_numbers, bin_sums
from vicinal.lattice.fields import Cached, Field, Local, flat
from vicinal.lattice.geometry import Box, extent
from vicinal.lattice.scales import Expanded, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace, batched

_MOST_BATCHES = 128
_FEW_TILES = 16
_CONTRAST_SPAN = np.array([[0], [1.2]])  # of the root of a local deviation, if the overall one is 1


def looks_of(inputs: Inputs, bins: int) -> Field:
    """Return the number of each sample's bin, in a cube with ``bins`` along each side."""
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
    return reduce(np.add, work.spread(lambda boxes: reduce(np.add, map(sums, boxes)), batches))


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
