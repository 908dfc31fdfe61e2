"""Contexts that read the class maps over a range of scales. The first three are the thesis's."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from itertools import product
from math import floor, log
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.archive.names import saved_as
from vicinal.context.base import BuiltInContext, Inputs
from vicinal.errors import InputError
from vicinal.lattice.fields import Cached, Field, Filtered
from vicinal.lattice.geometry import Geometry
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import FULL, Derivatives, Grid, ScaleSpace, blurred
from vicinal.settings import number, numbers, whole_number

_LONGEST_STEP = 2**16
_MOST_DISPLACEMENTS = 10_000
_MOST_TRAILING_SCALES = 8


class _Displaced(BuiltInContext):
    """Reads the maps at each of its displacements, times each of its steps."""

    radius: int
    displacements: ArrayLike | None

    def _steps(self) -> list[float]:
        raise NotImplementedError

    def _displacements(self, ndim: int) -> NDArray:
        if self.displacements is None:
            return _cube(whole_number("radius", self.radius, 0), ndim)
        given = np.asarray(self.displacements)
        given = given[:, None] if given.ndim == 1 and ndim == 1 else given
        if given.shape[1:] != (ndim,) or given.size == 0 or given.dtype.kind not in "iuf":
            raise InputError(f"displacements must be numbers of shape (n, {ndim}) for this data.")
        number("The largest displacement", np.abs(given).max(), 0, _LONGEST_STEP)
        return given

    def n_features(self, ndim: int, n_maps: int = 1) -> int:
        """Return the number of columns that it adds on a lattice of ``ndim`` dimensions."""
        return len(self._steps()) * len(self._displacements(ndim)) * n_maps

    def coverage(self, ndim: int) -> float:
        """Return the thesis's coverage: the longest step times the number of displacements."""
        return self._steps()[-1] * len(self._displacements(ndim))

    def detail(self) -> float:
        """Return the thesis's detail: the mean step between taps, over the scales."""
        return float(np.mean(self._steps()))

    def reach(self) -> float:
        """Return how many samples away the farthest tap lies."""
        if self.displacements is None:
            return self.radius * self._steps()[-1]
        return float(np.abs(np.asarray(self.displacements)).max()) * self._steps()[-1]

    def _resolved(self, ndim: int, reach: float) -> Self:
        self._displacements(ndim)
        return self._copy()


@saved_as("Window")
@dataclass(eq=False, repr=False)
class Window(_Displaced):
    """The class maps at the neighboring samples, unblurred: plain stacked sequential learning.

    Parameters
    ----------
    radius : int, default=3
        The window's half-width.
    displacements : array-like of shape (n, ndim), optional
        Any set of offsets, in place of the full window.

    Examples
    --------
    >>> Window(radius=1).transform([[0.0], [1.0], [0.5]])
    array([[0. , 0. , 1. ],
           [0. , 1. , 0.5],
           [1. , 0.5, 0.5]], dtype=float32)
    """

    radius: int = 3
    _: KW_ONLY
    displacements: ArrayLike | None = None

    def _steps(self) -> list[float]:
        return [1.0]

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        offsets = maps.geometry.offsets(self._displacements(maps.geometry.ndim), 1)
        return [Planes("context, window", maps.field, FULL, offsets, "probability")]


@dataclass(eq=False, repr=False)
class _Scaled(_Displaced):
    """Reads the maps at steps that grow by ``gamma``. A subclass says how each is blurred."""

    gamma: float = 2
    scales: int | None = None
    radius: int = 1
    _: KW_ONLY
    displacements: ArrayLike | None = None
    blur: float = 0.5
    first_scale: int = 1

    def _steps(self) -> list[float]:
        if self.scales is None:
            raise InputError(
                "The number of scales follows the data's size. Set `scales`, or ask a fitted "
                "model's `context_`."
            )
        gamma = number("gamma", self.gamma, 1.01, _LONGEST_STEP)
        first = whole_number("first_scale", self.first_scale, 1, 32)
        count = whole_number("scales", self.scales, 1, 32)
        steps = [gamma ** (first - 1 + s) for s in range(count)]
        number("The longest step, gamma ** (scales - 1),", steps[-1], 1, _LONGEST_STEP)
        return steps

    def _resolved(self, ndim: int, reach: float) -> Self:
        resolved = super()._resolved(ndim, reach)
        if self.scales is None:
            first = resolved.set_params(scales=1).reach() or 1
            wanted = max(reach / first, 1)
            resolved.set_params(scales=min(floor(log(wanted, self.gamma) + 1e-9) + 1, 32))
        resolved._steps()
        return resolved

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        displacements = self._displacements(maps.geometry.ndim)
        blur = number("blur", self.blur, 0, 4)
        layout = []
        for step in self._steps():
            field, grid = self._scale(maps, step, blur * step)
            offsets = self._offsets(maps.geometry, grid, displacements, step)
            layout.append(Planes(f"context, step {step:.3g}", field, grid, offsets, "probability"))
        return layout

    def _scale(self, maps: ScaleSpace, step: float, sigma: float) -> tuple[Field, Grid]:
        raise NotImplementedError

    def _offsets(
        self, geometry: Geometry, grid: Grid, displacements: NDArray, step: float
    ) -> NDArray:
        return geometry.offsets(displacements, step)


