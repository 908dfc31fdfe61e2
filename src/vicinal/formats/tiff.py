"""TIFF: plain, ImageJ and OME."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from vicinal._errors import InputError
from vicinal.formats.decoding import decoding
from vicinal.formats.image_file import ImageFile
from vicinal.formats.names import OME_SUFFIXES, suffix_of

_IMAGEJ_DTYPES = (np.uint8, np.uint16, np.float32)
_UNNAMED_AXES = set("QI")
_MICROMETERS = {"Å": 1e-4, "nm": 1e-3, "µm": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_MICROMETER_SPELLINGS = ("um", "micron", "microns", "μm", "\\u00B5m")

Length = tuple[float, str | None]


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    with decoding(path, "TIFF"), tifffile.TiffFile(path) as file:
        series = _only_series(file, path)
        page = series.keyframe
        shape, dtype, axes = series.shape, series.dtype, series.axes.replace("S", "C")
        spacing, unit = _spacing(file, axes)
        # In ImageJ and OME files a palette only tints measured values.
        is_tinted = file.is_imagej or file.is_ome
        palette = nodata = None
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not (as_mask or is_tinted):
            palette = (page.colormap.T >> 8).astype(np.uint8)
            shape, dtype, axes = (*shape, 3), palette.dtype, axes + "C"
        elif "GDAL_NODATA" in page.tags:
            nodata = page.nodata
            dtype = np.result_type(dtype, np.float32)
    read = partial(_read, path, dtype, palette, nodata)
    known_axes = None if _UNNAMED_AXES & set(axes) else axes
    return ImageFile(str(path), shape, dtype, read, known_axes, spacing, unit)


def write_labels(path: Path, labels: np.ndarray, source: ImageFile) -> None:
    _write(path, labels, "ZYX"[-labels.ndim :], source, [])


def write_probabilities(
    path: Path, probabilities: np.ndarray, classes: Sequence[str], source: ImageFile
) -> None:
    axes = "CYX" if probabilities.ndim == 3 else "ZCYX"
    _write(path, np.moveaxis(probabilities, -1, -3), axes, source, list(classes))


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


def _read(
    path: Path, dtype: np.dtype, palette: np.ndarray | None, nodata: float | None
) -> np.ndarray:
    with decoding(path, "TIFF"):
        stored = tifffile.imread(path)
    if palette is not None:
        return palette[stored]
    values = stored.astype(dtype, copy=False)
    if nodata is not None:
        values[stored == nodata] = np.nan
    return values


def _spacing(file: tifffile.TiffFile, axes: str) -> tuple[tuple[float, ...] | None, str | None]:
    """Return the spacing in the unit of X. A plain TIFF's resolution is for print, so has none."""
    lengths = _ome_lengths(file) if file.is_ome else _imagej_lengths(file)
    spatial = [axis for axis in axes if axis in "ZYX"]
    if not all(axis in lengths and lengths[axis][0] > 0 for axis in spatial):
        return None, None
    unit = lengths["X"][1]
    return tuple(_in_unit(lengths[axis], unit) for axis in spatial), unit


def _in_unit(length: Length, unit: str | None) -> float:
    size, own_unit = length
    if own_unit in _MICROMETERS and unit in _MICROMETERS:
        return size * (_MICROMETERS[own_unit] / _MICROMETERS[unit])
    return size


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


def _write(
    path: Path, values: np.ndarray, axes: str, source: ImageFile, channels: list[str]
) -> None:
    sizes = dict(zip("XYZ", reversed(source.spacing or ()), strict=False))
    is_ome = suffix_of(path) in OME_SUFFIXES or values.dtype not in _IMAGEJ_DTYPES
    if is_ome:
        metadata = _ome_metadata(sizes, source.unit, channels)
    else:
        metadata = _imagej_metadata(sizes, source.unit, channels * _depth(values, axes))
    tifffile.imwrite(
        path,
        values,
        ome=is_ome,
        imagej=not is_ome,
        photometric="minisblack",
        resolution=(1 / sizes["X"], 1 / sizes["Y"]) if sizes else None,
        metadata={"axes": axes, **metadata},
    )


def _depth(values: np.ndarray, axes: str) -> int:
    return len(values) if axes.startswith("Z") else 1


def _ome_metadata(sizes: dict[str, float], unit: str | None, channels: list[str]) -> dict[str, Any]:
    metadata: dict[str, Any] = {"Channel": {"Name": channels}} if channels else {}
    for axis, size in sizes.items():
        metadata[f"PhysicalSize{axis}"] = size
        metadata[f"PhysicalSize{axis}Unit"] = unit if unit in _MICROMETERS else "pixel"
    return metadata


def _imagej_metadata(
    sizes: dict[str, float], unit: str | None, page_names: list[str]
) -> dict[str, Any]:
    metadata: dict[str, Any] = {"Labels": page_names} if page_names else {}
    if sizes:
        # ImageJ's header is ASCII, with other characters escaped.
        name = "um" if unit == "µm" else unit or "pixel"
        metadata["unit"] = "".join(c if c.isascii() else f"\\u{ord(c):04X}" for c in name)
    if "Z" in sizes:
        metadata["spacing"] = sizes["Z"]
    return metadata
