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
from vicinal.formats.images.image_file import READ_WHOLE, ImageFile, Resolution, reader
from vicinal.formats.images.meanings import calibrated, inverted, upright, with_nan, with_nodata
from vicinal.formats.images.resolutions import TAG_UNITS, from_pixel_size, if_stated
from vicinal.formats.images.tiff import geotiff
from vicinal.formats.images.tiff.bands import (
    is_white_at_zero,
    ome_pixels,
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
from vicinal.formats.images.tiff.pages import check_complete, main_series, separate_series
from vicinal.formats.images.units import Length, in_unit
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
_MICROMETER_SPELLINGS = ("um", "micron", "microns", "μm", "\\u00B5m")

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
        spacing = _spacing(file, series, axes)
        image = ImageFile(str(path), shape, dtype, read, axes, *spacing, bands=bands)
        image = (_as_stored if as_stored else _meant)(image, file, series.keyframe, as_mask)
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


def _spacing(
    file: tifffile.TiffFile, series: Any, axes: str
) -> tuple[tuple[float, ...] | None, str | None]:
    """Return the spacing in the unit of X. A plain TIFF's resolution is for print, so has none."""
    lengths = _ome_lengths(file, series) if file.is_ome else _imagej_lengths(file)
    spatial = [axis for axis in axes if axis in "ZYX"]
    if not all(axis in lengths and lengths[axis][0] > 0 for axis in spatial):
        return None, None
    unit = lengths["X"][1]
    return tuple(in_unit(lengths[axis], unit) for axis in spatial), unit


def _ome_lengths(file: tifffile.TiffFile, series: Any) -> dict[str, Length]:
    stated = ome_pixels(file, series).attrib
    return {
        axis: (float(stated[f"PhysicalSize{axis}"]), stated.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
        if f"PhysicalSize{axis}" in stated
    }


def _imagej_lengths(file: tifffile.TiffFile) -> dict[str, Length]:
    stated = file.imagej_metadata or {}
    per_x, per_y = file.pages.first.resolution
    if not (stated.keys() & {"unit", "spacing"} and per_x and per_y):
        return {}
    lengths = {}
    for axis, size in {"Z": stated.get("spacing", 1), "Y": 1 / per_y, "X": 1 / per_x}.items():
        unit = stated.get(f"{axis.lower()}unit", stated.get("unit"))
        lengths[axis] = (abs(float(size)), "µm" if unit in _MICROMETER_SPELLINGS else unit)
    return lengths


def read_resolution(path: Path) -> Resolution | None:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        series = max(file.series, key=lambda series: series.keyframe.size)
        page = series.keyframe
        x, y = (page.tags.valueof(tag, (0, 1)) for tag in ("XResolution", "YResolution"))
        unit = TAG_UNITS.get(page.resolutionunit, "none")
        stated = Resolution(x[1] and x[0] / x[1], y[1] and y[0] / y[1], unit)
        # An OME stack with no size in Z has no spacing, but its planes are still calibrated.
        lengths = _ome_lengths(file, series) if file.is_ome else {}
        if all(lengths.get(axis, (0,))[0] > 0 for axis in "XY"):
            size, own_unit = lengths["X"]
            stated = from_pixel_size(size, in_unit(lengths["Y"], own_unit), own_unit)
        return if_stated(stated, page.tags.valueof("Orientation"))
