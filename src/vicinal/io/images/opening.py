"""Opens images, masks and probability maps of any format, from their headers alone."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.io.catalog import FORMATS, ImageFormat, format_of, member_of, on_disk
from vicinal.io.decoding import decoding, how_to_export
from vicinal.io.images.georeferences import with_sidecar
from vicinal.io.images.grids import fitted, turned
from vicinal.io.images.image_file import (
    ImageFile,
    Resolution,
    Window,
    derived,
    lazily_derived,
    rearranged,
)
from vicinal.io.images.meanings import without_alpha
from vicinal.io.images.results import SILENT, Key

MOST_VALUES = 2**42
GRAY = 0x010101  # A gray value times this is its color, as 0xRRGGBB.


def open_frames(
    path: Path,
    axes: str | None = None,
    spacing: tuple[float, ...] | None = None,
    *,
    as_mask: bool = False,
    as_stored: bool = False,
) -> list[ImageFile]:
    """Describe each time point. ``axes`` and ``spacing`` override what the file says.

    Models of the first release learned from values ``as_stored``, whatever the file said of their
    orientation, color space, scale or transparency, and so must get those.
    """
    image = _describe(path, as_mask, as_stored)
    if not (as_mask or image.spacing or image.georeference):
        image = replace(image, resolution=read_resolution(path))  # It may be a microscope's.
    return frames_of(image, axes, spacing)


def frames_of(
    image: ImageFile, axes: str | None, spacing: tuple[float, ...] | None
) -> list[ImageFile]:
    if axes is None or len(axes) != len(image.shape):
        image = squeezed(image)
    image = _facing(image) if axes is None else _with_axes(image, axes)
    letters = image.axes or ""
    if set(letters) - set("TZYXC") or len(set(letters)) < len(letters):
        raise InputError(
            f"{image.name} has the axes {letters}, but only T, Z, Y, X and C can be labeled, once "
            "each. Split the file, or name its axes with --axes."
        )
    if letters and sum(letter in "ZYX" for letter in letters) < 2:
        raise InputError(
            f"{image.name} has the axes {letters}, but an image needs two in space. To label a "
            "line scan as a picture, call its axes Y and X with --axes."
        )
    if spacing is not None:
        image = replace(image, spacing=spacing, unit=None, origin=None, is_respaced=True)
    return time_points(image)


def _facing(image: ImageFile) -> ImageFile:
    """A side view, such as a confocal's XZ scan, is a plane like any other."""
    spatial = "".join(letter for letter in image.axes or "" if letter in "ZYX")
    if len(spatial) != 2 or "Z" not in spatial:
        return image
    names = str.maketrans(spatial, "YX")
    stated = image.zarr_axes and {a.translate(names): each for a, each in image.zarr_axes.items()}
    return replace(image, axes=str(image.axes).translate(names), zarr_axes=stated)


def time_points(image: ImageFile) -> list[ImageFile]:
    if "T" not in (image.axes or ""):
        return [image]
    return [
        replace(_taken(image, {"T": time}), name=f"{image.name}, time {time}", is_timed=True)
        for time in range(image.shape[str(image.axes).index("T")])
    ]


def open_image(path: Path, *, as_stored: bool = False) -> ImageFile:
    """Describe an image that must not be a time series."""
    frames = open_frames(path, as_stored=as_stored)
    if len(frames) > 1:
        raise InputError(f"{path} has {len(frames)} time points. Save each as a file.")
    return frames[0]


def open_maps(path: Path, image: ImageFile) -> ImageFile:
    """Describe a detector's probabilities for ``image``, with the maps on the last axis.

    Like a mask, they are lined up with the image.
    """
    if image.is_timed:
        raise InputError(
            f"{image.name} is part of a time series, but --maps needs a file for each time point. "
            "Split the series and its maps."
        )
    maps = open_image(path, as_stored=image.is_as_stored)
    if any(scale < 0 for scale, _ in maps.bands.calibration):
        maps = open_frames(path, as_mask=True)[0]  # tifffile saves booleans with zero as white
    maps = turned(maps, image)
    if "C" not in (maps.axes or "") and len(maps.shape) > 2 and not fitted(maps, image):
        maps = replace(maps, axes="C".rjust(len(maps.shape), "?"))
    maps = fitted(maps, image) or maps
    channels = (maps.axes or "").find("C")
    return rearranged(maps, sorted(range(len(maps.shape)), key=lambda a: a == channels), None)


