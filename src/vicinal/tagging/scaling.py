"""Putting columns on a footing on which distances make sense."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as

SCALINGS = ("ranks", "standardized", "as given")
_QUANTILES = 255
_MOST_ROWS = 20_000


@saved_as("column scaling")
@dataclass(frozen=True, eq=False)
class Scaling:
    """Maps a column to its rank among ``quantiles`` (d, k) if there are any, and then linearly.

    The training rows then lie at a root-mean-square distance of 1 from zero. Missing values are 0.
    """

    name: str
    quantiles: NDArray | None
    center: NDArray
    factor: NDArray

    @classmethod
    def fit(cls, name: str, table: NDArray) -> "Scaling":
        table = table[:: -(-len(table) // _MOST_ROWS)]
        table = np.where(np.isnan(table).all(axis=0), 0, table)
        quantiles = None
        if name == "ranks":
            levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
            quantiles = np.nanquantile(table, levels, axis=0, method="nearest").T.copy()
            table = _ranks(table, quantiles)
        center = np.asarray(np.nanmean(table, axis=0, dtype=np.float64))
        spread = np.nanstd(table, axis=0, dtype=np.float64)
        varying = spread > 1e-7 * np.abs(center)
        factor = varying / (np.where(varying, spread, 1) if name == "standardized" else 1)
        return cls(name, quantiles, center, factor / (np.linalg.norm(factor * spread) or 1))

    def apply(self, table: NDArray) -> NDArray:
        table = table if self.quantiles is None else _ranks(table, self.quantiles)
        scaled = (table - self.center.astype(np.float32)) * self.factor.astype(np.float32)
        return np.nan_to_num(scaled, copy=False).clip(-1e6, 1e6, out=scaled)


def _ranks(table: NDArray, quantiles: NDArray) -> NDArray:
    """Equal values share the middle of their ranks."""
    out = np.empty(table.shape[::-1], np.float32)
    for ranks, column, known in zip(out, table.T, quantiles, strict=True):
        ranks[:] = known.searchsorted(column, "left") + known.searchsorted(column, "right")
    return np.where(np.isnan(table), table, out.T)
