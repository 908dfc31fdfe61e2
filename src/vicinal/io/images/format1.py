"""Reads images as the first release did, for the models that it saved.

Those models learned from a file's stored values, whatever the file said of their orientation,
color space, scale or transparency. So they must be given stored values, too.
"""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.conventions import conventions_of
from vicinal.errors import InputError, listed
from vicinal.io.catalog import ImageFormat
from vicinal.io.images import geotiff, pillow, tiff, tiff_tags
from vicinal.io.images.files import ImageReader
from vicinal.io.images.image_file import (
    ImageFile,
    through_palette,
    with_nan,
    with_nodata,
    without_alpha,
)
from vicinal.lattice.raster import Bands, PixelSize

_OPAQUE_OR_CLEAR = 0.9  # the share above which that release took a GeoTIFF's band for alpha


def reader_for(
    model: Any,
    axes: str | None = None,
    spacing: PixelSize | None = None,
    stains: Sequence[str] | None = None,
) -> ImageReader:
    """Return the reader that gives a model its files in the way that it got its training files.

    Other ``stains`` than the training's stand in for those, in their order.
    """
    learned = conventions_of(model)
    are_others = bool(learned.stains and stains) and learned.stains != tuple(stains or ())
    if are_others and set(learned.stains) & set(stains or ()):
        raise InputError(
            f"The model learned from {listed(learned.stains)}, so with {listed(stains or ())} it "
            "is unknown which is which. Leave out --join, or rename the files."
        )
    return (Format1Reader if learned.as_stored else ImageReader)(axes, spacing, not are_others)


class Format1Reader(ImageReader):
    """Differs from `ImageReader` for TIFF and for Pillow's formats."""

    def image(self, path: Path) -> ImageFile:
        """For a tagger, what a GeoTIFF's alpha hides is missing, and doesn't show as white."""
        image = super().image(path)
        is_geotiff = image.georeference and image.axes == "CYX"
        if is_geotiff and (image.shape[0], image.bands.alpha) in ((2, 1), (4, 3)):
            alpha = np.asarray(image.read()[-1:])
            if np.isin(alpha, (0, 255, 65535)).mean() > _OPAQUE_OR_CLEAR:
                return without_alpha(replace(image, bands=replace(image.bands, is_rgb=False)))
        return image

    def _read_header(self, row: ImageFormat, file: Path, **options: Any) -> ImageFile:
        if row.describe is tiff.describe:
            image = _describe_tiff(file, **options)
        elif row.describe is pillow.describe:
            image = _describe_picture(file, **options)
        else:
            return row.describe(file, **options)
        with suppress(InputError):  # Colors that can't be converted were no obstacle then.
            _warn_if_different(image, row.describe(file, **options))
        return image


def _describe_picture(path: Path, *, as_mask: bool) -> ImageFile:
    """Colors have 8 bits, and only RGBA keeps its alpha, as a channel like any other."""
    with pillow.opened(path) as picture:
        mode = pillow.mode_for(path, picture, as_mask)
        image = pillow.in_mode(path, picture, "L" if mode == "LA" else mode)
    return image if as_mask else replace(image, bands=Bands(is_rgb=image.bands.is_rgb))


def _describe_tiff(path: Path, *, as_mask: bool, member: str | None = None) -> ImageFile:
    """Only a palette is applied, or else a nodata value."""
    with tiff.opened(path) as file:
        series = tiff.image_series(path, file, member)
        if series is None:
            return geotiff.describe(path, file, as_mask) if as_mask else _describe_map(path, file)
        image, page = tiff.stored_image(path, file, series), series.keyframe
        is_rgb = image.bands.is_rgb or tiff_tags.is_decoded_to_rgb(page)
        image = replace(image, bands=Bands(is_rgb=is_rgb))
        nodata, colors = tiff_tags.stated_nodata(page), tiff_tags.palette_of(page)
        if as_mask:
            image = tiff.with_palette(image, colors)
        if not as_mask and colors is not None and not (file.is_imagej or file.is_ome):
            image = through_palette(image, colors)
        elif nodata is not None:
            image = with_nan(with_nodata(image, nodata))
    return tiff.without_guessed_axes(image)


def _describe_map(path: Path, file: Any) -> ImageFile:
    """Only three bands of bytes are a photograph. Other bands get NaN where they have no data."""
    geotiff.check_pages(path, file)
    with geotiff.opened(path) as dataset:
        image = geotiff.stored_image(path, file, dataset)
        nodata = geotiff.nodata_of(file, dataset)
        may_have_gaps = nodata is not None or geotiff.has_mask(dataset)
    if not may_have_gaps or (image.shape[0], image.dtype) == (3, np.uint8):
        return with_nodata(image, nodata)
    return replace(with_nan(with_nodata(replace(image, bands=Bands()), nodata)), bands=image.bands)


def _warn_if_different(stored: ImageFile, meant: ImageFile) -> None:
    is_converted = stored.shape != meant.shape or meant.bands.is_rgb > stored.bands.is_rgb
    is_cut = stored.dtype.kind == meant.dtype.kind and stored.dtype != meant.dtype
    if is_converted or is_cut or meant.unturned or meant.bands.calibration:
        warnings.warn(  # without a name, so that it is shown once for a whole folder
            "Some files state an orientation, a color space, a scale, transparency or 16-bit "
            "color, but the model is from a version that read the stored values, so it gets "
            "those. Fit it again if its training images were stored otherwise.",
            stacklevel=1,
        )
