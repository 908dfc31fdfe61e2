"""Reads an image or its strokes whole, with the axes and spacing that the commands would see."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import USERS_ERRORS, InputError
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.masks import has_channels, open_masks, open_masks_on
from vicinal.formats.images.meanings import without_alpha
from vicinal.formats.images.opening import open_frames, squeezed
from vicinal.formats.names import stem_of
from vicinal.progress import report
from vicinal.workflows.failures import failure_of
from vicinal.workflows.painting.rounds import UNPAINTED, check_size
from vicinal.workflows.pixels.mask_classes import read_classes

_MOST_LAST_CHANNELS = 16


class Picture(NamedTuple):
    """An image's ``values``, and its ``axes`` and ``spacing`` by letter where the file says.

    ``frames`` describe the file's time points.
    """

    name: str
    values: NDArray
    axes: str | None
    spacing: dict[str, float]
    frames: Sequence[ImageFile] = ()


def read_picture(path: Path) -> Picture:
    frames = open_frames(path)
    if frames[0].axes is None and _ends_in_channels(shape := frames[0].shape):
        frames = open_frames(path, "ZYXC"[-len(shape) :])
    frames = [squeezed(without_alpha(frame)) for frame in frames]
    first = frames[0]
    sizes = [n for letter, n in zip(_letters(first), first.shape, strict=True) if letter != "C"]
    check_size(path.name, (len(frames), *sizes))
    values = _joined([_shown(frame) for frame in frames], first)
    spacing = dict(zip(_letters(first).replace("C", ""), first.spacing or (), strict=False))
    return Picture(stem_of(path), values, _axes(first), spacing, frames)


def read_pictures(paths: Sequence[Path]) -> tuple[dict[Path, Picture], list[str]]:
    """Return the images that can be read, and what is wrong with each of the others."""
    pictures, failures = {}, []
    for number, path in enumerate(paths):
        report("Reading", number, len(paths))
        try:
            pictures[path] = read_picture(path)
        except USERS_ERRORS as error:
            failures.append(failure_of(path, error))
    return pictures, failures


def read_strokes(path: Path, image_axes: str, frames: Sequence[ImageFile] = ()) -> NDArray:
    """Return a mask's classes, with the image's axes but for C, lined up with its ``frames``."""
    if frames and (_axes(frames[0]) or "").replace("C", "") == image_axes.replace("C", ""):
        files = open_masks_on(path, frames[0], image_axes, len(frames))
    else:
        files = open_masks(path, image_axes)
    shape = (len(files), *files[0].shape) if files[0].is_timed else files[0].shape
    if "C" in image_axes and files[0].axes is None and len(shape) == len(image_axes):
        # The strokes' layer had the image's slider for channels.
        return np.asarray(files[0].read()[...]).max(axis=image_axes.index("C"))
    if len(files[0].shape) - has_channels(files[0]) > 3:
        raise InputError(f"{path.name} has the shape {shape}, with more axes than the image.")
    check_size(path.name, (len(files), *files[0].shape))
    masks = [np.ma.masked_invalid(mask.read()[...]) for mask in read_classes(files, {}).masks]
    values = _joined([mask.filled(UNPAINTED) for mask in masks], files[0])
    return values if values.dtype.kind in "iu" else values.astype(np.int32)


def _shown(image: ImageFile) -> NDArray:
    """Return the values with NaN for no data, but keep a picture's colors as they are."""
    values = image.read()[...]
    if image.bands.is_rgb or not np.ma.is_masked(values):
        return np.asarray(values)
    return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)


def _ends_in_channels(shape: tuple[int, ...]) -> bool:
    """A viewer would show such an image from the side, as a sliver."""
    return len(shape) in (3, 4) and shape[-1] <= _MOST_LAST_CHANNELS < min(shape[-3:-1])


def _axes(frame: ImageFile) -> str | None:
    return frame.axes and "T" * frame.is_timed + frame.axes


def _letters(image: ImageFile) -> str:
    return image.axes or "?" * len(image.shape)


def _joined(frames: list[NDArray], first: ImageFile) -> NDArray:
    return np.stack(frames) if first.is_timed else frames[0]
