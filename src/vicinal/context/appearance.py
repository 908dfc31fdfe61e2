"""What the samples nearby that look alike were taken for."""

from math import prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.context.base import BuiltInContext
from vicinal.context.guide import Inputs
from vicinal.context.looks import MeanByBin, looks_of
from vicinal.kernels.pooling import pooled_by_look
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, Geometry, Shape, clipped, starts
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import ScaleSpace
from vicinal.settings import number, whole_number

_WINDOWS = {1: 1024, 2: 128, 3: 16}
_FEWEST_SAMPLES = 512  # in a cell, each of which has a whole cube of bins


@saved_as("Appearance")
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

    def __init__(self, bins: int = 16, *, window: float | None = None) -> None:
        self.bins = bins
        self.window = window

    def reach(self) -> float:
        """Return one and a half windows."""
        return 1.5 * (self.window or 0)

    def _resolved(self, ndim: int, reach: float) -> Self:
        window = _WINDOWS[ndim] if self.window is None else self.window
        number("window", window, 1, 16 * _WINDOWS[ndim])
        return self._copy().set_params(window=window)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        bins = whole_number("bins", self.bins, 2, 40)
        looks = looks_of(inputs, bins)
        # Only a model that was saved without a window lacks one. It pools the whole input.
        field = (
            MeanByBin(looks, maps.field, bins)
            if self.window is None
            else _MeanNearby(looks, maps.field, bins, _cell(maps.geometry, self.window))
        )
        return [Planes("appearance", field, kind="probability")]


def _cell(geometry: Geometry, window: float) -> Shape:
    window = number("window", window, 1, 2**20)
    cell = tuple(max(round(side), 1) for side in geometry.samples(window))
    return cell if prod(cell) >= _FEWEST_SAMPLES else _cell(geometry, 1.25 * window)


class _MeanNearby(Field):
    def __init__(self, looks: Field, maps: Field, bins: int, cell: Shape) -> None:
        super().__init__(maps.count, maps.shape, [looks, maps])
        self.bins, self.cell = bins, cell

    def read(self, box: Box) -> NDArray:
        firsts, lasts, cells, weights = [], [], [], []
        for side, size, length in zip(box, self.cell, self.shape, strict=True):
            # In cells, from the first one's center. The outermost halves have one cell only.
            at = ((np.arange(side.start, side.stop) + 0.5) / size - 0.5).clip(
                0, (length - 1) // size
            )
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
