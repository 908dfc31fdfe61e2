"""Reads TIFF: plain, ImageJ and OME."""

from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from vicinal.errors import import_extra
from vicinal.formats.decoding import decoding
from vicinal.formats.images import keys
from vicinal.formats.images.image_file import READ_WHOLE, ImageFile, Resolution, reader
from vicinal.formats.images.meanings import calibrated, inverted, upright, with_nan, with_nodata
from vicinal.formats.images.resolutions import TAG_UNITS, from_pixel_size, if_stated
from vicinal.formats.images.tiff import geotiff
from vicinal.formats.images.tiff.bands import (
    is_white_at_zero,
    stated_bands,
    stated_black,
    stated_calibration,
    stated_nodata,
)
from vicinal.formats.images.tiff.colors import (
    in_rgb,
    is_decoded_to_rgb,
    palette_of,
    through_palette,
)
from vicinal.formats.images.tiff.pages import (
    check_complete,
    check_tags,
    main_series,
    separate_series,
)
from vicinal.formats.images.tiff.sizes import stated_lengths
from vicinal.formats.images.units import spacing_of
from vicinal.formats.images.windowed import Window
from vicinal.lattice.bands import Bands

_GEO_TAGS = (
    "GeoKeyDirectoryTag",
    "ModelPixelScaleTag",
    "ModelTransformationTag",
    "ModelTiepointTag",
    "RPCCoefficientTag",
)
_UNNAMED_AXES = set("QI")

# tifffile would complain of this tag at every window, and `stated_nodata` reads it anyway.
tifffile.logger().addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


def members(path: Path) -> list[str]:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        is_one = not file.pages.first.is_ome and not file.pages.is_multipage
        if is_one or any(tag in file.pages.first.tags for tag in _GEO_TAGS):
            return []
        return list(separate_series(file)[0])


def describe(
    path: Path, *, as_mask: bool, as_stored: bool = False, member: str | None = None
) -> ImageFile:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        if not file.pages:
            raise ValueError("it ends before its first page")
        check_tags(file)
        if any(tag in file.pages.first.tags for tag in _GEO_TAGS):
            return geotiff.describe(path, file, as_mask=as_mask, as_stored=as_stored)
        index = main_series(file, path, member)
        series = file.series[index]
        check_complete(file, series)
        if any(other.keyframe.is_mask for other in file.series if other is not series):
            # GDAL wrote that page, and knows what it hides.
            image = geotiff.describe(path, file, as_mask=as_mask, as_stored=as_stored)
            return replace(image, georeference=None, spacing=None)
        shape, dtype, axes = series.shape, series.dtype, series.axes.replace("S", "C")
        read = reader(shape, dtype, partial(_fetch, path.absolute(), index, dtype))
        bands = stated_bands(file, series, shape[axes.rindex("C")] if "C" in axes else 1)
        lengths = stated_lengths(file, series)
        if axes == "IYX" and "Z" in lengths and not (file.is_imagej or file.is_stk):
            axes = "ZYX"
        is_named = file.is_imagej or not _UNNAMED_AXES & set(axes)
        spacing = spacing_of(lengths if is_named else {}, axes)
        image = ImageFile(str(path), shape, dtype, read, axes, *spacing, bands=bands)
        image = (_as_stored if as_stored else _meant)(image, file, series.keyframe, as_mask)
        if keys.NAME in str(series.keyframe.tags.valueof(keys.TIFF_TAG)):
            image = replace(image, is_upright=True)
    return replace(image, axes=None) if _UNNAMED_AXES & set(axes) else image


def _meant(image: ImageFile, file: tifffile.TiffFile, page: Any, as_mask: bool) -> ImageFile:
    """Apply the tags. A mask's stored values are its classes, so those stay."""
    if len(image.bands.names) == page.samplesperpixel:
        image = in_rgb(image, page)
    nodata, colors = stated_nodata(page), palette_of(page)
    image = upright(with_nodata(image, nodata), page.tags.valueof("Orientation", 1))
    if as_mask:
        image = _with_palette(image, colors)
        return image if nodata is None or image.bands.is_rgb else with_nan(image)
    # In ImageJ and OME files a palette only tints measured values, as does an inverting LUT.
    if colors is not None and not (file.is_imagej or file.is_ome):
        return through_palette(image, colors)
    if is_white_at_zero(page) and not file.is_imagej:
        return inverted(image, page.bitspersample, stated_black(page))
    return calibrated(image, stated_calibration(file, page, len(image.bands.names)))


def _as_stored(image: ImageFile, file: tifffile.TiffFile, page: Any, as_mask: bool) -> ImageFile:
    """Apply only the tags that the first release did: a palette, or else a nodata value."""
    nodata, colors = stated_nodata(page), palette_of(page)
    image = replace(image, bands=Bands(is_rgb=image.bands.is_rgb or is_decoded_to_rgb(page)))
    if as_mask:
        image = _with_palette(image, colors)
    elif colors is not None and not (file.is_imagej or file.is_ome):
        return through_palette(image, colors)
    return image if nodata is None else with_nan(with_nodata(image, nodata))


def _with_palette(mask: ImageFile, colors: np.ndarray | None) -> ImageFile:
    if colors is None:
        return mask
    return replace(mask, palette=dict(enumerate(map(tuple, colors.tolist()))))


def _fetch(path: Path, index: int, dtype: np.dtype, window: Window) -> np.ndarray:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        series = file.series[index]
        if (nodata := stated_nodata(series.keyframe)) is not None and dtype.kind == "f":
            with np.errstate(over="ignore"):
                series.keyframe.nodata = dtype.type(nodata)  # for a sparse file's gaps
        return np.array(_stored(file, series, path, window), dtype)


def _stored(file: tifffile.TiffFile, series: Any, path: Path, window: Window) -> np.ndarray:
    if prod(series.shape) * series.dtype.itemsize <= READ_WHOLE:
        return series.asarray()[window]
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(file.byteorder)
        return np.memmap(path, dtype, "r", series.dataoffset, series.shape)[window]
    zarr = import_extra("zarr", "zarr", f"Reading parts of the large TIFF {path}")
    with series.aszarr(level=0) as store:
        return zarr.open_array(store, mode="r")[window]


def read_resolution(path: Path) -> Resolution | None:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        series = max(file.series, key=lambda series: series.keyframe.size)
        page = series.keyframe
        x, y = (page.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution"))
        unit = TAG_UNITS.get(page.resolutionunit, "none")
        stated = Resolution(x[1] and x[0] / x[1], y[1] and y[0] / y[1], unit)
        # A stack with no size in Z has no spacing, but its planes are still calibrated.
        sizes, own_unit = spacing_of({} if file.is_imagej else stated_lengths(file, series), "YX")
        if sizes:
            stated = from_pixel_size(sizes[1], sizes[0], own_unit)
        return if_stated(stated, page.tags.valueof("Orientation"))
