"""Where a label image's samples lie, and how large they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.geometry import Geometry

PIXEL = "pixel"
_NEAR = 2e-6  # of the globe's radius, or about 10 m: the step by which a map's scale is found
_FLAT = 5e-3  # of the globe's radius: a distance over which that scale hardly changes


@dataclass(frozen=True)
class Globe:
    """The ellipsoid that a map shows, with its ``radius`` in the unit of lengths.

    ``angles`` takes the map's x and y to longitudes and latitudes in radians, which aren't finite
    off the globe. One unit of the map is nominally ``scale`` units of length.
    """

    radius: float
    flattening: float
    angles: Callable[[NDArray, NDArray], NDArray]
    scale: float = 1.0

    def steps(self, places: NDArray, matrix: NDArray) -> NDArray:
        """Return what the ``matrix``'s steps measure (n, 2, 2) on the ground at places (y, x)."""
        shares = _NEAR * self.radius / self.scale / np.linalg.norm(matrix, axis=0)
        with np.errstate(all="ignore"):
            down, right = (
                (self._in_space(places + step) - self._in_space(places - step)) / (2 * share)
                for step, share in zip((matrix * shares).T, shares, strict=True)
            )
            # In the plane that touches the globe, with its first axis along the step down.
            length = np.linalg.norm(down, axis=1)
            along = (down * right).sum(axis=1) / length
            across = np.linalg.norm(np.cross(down, right), axis=1) / length
        steps = np.column_stack([length, along, 0 * length, across]).reshape(-1, 2, 2)
        steps[~(across > 0)] = self.scale * matrix  # a pixel on the rim of a map of the world
        return steps

    def _in_space(self, places: NDArray) -> NDArray:
        """Return points (n, 3), which know no seam at the poles or the date line."""
        east, north = self.angles(places[:, 1], places[:, 0])
        squashed, sine = self.flattening * (2 - self.flattening), np.sin(north)
        normal = self.radius / np.sqrt(1 - squashed * sine**2)
        out, up = normal * np.cos(north), normal * (1 - squashed) * sine
        return np.column_stack([out * np.cos(east), out * np.sin(east), up])


@dataclass(frozen=True, eq=False)
class PhysicalGrid:
    """The sample at an index ([z,] y, x) has its center at ``origin + matrix @ index``.

    Lengths are in ``unit``. With a ``globe`` they are measured on the ground, while places stay
    in the map's coordinates. On any map, ``hectares`` is the area of one square unit.
    """

    matrix: NDArray
    origin: NDArray
    unit: str = PIXEL
    hectares: float | None = None
    globe: Globe | None = None

    @classmethod
    def of(cls, ndim: int, spacing: Sequence[float] | None = None, unit: str = PIXEL) -> Self:
        return cls(np.diag(np.ones(ndim) if spacing is None else spacing), np.zeros(ndim), unit)

    @property
    def ndim(self) -> int:
        return len(self.origin)

    @property
    def longest_run(self) -> int | None:
        """The most samples along x that may be taken to have one size, or None for no limit."""
        if self.globe is None:
            return None
        step = self.globe.scale * np.linalg.norm(self.matrix[:, -1])
        return max(int(_FLAT * self.globe.radius / step), 1)

    def places(self, indices: NDArray) -> NDArray:
        """Take indices (n, ndim) to coordinates (n, ndim)."""
        return self.origin + np.einsum("ij,nj->ni", self.matrix, indices)

    def steps(self, indices: NDArray) -> NDArray:
        """Return the matrices (n or 1, ndim, ndim) that take steps at these indices to lengths."""
        if self.globe is None:
            return self.matrix[None]
        return self.globe.steps(self.places(indices), self.matrix)

    def geometry(self, shape: Sequence[int]) -> Geometry:
        middle = np.array([shape[-self.ndim :]]) / 2
        return Geometry.of(self.ndim, np.linalg.norm(self.steps(middle)[0], axis=0))
