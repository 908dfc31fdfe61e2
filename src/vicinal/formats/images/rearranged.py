"""A view of a file with its axes in another order or direction."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.image_file import ImageFile, lazily_derived
from vicinal.formats.images.windowed import Window


def rearranged(
    file: ImageFile, order: Sequence[int | None], axes: str | None, flipped: Collection[int] = ()
) -> ImageFile:
    """Show the stored axes in this ``order`` as ``axes``, and the ``flipped`` ones backward.

    None adds an axis of length one, and those that are left out must have that length.
    """
    if list(order) == list(range(len(file.shape))) and not flipped:
        return replace(file, axes=axes)
    shape = tuple(1 if axis is None else file.shape[axis] for axis in order)
    view = lazily_derived(file, partial(_part, order, flipped), shape=shape)
    return replace(view, axes=axes, spacing=None, origin=None)


def _part(
    order: Sequence[int | None], flipped: Collection[int], array: Any, window: Window
) -> NDArray:
    sides = {axis: side for axis, side in zip(order, window, strict=True) if axis is not None}
    for axis in flipped:
        length = array.shape[axis]
        sides[axis] = slice(length - sides[axis].stop, length - sides[axis].start)
    stored = range(len(array.shape))
    values = np.flip(array[tuple(sides.get(axis, slice(1)) for axis in stored)], tuple(flipped))
    values = values.transpose([*sides, *(axis for axis in stored if axis not in sides)])
    return values.reshape([side.stop - side.start for side in window])