def read_resolution(path: Path) -> Resolution | None:
    row = format_of(path, ImageFormat)
    return (
        row.read_resolution(path) if row and row.read_resolution and not member_of(path) else None
    )


def read_key(path: Path) -> Key:
    row = format_of(path, ImageFormat)
    if not row or not row.read_key or member_of(path):
        return SILENT
    with decoding(path, row.name):
        return row.read_key(path)


def _describe(path: Path, as_mask: bool, as_stored: bool) -> ImageFile:
    row = format_of(path, ImageFormat)
    if row is None:
        *others, last = dict.fromkeys(row.name for row in FORMATS if isinstance(row, ImageFormat))
        raise InputError(
            how_to_export(path)
            or f"{path} is not a {', '.join(others)} or {last} file. Convert it to one."
        )
    file, member = on_disk(path), member_of(path)
    which = {} if member is None else {"member": member}
    if as_stored and row.describe_as_stored:
        image = row.describe_as_stored(file, as_mask=as_mask, **which)
        with suppress(InputError):  # Colors that we can't convert were no obstacle then.
            _warn_of_unread(image, row.describe(file, as_mask=as_mask, **which))
    else:
        image = row.describe(file, as_mask=as_mask, **which)
    if row.has_sidecars and member is None:
        image = with_sidecar(image, file)
    image = replace(image, name=str(path), is_as_stored=as_stored)
    if image.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds values of type {image.dtype}. Save it with integers or real numbers."
        )
    if not 0 < prod(image.shape) <= MOST_VALUES:
        raise InputError(
            f"{path} has the shape {image.shape}, but an image needs from 1 to 2**42 values. "
            "Check the file, or split it."
        )
    return without_alpha(image) if as_mask else image


def _warn_of_unread(stored: ImageFile, meant: ImageFile) -> None:
    is_converted = stored.shape != meant.shape or meant.bands.is_rgb > stored.bands.is_rgb
    is_cut = stored.dtype.kind == meant.dtype.kind and stored.dtype != meant.dtype
    if is_converted or is_cut or meant.unturned or meant.bands.calibration:
        warnings.warn(  # without a name, so that it is shown once for a whole folder
            "Some files state an orientation, a color space, a scale, transparency or 16-bit "
            "color, but the model is from a version that read the stored values, so it gets "
            "those. Fit it again if its training images were stored otherwise.",
            stacklevel=1,
        )


def squeezed(image: ImageFile) -> ImageFile:
    """Drop named axes of length one, so that a single slice isn't taken for a volume."""
    if image.axes is None or image.nifti_header is not None:
        return image
    single = [a for a, n in zip(image.axes, image.shape, strict=False) if n == 1 and a not in "YX"]
    return _taken(image, dict.fromkeys(single, 0)) if single else image


def _taken(image: ImageFile, indices: dict[str, int]) -> ImageFile:
    """Return the image at these ``indices`` of some of its axes."""
    axes = str(image.axes)
    shape = tuple(n for letter, n in zip(axes, image.shape, strict=True) if letter not in indices)
    spatial = [letter for letter in axes if letter in "ZYX"]
    spacing, origin = (
        sizes and tuple(s for a, s in zip(spatial, sizes, strict=False) if a not in indices)
        for sizes in (image.spacing, image.origin)
    )
    left = "".join(letter for letter in axes if letter not in indices)
    part = partial(_part, [indices.get(letter) for letter in axes])
    return derived(image, part, shape=shape, axes=left, spacing=spacing, origin=origin)


def _part(indices: list[int | None], array: Any, window: Window) -> NDArray:
    sides = iter(window)
    values = array[tuple(next(sides) if at is None else slice(at, at + 1) for at in indices)]
    return values[tuple(slice(None) if at is None else 0 for at in indices)]


def _with_axes(image: ImageFile, axes: str) -> ImageFile:
    if len(axes) != len(image.shape):
        raise InputError(
            f"{image.name} has the shape {image.shape}, which the axes {axes} don't fit. "
            "Give --axes one of T, Z, Y, X and C for each axis."
        )
    image = replace(image, is_renamed=axes != image.axes)
    if image.spacing is not None and len(image.spacing) != sum(a in "ZYX" for a in axes):
        return replace(image, axes=axes, spacing=None, unit=None, origin=None)
    return replace(image, axes=axes)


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
