"""A view of a file with its axes in another order or direction."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.windowed import Window, Windowed


def rearranged(
    file: ImageFile, order: Sequence[int | None], axes: str | None, flipped: Collection[int] = ()
) -> ImageFile:
    """Show the stored axes in this ``order`` as ``axes``, and the ``flipped`` ones backward.

    None adds an axis of length one, and those that are left out must have that length.
    """
    if list(order) == list(range(len(file.shape))) and not flipped:
        return replace(file, axes=axes)
    shape = tuple(1 if axis is None else file.shape[axis] for axis in order)
    read = partial(_read, file, order, flipped, shape)
    return replace(file, shape=shape, axes=axes, spacing=None, origin=None, read=read)


def _read(
    file: ImageFile, order: Sequence[int | None], flipped: Collection[int], shape: tuple[int, ...]
) -> Windowed:
    return Windowed(shape, file.dtype, partial(_part, file.read(), order, flipped))


def _part(
    array: Any, order: Sequence[int | None], flipped: Collection[int], window: Window
) -> NDArray:
    sides = {axis: side for axis, side in zip(order, window, strict=True) if axis is not None}
    for axis in flipped:
        length = array.shape[axis]
        sides[axis] = slice(length - sides[axis].stop, length - sides[axis].start)
    stored = range(len(array.shape))
    values = np.flip(array[tuple(sides.get(axis, slice(1)) for axis in stored)], tuple(flipped))
    values = values.transpose([*sides, *(axis for axis in stored if axis not in sides)])
    return values.reshape([side.stop - side.start for side in window])
