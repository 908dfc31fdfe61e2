"""Opens images, masks and likelihood maps of any format, from their headers alone."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vicinal._errors import InputError
from vicinal.formats import names, nifti, pillow, tiff
from vicinal.formats.image_file import ImageFile

_DESCRIBERS = {
    **dict.fromkeys(names.PILLOW_SUFFIXES, pillow.describe),
    **dict.fromkeys(names.TIFF_SUFFIXES, tiff.describe),
    **dict.fromkeys(names.NIFTI_SUFFIXES, nifti.describe),
}


def open_image(
    path: Path, axes: str | None = None, spacing: tuple[float, ...] | None = None
) -> ImageFile:
    """Describe an image. ``axes`` and ``spacing`` override what the file says."""
    image = _describe(path, as_mask=False)
    if axes is not None:
        image = _with_axes(image, axes)
    _check_axes(image)
    return image if spacing is None else replace(image, spacing=spacing, unit=None)


def open_mask(path: Path, image_axes: str | None = None) -> ImageFile:
    """Describe a mask, with one value a pixel. ``image_axes`` is the override of its image."""
    mask = _describe(path, as_mask=True)
    axes = (image_axes or "").replace("C", "")
    if len(axes) == len(mask.shape):
        mask = _with_axes(mask, axes)
    _check_axes(mask)
    if mask.axes is None or "C" not in mask.axes:
        return mask
    channel_axis = mask.axes.index("C")
    return replace(
        mask,
        shape=mask.shape[:channel_axis] + mask.shape[channel_axis + 1 :],
        axes=mask.axes.replace("C", ""),
        read=partial(_read_gray, mask, channel_axis),
    )


def open_maps(path: Path, image: ImageFile) -> ImageFile:
    """Describe a detector's likelihoods for ``image``, with the maps on the last axis.

    Like a mask's, their spatial axes are in the image's stored order, whatever they are called.
    """
    maps = _describe(path, as_mask=False)
    if maps.axes is None or "C" not in maps.axes:
        return replace(maps, axes=None)
    axis = maps.axes.index("C")
    spatial = maps.shape[:axis] + maps.shape[axis + 1 :]
    if spatial == (*image.shape, 1):  # NIfTI gives even a 2-D image's maps three spatial axes.
        spatial = image.shape
    shape = (*spatial, maps.shape[axis])
    return replace(
        maps, shape=shape, axes=None, read=lambda: np.moveaxis(maps.read(), axis, -1).reshape(shape)
    )


def _describe(path: Path, *, as_mask: bool) -> ImageFile:
    describe = _DESCRIBERS.get(names.suffix_of(path))
    if describe is None:
        raise InputError(f"{path} is not a PNG, JPEG, BMP, TIFF or NIfTI file. Convert it to one.")
    image = describe(path, as_mask=as_mask)
    if image.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds values of type {image.dtype}. Save it with integers or real numbers."
        )
    return image


def _with_axes(image: ImageFile, axes: str) -> ImageFile:
    if len(axes) != len(image.shape):
        raise InputError(
            f"{image.name} has the shape {image.shape}, which the axes {axes} don't fit. "
            "Give --axes one of Z, Y, X and C for each axis."
        )
    if image.spacing is not None and len(image.spacing) != len(axes.replace("C", "")):
        return replace(image, axes=axes, spacing=None, unit=None)
    return replace(image, axes=axes)


def _check_axes(image: ImageFile) -> None:
    axes = image.axes or ""
    if "T" in axes:
        remedy = "Save each time point as a file"
        if "Z" not in axes:
            remedy += f", or treat time as depth with --axes {axes.replace('T', 'Z')}"
        raise InputError(f"{image.name} has a time axis (its axes are {axes}). {remedy}.")
    if set(axes) - set("ZYXC") or len(set(axes)) < len(axes):
        raise InputError(
            f"{image.name} has the axes {axes}, but only Z, Y, X and C can be labeled, once each. "
            "Split the file, or name its axes with --axes."
        )


def _read_gray(mask: ImageFile, channel_axis: int) -> np.ndarray:
    channels = np.moveaxis(mask.read(), channel_axis, 0)
    colors, alpha = channels[:3], channels[3:]
    if len(channels) > 4 or (colors != colors[0]).any() or (alpha != alpha.max(initial=0)).any():
        raise InputError(
            f"{mask.name} has colors, transparency or several channels, but a mask needs one "
            "value a pixel. Save it as a gray or palette (indexed) image, one value a class."
        )
    return colors[0].copy()
