"""Reads TIFF: plain, ImageJ and OME."""

from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from vicinal._errors import InputError, import_extra
from vicinal.formats import geotiff
from vicinal.formats.decoding import decoding
from vicinal.formats.image_file import READ_WHOLE, ImageFile, reader
from vicinal.formats.units import Length, in_unit
from vicinal.formats.windowed import Window

_GEO_TAGS = "GeoKeyDirectoryTag", "ModelPixelScaleTag", "ModelTransformationTag"
_UNNAMED_AXES = set("QI")
_MICROMETER_SPELLINGS = ("um", "micron", "microns", "μm", "\\u00B5m")


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        if any(tag in file.pages.first.tags for tag in _GEO_TAGS):
            return geotiff.describe(path, as_mask=as_mask)
        series = _only_series(file, path)
        page = series.keyframe
        shape, dtype, axes = series.shape, series.dtype, series.axes.replace("S", "C")
        spacing, unit = _spacing(file, axes)
        colors = palette = nodata = None
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE:
            colors = (page.colormap.T >> 8).astype(np.uint8)
        if as_mask and colors is not None:
            palette = dict(enumerate(map(tuple, colors.tolist())))
        # In ImageJ and OME files a palette only tints measured values.
        if as_mask or file.is_imagej or file.is_ome:
            colors = None
        if colors is not None:
            shape, dtype, axes = (*shape, 3), colors.dtype, axes + "C"
        elif "GDAL_NODATA" in page.tags:
            nodata = page.nodata
            dtype = np.result_type(dtype, np.float32)
    read = reader(shape, dtype, partial(_fetch, path.absolute(), dtype, colors, nodata))
    known_axes = None if _UNNAMED_AXES & set(axes) else axes
    return ImageFile(str(path), shape, dtype, read, known_axes, spacing, unit, palette=palette)


def _only_series(file: tifffile.TiffFile, path: Path) -> Any:
    if len(file.series) > 1:
        raise InputError(
            f"{path} holds {len(file.series)} separate images. "
            "Save each in a file of its own, or all as one stack."
        )
    # tifffile falls back on the pages that it can still reach.
    if file.is_imagej and file.series[0].kind != "imagej":
        raise ValueError("the stack is incomplete")
    return file.series[0]


def _fetch(
    path: Path, dtype: np.dtype, colors: np.ndarray | None, nodata: float | None, window: Window
) -> np.ndarray:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        stored = _stored(file, path, window if colors is None else window[:-1])
    if colors is not None:
        return colors[stored][..., window[-1]]
    values = np.array(stored, dtype)
    if nodata is not None:
        values[stored == nodata] = np.nan
    return values


def _stored(file: tifffile.TiffFile, path: Path, window: Window) -> np.ndarray:
    series = file.series[0]
    if prod(series.shape) * series.dtype.itemsize <= READ_WHOLE:
        return series.asarray()[window]
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(file.byteorder)
        return np.memmap(path, dtype, "r", series.dataoffset, series.shape)[window]
    zarr = import_extra("zarr", "zarr", f"Reading parts of the large TIFF {path}")
    with series.aszarr(level=0) as store:
        return zarr.open_array(store, mode="r")[window]


def _spacing(file: tifffile.TiffFile, axes: str) -> tuple[tuple[float, ...] | None, str | None]:
    """Return the spacing in the unit of X. A plain TIFF's resolution is for print, so has none."""
    lengths = _ome_lengths(file) if file.is_ome else _imagej_lengths(file)
    spatial = [axis for axis in axes if axis in "ZYX"]
    if not all(axis in lengths and lengths[axis][0] > 0 for axis in spatial):
        return None, None
    unit = lengths["X"][1]
    return tuple(in_unit(lengths[axis], unit) for axis in spatial), unit


def _ome_lengths(file: tifffile.TiffFile) -> dict[str, Length]:
    pixels = ElementTree.fromstring(file.ome_metadata or "").find(".//{*}Pixels")
    stated = {} if pixels is None else pixels.attrib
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
