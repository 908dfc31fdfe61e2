"""The resolution that a picture states for print or display, which its labels keep."""

from math import isfinite
from pathlib import Path

import tifffile
from PIL import ExifTags, Image

from vicinal.formats.decoding import decoding
from vicinal.formats.images.image_file import Resolution
from vicinal.formats.images.tiff.reading import ome_lengths
from vicinal.formats.images.units import MICROMETERS, in_unit
from vicinal.formats.names import PILLOW_SUFFIXES, TIFF_SUFFIXES, suffix_of

TAG_UNITS = {1: "none", 2: "inch", 3: "centimeter"}
_JFIF_UNITS = {1: "inch", 2: "centimeter"}
_TAGS = ExifTags.Base
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)


def read_resolution(path: Path) -> Resolution | None:
    """Return it for the upright picture, and only if the file really states one."""
    suffix = suffix_of(path)
    if suffix not in TIFF_SUFFIXES + PILLOW_SUFFIXES:
        return None
    with decoding(path, "a picture"):
        (x, y, unit), orientation = (_of_tiff if suffix in TIFF_SUFFIXES else _of_picture)(path)
    if not all(isfinite(each) and each > 0 for each in (x, y)) or (x, y, unit) == (1, 1, "none"):
        return None
    if orientation in _SIDEWAYS_ORIENTATIONS:
        x, y = y, x
    return Resolution(x, y, unit)


def _of_tiff(path: Path) -> tuple[Resolution, int | None]:
    with tifffile.TiffFile(path) as file:
        page = max((series.keyframe for series in file.series), key=lambda page: page.size)
        x, y = (page.tags.valueof(tag, (0, 1)) for tag in (_TAGS.XResolution, _TAGS.YResolution))
        unit = TAG_UNITS.get(page.resolutionunit, "none")
        stated = Resolution(x[1] and x[0] / x[1], y[1] and y[0] / y[1], unit)
        # An OME stack with no size in Z has no spacing, but its planes are still calibrated.
        lengths = ome_lengths(file) if file.is_ome else {}
        if all(lengths.get(axis, (0,))[0] > 0 for axis in "XY"):
            size, own_unit = lengths["X"]
            stated = from_pixel_size(size, in_unit(lengths["Y"], own_unit), own_unit)
        return stated, page.tags.valueof(_TAGS.Orientation)


def _of_picture(path: Path) -> tuple[Resolution, int | None]:
    with Image.open(path, formats=["PNG", "JPEG", "BMP"]) as picture:
        info, exif = picture.info, picture.getexif()
        if picture.format in ("PNG", "BMP"):
            (x, y), unit = info.get("dpi", (0, 0)), "inch"
        elif info.get("jfif_unit") in _JFIF_UNITS:
            (x, y), unit = info["jfif_density"], _JFIF_UNITS[info["jfif_unit"]]
        else:  # Pillow's own dpi would be 72 where a JPEG says nothing.
            x, y = (float(exif.get(tag, 0)) for tag in (_TAGS.XResolution, _TAGS.YResolution))
            unit = TAG_UNITS.get(exif.get(_TAGS.ResolutionUnit, 2), "none")
        return Resolution(x, y, unit), exif.get(_TAGS.Orientation)


def from_pixel_size(x: float, y: float, unit: str | None) -> Resolution:
    if unit in MICROMETERS:
        per_centimeter = MICROMETERS["cm"] / MICROMETERS[unit]
        return Resolution(per_centimeter / x, per_centimeter / y, "centimeter")
    return Resolution(1 / x, 1 / y, "inch" if unit in ("inch", "in") else "none")
