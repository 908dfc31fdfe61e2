"""What the samples that look alike, anywhere in the same input, were taken for."""

from functools import partial, reduce

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from vicinal._settings import whole_number
from vicinal.context._base import BuiltInContext
from vicinal.context._guide import guide_of
from vicinal.kernels.guidance import bin_numbers, bin_sums
from vicinal.lattice.fields import Field, Kept, Local, flat
from vicinal.lattice.geometry import Box, extent
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import Expanded, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace, batched

_MOST_BATCHES = 128
_FEW_TILES = 16


class Appearance(BuiltInContext):
    """Each class's mean probability over this input's samples that look the same.

    A model can't know the color of the next horse. But if most of the brown in one image is taken
    for horse, then the rest of that brown probably is too. Looks are binned by the input's three
    leading principal components or, with one channel, by its value, local mean and local contrast.

    Parameters
    ----------
    bins : int, default=16
        The number of bins along each of the three. Neighboring bins share their evidence.
    """

    def __init__(self, bins: int = 16) -> None:
        self.bins = bins

    def reach(self) -> float:
        """Return 0: it pools a whole input, and has no sense of distance."""
        return 0

    def _planes(self, maps: ScaleSpace, inputs: ScaleSpace) -> list[Planes]:
        bins = whole_number("bins", self.bins, 2, 40)
        numbers = inputs.shared(("looks", bins), partial(_numbered_looks, inputs, bins))
        return [Planes("appearance", _MeanByBin(numbers, maps.field, bins), kind="probability")]


def _numbered_looks(inputs: ScaleSpace, bins: int) -> Field:
    looks = guide = guide_of(inputs)
    if guide.count == 1:
        powers = Local(lambda value: np.concatenate([value, value * value]), [guide], 2)
        moments, grid = ScaleSpace(powers, inputs.geometry).at(2)
        texture = Expanded(Local(_mean_and_contrast, [moments], 2), grid, guide.shape)
        looks = Local(lambda *parts: np.concatenate(parts), [guide, texture], 3)
    # Each stage reads it twice, so for a large scene it is worth a scratch file.
    return Kept(_Binned(looks, bins), optional=len(looks.tiles()) <= _FEW_TILES)


def _mean_and_contrast(moments: NDArray) -> NDArray:
    mean, square = moments
    return np.stack([mean, np.sqrt(np.sqrt(np.abs(square - mean * mean)))])


class _Binned(Field):
    """The number of each sample's bin. The bins span the bulk of this scene's values."""

    def __init__(self, looks: Field, bins: int) -> None:
        super().__init__(1, looks.shape, [looks], np.uint16)
        self.bins = bins
        self.span: tuple[NDArray, NDArray] | None = None

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.span is None:
            low, high = np.quantile(sampled(self.inputs[0], work, 2**12), [0.005, 0.995], axis=1)
            scale = self.bins / np.maximum(high - low, 0.1)  # no finer than rounding and noise
            self.span = low.astype(np.float32), scale.astype(np.float32)

    def read(self, box: Box) -> NDArray:
        assert self.span is not None
        values = flat(np.ascontiguousarray(self.inputs[0].read(box)))
        return bin_numbers(values, *self.span, self.bins).reshape(1, *extent(box))


class _MeanByBin(Field):
    def __init__(self, numbers: Field, maps: Field, bins: int) -> None:
        super().__init__(maps.count, maps.shape, [numbers, maps])
        self.bins = bins
        self.means: NDArray | None = None

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.means is not None:
            return

        def sums(box: Box) -> NDArray:
            numbers, maps = (flat(np.ascontiguousarray(field.read(box))) for field in self.inputs)
            return bin_sums(numbers[0], maps, self.bins**3)

        batches = batched(self.tiles(), _MOST_BATCHES)
        totals = reduce(
            np.add, work.spread(lambda boxes: reduce(np.add, map(sums, boxes)), batches)
        )
        cube = totals.reshape(-1, *(self.bins,) * 3).astype(np.float64)
        pooled = flat(gaussian_filter(cube, 0.6, mode="constant", axes=(1, 2, 3)))
        self.means = (pooled[1:] / np.maximum(pooled[0], 1)).astype(np.float32)

    def read(self, box: Box) -> NDArray:
        assert self.means is not None
        return self.means.take(self.inputs[0].read(box)[0], axis=1, mode="clip")
