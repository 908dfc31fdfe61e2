"""What a TIFF's tags say of its pixel size, bands and colors, and whether its pages are whole."""

import re
import struct
from dataclasses import replace
from functools import partial
from html import unescape
from math import prod
from typing import Any
from xml.etree import ElementTree

import numpy as np
import skimage
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from vicinal.io.images.image_file import RGB, ImageFile, Length, bands_of, mixed
from vicinal.lattice.raster import Bands, Calibration

_GEO_TAGS = (
    "GeoKeyDirectoryTag",
    "ModelPixelScaleTag",
    "ModelTransformationTag",
    "ModelTiepointTag",
    "RPCCoefficientTag",
)
# MetaMorph's description isn't parsed as XML, since users' text in it is not always escaped.
_PROPERTY = re.compile(r'<prop id="([^"]*)"[^>]*? value="([^"]*)"')
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_POSITION = re.compile(r"c:\d+/\d+")  # how Bio-Formats labels a slice
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.JPEG2000)


def has_geo_tags(file: tifffile.TiffFile) -> bool:
    return any(tag in file.pages.first.tags for tag in _GEO_TAGS)


def check_tags(file: tifffile.TiffFile) -> None:
    """Raise if a tag is cut off, which tifffile would pass over. Many writers put tags last."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.first.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    entries = handle.read(count * layout.tagsize)
    entry = layout.tagformat1 + layout.tagformat2.lstrip("<>")
    for code, kind, length, value in struct.iter_unpack(entry, entries):
        size = length * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS.get(kind, ""))
        (start,) = struct.unpack(layout.offsetformat, value)
        name = tifffile.TIFF.TAGS.get(int(code), "")
        if name and size > layout.offsetsize and start + size > handle.size:
            raise ValueError(f"it ends before its tag {name} does")


def check_page(page: Any) -> None:
    """Raise if tiles are missing. Even a sparse file lists them all, some with a length of 0."""
    needed = prod(page.keyframe.chunked)
    held = min(len(page.dataoffsets), len(page.databytecounts))
    if held < needed:
        raise ValueError(f"it holds {held} of the {needed} tiles or strips that its size needs")
    ends = np.add(page.dataoffsets[:needed], page.databytecounts[:needed])
    if ends.max(initial=0) > page.parent.filehandle.size:
        raise ValueError("it ends before its pixels do")


def links_to_a_lost_page(file: tifffile.TiffFile) -> bool:
    file.filehandle.seek(file.pages.next_page_offset or 0)
    link = file.filehandle.read(file.tiff.offsetsize)
    return len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link) != (0,)


def stated_lengths(file: tifffile.TiffFile, series: Any) -> dict[str, Length]:
    """Return a pixel's length by axis. A plain TIFF's resolution is for print, so it has none."""
    if file.is_ome:
        return _ome_lengths(file, series)
    if file.is_imagej:
        return _imagej_lengths(file)
    return _metaseries_lengths(series) or _stk_lengths(file)


def _ome_lengths(file: tifffile.TiffFile, series: Any) -> dict[str, Length]:
    stated = _ome_pixels(file, series).attrib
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
    return {
        axis: (abs(float(size)), stated.get(f"{axis.lower()}unit", stated.get("unit")))
        for axis, size in {"Z": stated.get("spacing", 1), "Y": 1 / per_y, "X": 1 / per_x}.items()
    }


def _metaseries_lengths(series: Any) -> dict[str, Length]:
    """MetaMorph and ImageXpress describe each plane. Evenly spaced planes are taken as a stack."""
    stated = dict(_PROPERTY.findall(series.keyframe.description))
    *sizes, unit, state = (
        stated.get(f"spatial-calibration-{key}", "") for key in ("y", "x", "units", "state")
    )
    if not all(sizes) or state == "off":
        return {}
    lengths: dict[str, Length] = {
        axis: (_number(size), unit) for axis, size in zip("YX", sizes, strict=True)
    }
    if len(series) > 1:
        planes = (dict(_PROPERTY.findall(page.aspage().description)) for page in series)
        depths = [_number(plane.get("z-position", "0")) for plane in planes]
        step = (depths[-1] - depths[0]) / (len(depths) - 1)
        if all(abs(z - depths[0] - n * step) < abs(step) / 10 for n, z in enumerate(depths)):
            lengths["Z"] = (float(f"{abs(step):.6g}"), "µm")
    return lengths


def _number(text: str) -> float:
    return float(text.replace(",", "."))  # The decimal mark follows the writer's language.


def _stk_lengths(file: tifffile.TiffFile) -> dict[str, Length]:
    """Older versions of MetaMorph and ImageXpress use tags."""
    stated = file.stk_metadata or {}
    if not stated.get("SpatialCalibration"):
        return {}
    sizes = {axis: stated.get(f"{axis}Calibration", 0) for axis in "YX"}
    sizes["Z"] = abs(stated.get("ZDistance", [0])[0])
    return {axis: (float(size), stated.get("CalibrationUnits")) for axis, size in sizes.items()}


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
    """Read the tag itself, since tifffile's default for a missing one is white at zero."""
    return page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE


