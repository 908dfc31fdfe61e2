"""The pixel size that a model works at, and the lattice on which an image has that size."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import three_axes
from vicinal.lattice.raster import PixelSize, Raster

_ALIKE = 1.1  # Within this ratio, resampling would blur more than it mends.
_MOST_RATIO = 16  # along one axis
_MOST_GROWTH = 512  # of the number of samples


def pixel_size_of(
    image: Raster, axes: Axes, spacing: tuple[float, ...] | None, is_given: bool
) -> PixelSize | None:
    """Return it in the order ZYX, which the checked ``spacing`` has already."""
    if is_given and spacing is not None:
        return PixelSize(spacing)
    size = image.pixel_size()
    if size is None or len(size.steps) != len(axes.spatial):
        return None
    return size._replace(steps=tuple(float(size.steps[axis]) for axis in axes.order))


def _ratios(size: PixelSize, model: PixelSize) -> NDArray:
    """Return how many of the ``model``'s pixels one of this ``size`` spans, along each axis."""
    if size.unit and not model.unit and min(model.steps) == 1:
        return np.ones(len(size.steps))  # A spacing like 4,1,1 may have told only the proportions.
    return np.divide(size.in_unit(model.unit), model.steps)


def typical(sizes: Sequence[PixelSize | None]) -> int:
    """Return the index of the median size, or of the finer of two. One with a unit comes first."""
    known = {index: size for index, size in enumerate(sizes) if size}
    known = {index: size for index, size in known.items() if size.unit} or known
    ranked = sorted(known, key=lambda index: prod(known[index].in_unit("µm")))
    return ranked[(len(ranked) - 1) // 2] if ranked else 0


def at_pixel_size(
    name: str, axes: Axes, size: PixelSize | None, model: PixelSize | None, others: str
) -> Axes:
    """Return the ``axes`` with a lattice at the ``model``'s pixel size, which ``others`` have."""
    if size is None or model is None:
        return axes
    ratios = _ratios(size, model)
    factors = np.maximum(ratios, 1 / ratios)
    if factors.max() > _MOST_RATIO * _ALIKE or ratios.prod() > _MOST_GROWTH * _ALIKE:
        how = "coarser" if ratios[factors.argmax()] > 1 else "finer"
        unit = f" in {model.unit}" if model.unit else ", in the training images' unit,"
        raise InputError(
            f"{name} has a pixel size of {size}, but {others} {model}. That is "
            f"{factors.max():,.0f} times {how}, too far apart to resample. If a size or its unit "
            f"is wrong, give the true size{unit} with --spacing, or in Python with `spacing`."
        )
    lengths = np.array(axes.lattice[-len(ratios) :])
    scaled = np.where(factors > _ALIKE + 1e-6, np.maximum(np.rint(lengths * ratios), 1), lengths)
    shape = three_axes(tuple(map(int, scaled)))
    return axes if shape == axes.lattice else replace(axes, resampled=shape)
