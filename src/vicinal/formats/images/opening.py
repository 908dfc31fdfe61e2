"""Opens images, masks and probability maps of any format, from their headers alone."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.catalog import FORMATS
from vicinal.formats.decoding import decoding
from vicinal.formats.foreign import how_to_export
from vicinal.formats.images.georeferences import with_sidecar
from vicinal.formats.images.grids import fitted, turned
from vicinal.formats.images.image_file import ImageFile, Resolution, derived
from vicinal.formats.images.keys import SILENT, Key
from vicinal.formats.images.meanings import without_alpha
from vicinal.formats.images.rearranged import rearranged
from vicinal.formats.images.windowed import Window
from vicinal.formats.names import format_of, member_of, on_disk
from vicinal.formats.rows import ImageFormat

MOST_VALUES = 2**42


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