def stated_black(page: Any) -> float:
    """Return the number from which to subtract floats in which zero is white."""
    low, high = page.tags.valueof("SMinSampleValue", 0), page.tags.valueof("SMaxSampleValue", 1)
    return float(np.min(low) + np.max(high))


def _gdal_items(page: Any, role: str, count: int) -> list[str]:
    root = ElementTree.fromstring(page.tags.valueof("GDAL_METADATA") or "<none/>")
    texts = {item.get("sample"): item.text for item in root.iterfind(f"Item[@role='{role}']")}
    return [unescape(texts.get(str(band)) or "") for band in range(count)]  # GDAL escapes twice


def _ome_pixels(file: tifffile.TiffFile, series: Any) -> ElementTree.Element:
    """Return what OME says of this series, or an empty element."""
    every = ElementTree.fromstring(file.ome_metadata or "").findall(".//{*}Pixels")
    index = file.series.index(series)
    return every[index] if index < len(every) else ElementTree.Element("Pixels")


def _ome_names(file: tifffile.TiffFile, series: Any) -> list[str]:
    return [channel.get("Name", "") for channel in _ome_pixels(file, series).iterfind("{*}Channel")]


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


def palette_of(page: Any) -> NDArray | None:
    """Return the colors as bytes (n, 3). Some programs store them as such, against the standard."""
    if page.photometric != PHOTOMETRIC.PALETTE:
        return None
    return (page.colormap.T >> 8 * (page.colormap.max() > 255)).astype(np.uint8)


def is_decoded_to_rgb(page: Any) -> bool:
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG + _JPEG2000


def in_rgb(image: ImageFile, page: Any) -> ImageFile:
    """Convert CMYK, YCbCr and Lab. Any alpha stays."""
    space, is_unsigned = page.photometric, image.dtype.kind == "u"
    count = page.samplesperpixel - len(page.extrasamples)
    if is_decoded_to_rgb(page):
        return replace(image, bands=replace(image.bands, is_rgb=True))
    if space == PHOTOMETRIC.SEPARATED and count == 4:
        convert = partial(_from_cmyk, 1 if image.dtype.kind == "f" else 2**page.bitspersample - 1)
    elif space == PHOTOMETRIC.YCBCR and count == 3 and image.dtype == np.uint8:
        convert = partial(_from_ycbcr)
    elif space in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB) and count == 3 and is_unsigned:
        convert = partial(_from_lab, space == PHOTOMETRIC.CIELAB)
    elif space in (PHOTOMETRIC.YCBCR, PHOTOMETRIC.ITULAB) and count == 3:
        raise ValueError(f"its {space.name} colors of type {image.dtype} must be saved as RGB")
    else:
        return image
    alpha = image.bands.alpha and image.bands.alpha - count + 3
    bands = Bands(RGB.names + image.bands.names[count:], True, alpha)
    return mixed(image, partial(_converted, convert, count), bands)


def _converted(convert: Any, count: int, channels: NDArray) -> NDArray:
    colors = convert(np.asarray(channels[:count]))
    colors = colors if channels.dtype.kind == "f" else np.rint(colors)
    return np.concatenate([colors.astype(channels.dtype), channels[count:]])


def _from_cmyk(full: int, inks: NDArray) -> NDArray:
    """Pillow's formula, which JPEGs get, for any depth."""
    light = 1 - inks / np.float32(full)
    return full * light[:3] * light[3]


def _from_ycbcr(channels: NDArray) -> NDArray:
    picture = Image.merge("YCbCr", [Image.fromarray(each.reshape(1, -1)) for each in channels])
    return np.asarray(picture.convert("RGB"))[0].T.reshape(channels.shape)


def _from_lab(is_signed: bool, channels: NDArray) -> NDArray:
    levels = np.iinfo(channels.dtype).max + 1
    hues = (channels[1:].astype(float) + is_signed * levels / 2) % levels * 256 / levels - 128
    lab = np.concatenate([channels[:1] / (levels - 1) * 100, hues])
    return (levels - 1) * skimage.color.lab2rgb(lab, channel_axis=0)
