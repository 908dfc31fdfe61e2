"""Finds the image among a TIFF's pages, and what its tags say of its bands and colors."""

import re
import struct
import warnings
from dataclasses import replace
from functools import partial
from html import unescape
from math import prod
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import skimage
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from vicinal.io.decoding import chosen, distinct
from vicinal.io.images.image_file import ImageFile, Window, derived
from vicinal.io.images.meanings import bands_of, mixed
from vicinal.lattice.raster import Bands, Calibration

# What slide scanners call the pictures that they add.
_EXTRAS = {"thumbnail", "overview", "label", "macro", "label image", "macro image"}
_BY_PAGES = ("generic", "uniform", "shaped")  # kinds of series that only their pages make up
_THUMBNAIL = 1 / 4  # of the image's height and width, at most
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_POSITION = re.compile(r"c:\d+/\d+")  # how Bio-Formats labels a slice
RGB = Bands(("",) * 3, is_rgb=True)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.JPEG2000)


def separate_series(file: tifffile.TiffFile) -> tuple[dict[str, int], int]:
    """Return the index of each image by its name, and the number of unflagged thumbnails."""
    found = [
        index
        for index, series in enumerate(file.series)
        if not (series.keyframe.is_reduced or series.keyframe.is_mask)
        and not (index and series.name.casefold() in _EXTRAS)
    ] or list(range(len(file.series)))
    # Each file of an OME dataset may list the series of all the others too.
    found = [index for index in found if file.series[index].keyframe.parent is file] or found
    largest = max((file.series[index] for index in found), key=lambda series: series.size)
    kept = [i for i in found if not _may_be_thumbnail(file.series[i], largest)]
    names = distinct(file.series[index].name for index in kept)
    return dict(zip(names, kept, strict=True)), len(found) - len(kept)


def main_series(file: tifffile.TiffFile, path: Path, member: str | None = None) -> int:
    """Return the index of the ``member``, or of the only series that is an image."""
    series, n_thumbnails = separate_series(file)
    index = series[chosen(path, list(series), member)]
    if n_thumbnails:
        warnings.warn(
            f"{path} also holds {n_thumbnails} small picture(s), left out as thumbnails. "
            "To label one, save it in a file of its own.",
            stacklevel=2,
        )
    return index


def _may_be_thumbnail(series: Any, image: Any) -> bool:
    """Not every writer flags one."""
    small, large = series.keyframe, image.keyframe
    share = max(small.imagelength / large.imagelength, small.imagewidth / large.imagewidth)
    return series.kind in _BY_PAGES and series.size == small.size and share <= _THUMBNAIL


def check_complete(file: tifffile.TiffFile, series: Any) -> None:
    """Raise where decoders would fill in zeros, or make do with the pages that they can reach."""
    if series.kind != "imagej" and (file.imagej_metadata or {}).get("images", 1) > 1:
        raise ValueError("the stack is incomplete")
    if series.kind in _BY_PAGES and (links_to_a_lost_page(file) or _leaves_out_pages(file, series)):
        raise ValueError(f"it breaks off after {len(file.pages)} page(s)")
    for page in series:
        if page is None:
            raise ValueError("some of the planes that it lists are missing")
        check_page(page)


def check_tags(file: tifffile.TiffFile) -> None:
    """Many writers put the metadata last, and tifffile passes over a tag that was cut off."""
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
    """A sparse file lists all its tiles too, some with a length of 0."""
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


def _leaves_out_pages(file: tifffile.TiffFile, series: Any) -> bool:
    """Where a stack has fewer pages than its stated shape, tifffile falls back on the first."""
    if series.kind != "shaped" or len(series) > 1:
        return False
    pages = (page.aspage() for page in file.pages)
    alike = sum(page.shape == series.keyframe.shape and not page.is_mask for page in pages)
    return alike * series.keyframe.size > series.size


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


def palette_of(page: Any) -> NDArray | None:
    """Return the colors as bytes (n, 3). Some programs store them as such, against the standard."""
    if page.photometric != PHOTOMETRIC.PALETTE:
        return None
    return (page.colormap.T >> 8 * (page.colormap.max() > 255)).astype(np.uint8)


def through_palette(image: ImageFile, colors: NDArray) -> ImageFile:
    """Look up each value among ``colors`` (n, 3), or among grays (n,)."""
    compute = partial(_looked_up, colors)
    if colors.ndim == 1:
        return derived(image, compute, dtype=colors.dtype)
    changes = {"shape": (*image.shape, 3), "axes": f"{image.axes}C", "dtype": colors.dtype}
    return derived(image, compute, **changes, bands=RGB)


def _looked_up(colors: NDArray, array: Any, window: Window) -> NDArray:
    ndim = len(array.shape)
    indices = array[window[:ndim]]
    values = colors[:, *window[ndim:]].take(np.asarray(indices), axis=0)
    if not np.ma.isMA(indices):
        return values
    is_missing = np.ma.getmaskarray(indices).repeat(values.size // indices.size)
    return np.ma.array(values, mask=is_missing.reshape(values.shape))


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
