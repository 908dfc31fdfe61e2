"""Between fields and the plain, channel-last arrays that users' own parts work with."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.errors import InputError
from vicinal.lattice.fields import Field, Given, Local
from vicinal.lattice.geometry import Geometry, Shape, three_axes, whole
from vicinal.lattice.planes import Planes, Taps
from vicinal.lattice.scales import ScaleSpace
from vicinal.lattice.workspace import workspace
from vicinal.settings import number


def _channels_last(values: NDArray, ndim: int) -> NDArray:
    return np.moveaxis(values, 0, -1).reshape(*values.shape[4 - ndim :], -1)


def _planes_first(array: NDArray) -> NDArray:
    return np.moveaxis(array, -1, 0).reshape(array.shape[-1], *three_axes(array.shape[:-1]))


def space_of(array: ArrayLike, spacing: Sequence[float] | None = None) -> ScaleSpace:
    """Take an array (*lattice, n_planes) as a field."""
    values = np.asarray(array, np.float32)
    if not 2 <= values.ndim <= 4 or values.size == 0:
        raise InputError(
            f"Expected one to three lattice axes and a last axis of planes, not {values.shape}."
        )
    field = Given(np.ascontiguousarray(_planes_first(values)))
    return ScaleSpace(field, Geometry.of(values.ndim - 1, spacing))


def all_taps(layout: Sequence[Planes], shape: Shape, ndim: int) -> NDArray:
    """Return every tap at every sample, (*lattice, n_taps)."""
    taps = Taps(layout, np.arange(sum(planes.n_taps for planes in layout)))
    with workspace(1) as work:
        taps.prepare(layout, work)
        columns = taps.read(layout, shape, whole(shape)).at(np.argwhere(np.ones(shape, bool)))
    return _channels_last(columns.reshape(-1, *shape), ndim)


def planes_from(
    part: Any, transform: Callable[..., ArrayLike], inputs: Sequence[Field], geometry: Geometry
) -> list[Planes]:
    """Run a user's ``transform`` on tiles, with a margin of ``part.halo`` samples."""
    name, ndim = type(part).__name__, geometry.ndim
    margin = ceil(number(f"{name}.halo", part.halo, 0))
    halo = tuple(margin if axis in geometry.axes else 0 for axis in range(3))

    def compute(*values: NDArray) -> NDArray:
        arrays = [_channels_last(each, ndim).copy() for each in values]
        result = np.asarray(transform(*arrays), np.float32)
        result = result[..., None] if result.ndim == ndim else result
        if result.shape[:-1] != arrays[0].shape[:-1]:
            raise InputError(
                f"{name}.transform got shape {arrays[0].shape} and returned {result.shape}. "
                "It must keep the lattice's shape, and put its planes on the last axis."
            )
        return np.ascontiguousarray(_planes_first(result))

    corner = [min(length, 2 * margin + 8) for length in inputs[0].shape]
    trial = compute(*(np.full((field.count, *corner), 0.5, np.float32) for field in inputs))
    return [Planes(name, Local(compute, inputs, len(trial), halo), directions=None)]
