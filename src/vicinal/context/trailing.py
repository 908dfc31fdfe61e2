"""The context of a live model, which sees far back and little or nothing ahead."""

from typing import Self

import numpy as np

from vicinal.archive.names import saved_as
from vicinal.context.base import BuiltInContext
from vicinal.context.guide import Inputs
from vicinal.lattice.fields import Field, Filtered
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import FULL, ScaleSpace
from vicinal.settings import whole_number

_MOST_SCALES = 8


def trailing_mean(field: Field, length: int) -> Field:
    """Return the mean of each row and those before it, ``length`` in all."""
    one = np.ones(1, np.float32)
    weights = one, one, np.full(length, 1 / length, np.float32)
    return Filtered(field, weights, (0, 0, 1 - length), (1, 1, 1), field.shape)


@saved_as("Trailing")
class Trailing(BuiltInContext):
    """Means of the class maps over 1, 2, 4 … rows, which end at most ``ahead`` rows from here."""

    def __init__(self, ahead: int = 0, scales: int | None = None) -> None:
        self.ahead = ahead
        self.scales = scales

    def reach(self) -> float:
        return 3 * self._lengths()[-1]

    def _lengths(self) -> list[int]:
        return [2**s for s in range(whole_number("scales", self.scales, 1, 16))]

    def _resolved(self, ndim: int, reach: float) -> Self:
        scales = int(np.clip(np.log2(max(reach, 1)), 1, _MOST_SCALES))
        return self._copy().set_params(scales=self.scales or scales)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        ahead, layout = whole_number("ahead", self.ahead, 0), []
        for length in self._lengths():
            ends = np.unique(np.minimum(np.arange(-2, 3) * length, ahead))
            means = trailing_mean(maps.field, length) if length > 1 else maps.field
            offsets = np.outer(ends, (0, 0, 1))
            layout.append(Planes(f"context, last {length}", means, FULL, offsets, "probability"))
        return layout
