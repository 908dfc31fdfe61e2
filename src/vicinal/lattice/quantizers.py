"""Stored mappings from float planes to bytes, in which zero means missing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.quantizing import bucket, compand
from vicinal.lattice.fields import flat

_CURVE = 4
_EDGES = 255
# The finest steps are near 0, where a rare class's blurred map lies. Codes never use their curve.
FIXED_CURVES = {
    "probability": (0, 1, 500, 2.5),
    "curvature": (0, 0.1, 127.5, 128.5),
    "code": (0, 1, 1, 0),
}


@saved_as("quantizer")
@dataclass(frozen=True, eq=False)
class Quantizer:
    """One row of ``table`` per plane: a smooth curve, or a table column's quantiles.

    The curve is several times faster, and its codes can be interpolated.
    """

    table: NDArray

    def __post_init__(self) -> None:
        if self.table.dtype != np.float32 or self.table.shape[1:] not in ((_CURVE,), (_EDGES,)):
            raise ValueError("a quantizer has the wrong shape")

    @classmethod
    def fit(cls, values: NDArray, tabular: bool) -> "Quantizer":
        """Fit to ``values`` (n_planes, n)."""
        describe = _edges if tabular else _curve
        return cls(np.array([describe(row[np.isfinite(row)]) for row in values], np.float32))

    @classmethod
    def fixed(cls, kind: str, count: int) -> "Quantizer":
        """Return the mapping for planes of a ``kind`` whose range is known."""
        return cls(np.tile(np.array(FIXED_CURVES[kind], np.float32), (count, 1)))

    def codes(self, values: NDArray) -> NDArray:
        quantize = compand if self.table.shape[1] == _CURVE else bucket
        return quantize(flat(values), self.table).reshape(values.shape)

    def levels(self, plane: int) -> NDArray:
        """Return the value that each of a curve's 256 codes stands for."""
        center, spread, gain, offset = self.table[plane]
        squashed = (np.arange(256, dtype=np.float32) + 0.5 - offset) / gain
        values = center + spread * squashed / np.maximum(1 - np.abs(squashed), 1e-4)
        values[0] = np.nan
        return values

    def recoding(self, source: int, sign: int, target: int) -> NDArray:
        """Return a table from one plane's codes to another's for the same values times ``sign``."""
        return compand(sign * self.levels(source)[None], self.table[target : target + 1])[0]


def _curve(values: NDArray) -> tuple[float, ...]:
    if len(values) == 0:
        return 0, 1, 127.5, 128.5
    center = float(np.median(values))
    # The floor keeps rounding errors in a constant plane from being magnified into a signal.
    spread = max(2 * float(values.std(dtype=np.float64)), 1e-3 * abs(center), 1e-5)
    return center, spread, 127.5, 128.5


def _edges(values: NDArray) -> NDArray:
    distinct = np.unique(values).astype(np.float64)
    above = np.arange(1, len(distinct))
    if len(distinct) > _EDGES:
        quantiles = np.quantile(values, np.arange(1, _EDGES) / _EDGES, method="lower")
        above = np.unique(np.searchsorted(distinct, quantiles, side="right"))
        above = above[above < len(distinct)]
    middles = ((distinct[above - 1] + distinct[above]) / 2).astype(np.float32)
    edges = np.full(_EDGES, np.inf)
    # The middle of two adjacent floats may round up to the larger one.
    edges[: len(above)] = np.where(middles < distinct[above], middles, distinct[above - 1])
    return edges