@saved_as("MultiScale")
@dataclass(eq=False, repr=False, kw_only=True)
class MultiScale(_Scaled):
    """The class maps, blurred and read ever farther away: the thesis's multi-resolution context.

    Scale s has the step ``gamma ** (s - 1)``. It blurs the maps by ``blur`` steps, and reads them
    at each displacement times the step.

    Parameters
    ----------
    gamma : float, default=2
        The ratio between the steps of successive scales.
    scales : int, optional
        The number of scales. By default, enough to reach half-way across a typical input.
    radius : int, default=1
        The displacements are the grid from ``-radius`` to ``radius`` along each axis.
    displacements : array-like of shape (n, ndim), optional
        Any set of displacements, in place of that grid.
    blur : float, default=0.5
        The Gaussian's standard deviation, in steps. The thesis uses 1.
    first_scale : int, default=1
        The s of the finest scale.
    exact : bool, default=False
        Blur at full resolution. Otherwise coarse scales are computed on a decimated grid, which is
        much faster and within 0.05 of the exact value.

    Examples
    --------
    >>> context = MultiScale(gamma=2, scales=7)
    >>> context.n_features(ndim=2), context.coverage(ndim=2), context.reach()
    (63, 576.0, 64.0)
    """

    exact: bool = False

    def _scale(self, maps: ScaleSpace, step: float, sigma: float) -> tuple[Field, Grid]:
        if self.exact:
            return blurred(maps.field, maps.geometry.samples(sigma)), FULL
        return maps.at(sigma)


@saved_as("Pyramid")
@dataclass(eq=False, repr=False, kw_only=True)
class Pyramid(_Scaled):
    """Like `MultiScale`, but each blurred map is kept only at every step-th sample.

    Parameters
    ----------
    gamma, scales, radius, displacements, blur, first_scale
        As in `MultiScale`. Steps are rounded to whole samples.
    interpolate : bool, default=False
        Interpolate linearly between the kept samples, which removes the blocks.
    """

    interpolate: bool = False

    def _scale(self, maps: ScaleSpace, step: float, sigma: float) -> tuple[Field, Grid]:
        stride = tuple(max(int(each + 0.5), 1) for each in maps.geometry.samples(step))
        level = blurred(maps.field, maps.geometry.samples(sigma), stride)
        grid = Grid(stride, blocky=not self.interpolate)
        return (Cached(level) if max(stride) > 1 else level), grid

    def _offsets(
        self, geometry: Geometry, grid: Grid, displacements: NDArray, step: float
    ) -> NDArray:
        return Geometry(geometry.ndim).offsets(displacements, 1) * grid.stride


@saved_as("Trailing")
@dataclass(eq=False, repr=False)
class Trailing(BuiltInContext):
    """Means of the class maps over 1, 2, 4 … rows, which end at most ``ahead`` rows from here.

    It is the context of live models, and is not public.
    """

    ahead: int = 0
    scales: int | None = None

    def reach(self) -> float:
        return 3 * self._lengths()[-1]

    def _lengths(self) -> list[int]:
        return [2**s for s in range(whole_number("scales", self.scales, 1, 16))]

    def _resolved(self, ndim: int, reach: float) -> Self:
        scales = int(np.clip(np.log2(max(reach, 1)), 1, _MOST_TRAILING_SCALES))
        return self._copy().set_params(scales=self.scales or scales)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        ahead, layout = whole_number("ahead", self.ahead, 0), []
        for length in self._lengths():
            ends = np.unique(np.minimum(np.arange(-2, 3) * length, ahead))
            means = trailing_mean(maps.field, length) if length > 1 else maps.field
            offsets = np.outer(ends, (0, 0, 1))
            layout.append(Planes(f"context, last {length}", means, FULL, offsets, "probability"))
        return layout


@saved_as("Ridges")
@dataclass(eq=False, repr=False)
class Ridges(BuiltInContext):
    """The eigenvalues of each class map's Hessian, for images and volumes.

    They tell a line or sheet from a blob, whatever its direction, which helps thin classes.

    Parameters
    ----------
    sigmas : sequence of float, default=(2, 4)
        The scales, in samples.
    """

    sigmas: Sequence[float] = (2, 4)

    def reach(self) -> float:
        """Return two of the widest scale's standard deviations."""
        return 2 * max(numbers("sigmas", self.sigmas, 0.5, 1024), default=0)

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
        if maps.geometry.ndim == 1:
            raise InputError("The context Ridges is for images and volumes. Leave it out.")
        layout = []
        for sigma in numbers("sigmas", self.sigmas, 0.5, 1024):
            smooth, grid = maps.at(sigma)
            field, _ = Derivatives(maps.geometry, grid, sigma).hessian(smooth, oriented=False)
            name = f"ridges, sigma {sigma:g}"
            layout.append(Planes(name, field, grid, kind="curvature", pools="contrast"))
        return layout


def trailing_mean(field: Field, length: int) -> Field:
    """Return the mean of each row and those before it, ``length`` in all."""
    one = np.ones(1, np.float32)
    weights = one, one, np.full(length, 1 / length, np.float32)
    return Filtered(field, weights, (0, 0, 1 - length), (1, 1, 1), field.shape)


@lru_cache(maxsize=32)
def _cube(radius: int, ndim: int) -> NDArray:
    if (2 * radius + 1) ** ndim > _MOST_DISPLACEMENTS:
        raise InputError(f"A radius of {radius} makes too many features. Use more scales instead.")
    return np.array(list(product(range(-radius, radius + 1), repeat=ndim)))
