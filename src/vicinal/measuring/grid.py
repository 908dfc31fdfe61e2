"""Where a label image's samples lie, and how large they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.geometry import Geometry

PIXEL = "pixel"


@dataclass(frozen=True)
class Globe:
    """The ellipsoid of a grid of latitudes and longitudes, and the ``radians`` in their unit."""

    radius: float
    flattening: float
    radians: float

    def meters(self, latitudes: NDArray) -> NDArray:
        """Return the length (n, 2) of one unit of latitude and one of longitude."""
        angles, squashed = latitudes * self.radians, self.flattening * (2 - self.flattening)
        bend = 1 - squashed * np.sin(angles) ** 2
        factors = [(1 - squashed) / bend**1.5, np.abs(np.cos(angles)) / bend**0.5]
        return self.radius * self.radians * np.column_stack(factors)


@dataclass(frozen=True, eq=False)
class Grid:
    """The sample at an index ([z,] y, x) has its center at ``origin + matrix @ index``.

    Lengths are in ``unit``. On a ``globe`` they are meters, though places are angles. On any map,
    a square unit has so many ``hectares``.
    """

    matrix: NDArray
    origin: NDArray
    unit: str = PIXEL
    hectares: float | None = None
    globe: Globe | None = None

    @classmethod
    def of(cls, ndim: int, spacing: Sequence[float] | None = None, unit: str = PIXEL) -> "Grid":
        return cls(np.diag(np.ones(ndim) if spacing is None else spacing), np.zeros(ndim), unit)

    @property
    def ndim(self) -> int:
        return len(self.origin)

    def places(self, indices: NDArray) -> NDArray:
        """Take indices (n, ndim) to coordinates (n, ndim)."""
        return self.origin + np.einsum("ij,nj->ni", self.matrix, indices)

    def steps(self, indices: NDArray) -> NDArray:
        """Return the matrices (n or 1, ndim, ndim) that take steps at these indices to lengths."""
        if self.globe is None:
            return self.matrix[None]
        return self.globe.meters(self.places(indices)[:, 0])[:, :, None] * self.matrix

    def sample_sizes(self, indices: NDArray) -> NDArray:
        """Return the area or volume (n or 1) of the samples at these indices."""
        size = np.abs(np.linalg.det(self.matrix))[None]
        if self.globe is None:
            return size
        return size * self.globe.meters(self.places(indices)[:, 0]).prod(axis=1)

    def geometry(self, shape: Sequence[int]) -> Geometry:
        middle = np.array([shape[-self.ndim :]]) / 2
        return Geometry.of(self.ndim, np.linalg.norm(self.steps(middle)[0], axis=0))
