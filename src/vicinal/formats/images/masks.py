"""Opens masks, and turns what they store, be it values or colors, into classes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.images.grids import fitted, turned
from vicinal.formats.images.image_file import ImageFile, lazily_derived
from vicinal.formats.images.opening import open_frames, time_points
from vicinal.formats.images.rearranged import rearranged
from vicinal.formats.images.windowed import Window

GRAY = 0x010101  # A gray value times this is its color, as 0xRRGGBB.


def open_masks(
    path: Path, image_axes: str | None = None, *, as_stored: bool = False
) -> list[ImageFile]:
    """Describe each time point of a mask. It has the ``image_axes`` but for C, if they fit."""
    if image_axes is not None:
        with suppress(InputError):
            return open_frames(path, image_axes.replace("C", ""), as_mask=True, as_stored=as_stored)
    return open_frames(path, as_mask=True, as_stored=as_stored)


def open_masks_on(
    path: Path, image: ImageFile, image_axes: str | None, n_times: int
) -> list[ImageFile]:
    """Like `open_masks`, with the pixels lined up with those of the ``image``, a time point."""
    stated: list[ImageFile] = []
    with suppress(InputError):  # Its own axes may make no sense, where the image's do.
        stated = open_frames(path, as_mask=True, as_stored=image.is_as_stored)
    stated = [turned(mask, image) for mask in stated]
    renamed = _renamed(stated[0], image_axes) if len(stated) == 1 and image_axes else []
    for masks in stated, renamed:
        fitting = [each for mask in masks if (each := fitted(mask, image))]
        if len(fitting) == n_times:
            return fitting
    return open_masks(path, image_axes, as_stored=image.is_as_stored)


def _renamed(mask: ImageFile, image_axes: str) -> list[ImageFile]:
    letters, order = image_axes.replace("C", ""), list(range(len(mask.shape)))
    if len(order) > len(letters):
        order = [axis for axis in order if mask.shape[axis] > 1]
    if len(order) != len(letters):
        return []
    return time_points(replace(rearranged(mask, order, letters), is_renamed=True, spacing=None))


def has_channels(mask: ImageFile) -> bool:
    return "C" in (mask.axes or "")


def holds_colors(mask: ImageFile) -> bool:
    """Tell whether its `stored_values` are colors, though perhaps only gray ones."""
    if not has_channels(mask) or mask.dtype != np.uint8:
        return False
    return mask.shape[str(mask.axes).index("C")] > 1


def stored_values(mask: ImageFile) -> ImageFile:
    """Return the mask with one value a pixel: 0xRRGGBB for a color, and masked if transparent."""
    if not has_channels(mask):
        return mask
    axes = str(mask.axes)
    axis = axes.index("C")
    dtype = np.dtype(np.int32) if holds_colors(mask) else mask.dtype

    def merge(array: Any, window: Window) -> NDArray:
        piece = array[(*window[:axis], slice(None), *window[axis:])]
        channels = np.moveaxis(piece, axis, 0)
        colors = channels[:3].astype(dtype)
        is_clear = channels[3] == 0 if len(channels) == 4 else False
        if len(channels) in (3, 4) and holds_colors(mask):
            return np.ma.array(colors[0] << 16 | colors[1] << 8 | colors[2], mask=is_clear)
        if len(channels) in (1, 3, 4) and (colors[1:] == colors[0]).all():
            return np.ma.array(colors[0], mask=is_clear)
        raise InputError(
            f"{mask.name} has {len(channels)} channels of {mask.dtype}. Save it with one value a "
            "pixel, or as 8-bit RGB with one color a class."
        )

    shape = mask.shape[:axis] + mask.shape[axis + 1 :]
    return lazily_derived(mask, merge, shape=shape, dtype=dtype, axes=axes.replace("C", ""))


def recoded(mask: ImageFile, classes: Mapping[int, int], dtype: np.dtype[Any]) -> ImageFile:
    """Replace `stored_values` by their ``classes``. Any other value is masked."""
    values, table = pd.Index(list(classes)), np.array([*classes.values(), 0], dtype)

    def look_up(array: Any, window: Window) -> NDArray:
        stored = array[window]
        found = values.get_indexer(np.asarray(stored, float).ravel()).reshape(stored.shape)
        return np.ma.array(table[found], mask=(found < 0) | np.ma.getmaskarray(stored))

    return lazily_derived(mask, look_up, dtype=dtype)
