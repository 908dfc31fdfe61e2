"""What TIFF, GDAL, ImageJ and OME say of a file's bands."""

import re
from html import unescape
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from vicinal.formats.images.meanings import bands_of
from vicinal.lattice.bands import Bands, Calibration

_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_POSITION = re.compile(r"c:\d+/\d+")  # how Bio-Formats labels a slice


def stated_bands(file: tifffile.TiffFile, series: Any, count: int) -> Bands:
    page = series.keyframe
    names = _ome_names(file, series) if file.is_ome else _imagej_names(file, series)
    if len(names) != count or not any(names):
        names = _gdal_items(page, "description", count)
    if page.samplesperpixel != count:
        return bands_of(names, False, None)
    extras = enumerate(page.extrasamples, count - len(page.extrasamples))
    alphas = [band for band, kind in extras if kind in _ALPHAS and band > 0]
    meanings = [each.casefold() for each in _gdal_items(page, "colorinterp", count)]
    alphas += [band for band, meaning in enumerate(meanings) if meaning == "alpha" and band > 0]
    is_rgb = page.photometric == PHOTOMETRIC.RGB and count >= 3
    return bands_of(
        names if any(names) else color_names(meanings), is_rgb, min(alphas, default=None)
    )


def color_names(meanings: list[str]) -> list[str]:
    """Name bands by their colors, unless those are in the order that any three bytes get."""
    colors = [each if each in ("red", "green", "blue") else "" for each in meanings]
    return [""] * len(colors) if colors[:3] == ["red", "green", "blue"] else colors


def stated_calibration(file: tifffile.TiffFile, page: Any, count: int) -> Calibration:
    stated = file.imagej_metadata or {}
    if stated.get("cf") == 0:  # a straight line
        return ((float(stated.get("c1", 1)), float(stated.get("c0", 0))),) * count
    steps = zip(_gdal_items(page, "scale", count), _gdal_items(page, "offset", count), strict=True)
    return tuple((float(scale or 1), float(offset or 0)) for scale, offset in steps)


def stated_nodata(page: Any) -> float | None:
    """Return the tag's number, or NaN if it has none. tifffile and GDAL would then say 0."""
    if (text := page.tags.valueof("GDAL_NODATA")) is None:
        return None
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        return np.nan


def is_white_at_zero(page: Any) -> bool:
    """Tifffile also says so where the tag is missing."""
    return page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE


def stated_black(page: Any) -> float:
    """Return what floats in which zero is white are taken from, to turn them."""
    low, high = page.tags.valueof("SMinSampleValue", 0), page.tags.valueof("SMaxSampleValue", 1)
    return float(np.min(low) + np.max(high))


def _gdal_items(page: Any, role: str, count: int) -> list[str]:
    root = ElementTree.fromstring(page.tags.valueof("GDAL_METADATA") or "<none/>")
    texts = {item.get("sample"): item.text for item in root.iterfind(f"Item[@role='{role}']")}
    return [unescape(texts.get(str(band)) or "") for band in range(count)]  # GDAL escapes twice


def ome_pixels(file: tifffile.TiffFile, series: Any) -> ElementTree.Element:
    """Return what OME says of this series, or an empty element."""
    every = ElementTree.fromstring(file.ome_metadata or "").findall(".//{*}Pixels")
    index = file.series.index(series)
    return every[index] if index < len(every) else ElementTree.Element("Pixels")


def _ome_names(file: tifffile.TiffFile, series: Any) -> list[str]:
    return [channel.get("Name", "") for channel in ome_pixels(file, series).iterfind("{*}Channel")]


def _imagej_names(file: tifffile.TiffFile, series: Any) -> list[str]:
    """Return the labels of the slices, if they depend on the channel alone."""
    labels = (file.imagej_metadata or {}).get("Labels", ())
    if "C" not in series.axes or isinstance(labels, str):
        return []
    count = series.shape[series.axes.index("C")]
    titles = [str(label).partition("\n")[0] for label in labels]
    if titles != titles[:count] * (len(titles) // count) or any(map(_POSITION.match, titles)):
        return []
    return titles[:count]
