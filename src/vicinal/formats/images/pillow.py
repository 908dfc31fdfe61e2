"""PNG, JPEG, BMP, GIF and WebP."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageMode, ImageOps, PngImagePlugin

from vicinal.errors import InputError
from vicinal.formats.decoding import decoding
from vicinal.formats.images import keys
from vicinal.formats.images.image_file import ImageFile, Resolution
from vicinal.formats.images.resolutions import SIDEWAYS, TAG_UNITS, from_pixel_size, if_stated
from vicinal.formats.images.results import Result
from vicinal.lattice.bands import Bands

_IMAGE_MODES = {"1": "L", "P": "RGB", "CMYK": "RGB"}
_WITH_ALPHA = {"L": "LA", "RGB": "RGBA"}
_MASK_MODES = {"LA": "RGBA"}
_NAME = "PNG, JPEG, BMP, GIF or WebP"
_TAGS = ExifTags.Base
_JFIF_UNITS = {1: "inch", 2: "centimeter"}
_PER_INCH = {"inch": 1, "centimeter": 2.54}
_DPI_RANGE = 1, 2**31 * 0.0254  # PNG counts whole pixels per meter


def describe(path: Path, *, as_mask: bool, as_stored: bool = False) -> ImageFile:
    with decoding(path, _NAME), _open(path) as picture:
        if as_mask and picture.format in ("JPEG", "MPO"):
            raise InputError(
                f"{path} is a JPEG, whose compression smears label values. "
                "Export the mask from its source as PNG or TIFF."
            )
        if picture.format != "MPO" and getattr(picture, "is_animated", False):
            message = f"{path} is an animation, of which only the first frame is read."
            warnings.warn(f"{message} Save a series as TIFF.", stacklevel=2)
        mode = (_MASK_MODES if as_mask else _IMAGE_MODES).get(picture.mode, picture.mode)
        if as_stored and not as_mask:
            mode = "L" if mode == "LA" else mode
        elif "transparency" in picture.info and not as_mask:
            mode = _WITH_ALPHA.get(mode, mode)
        width, height = picture.size
        palette = None
        if mode == "P":
            colors = np.reshape(picture.getpalette() or [], (-1, 3)).tolist()
            palette = dict(enumerate(map(tuple, colors)))
        if picture.getexif().get(_TAGS.Orientation) in SIDEWAYS:
            width, height = height, width
    layout = ImageMode.getmode(mode)
    dtype = np.dtype(np.uint8 if mode == "1" else layout.typestr).newbyteorder("=")
    read = partial(_read, path.absolute(), mode, dtype)
    count = len(layout.bands)
    bands = Bands(("",) * count, count >= 3, count - 1 if "A" in layout.bands else None)
    if as_stored and not as_mask:
        bands = Bands(is_rgb=bands.is_rgb)
    if count == 1:
        return ImageFile(
            str(path), (height, width), dtype, read, "YX", palette=palette, bands=bands
        )
    return ImageFile(str(path), (height, width, count), dtype, read, "YXC", bands=bands)


def _open(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=["PNG", "JPEG", "BMP", "GIF", "WEBP"])
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} has over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels, too many for {_NAME}. "
            "Save it as TIFF."
        ) from error


def _read(path: Path, mode: str, dtype: np.dtype) -> np.ndarray:
    with decoding(path, _NAME), _open(path) as picture:
        upright = ImageOps.exif_transpose(picture)
        if "A" not in mode:
            upright.info.pop("transparency", None)  # Pillow would warn that it is lost.
        return np.asarray(upright.convert(mode)).astype(dtype)


def read_resolution(path: Path) -> Resolution | None:
    with decoding(path, _NAME), _open(path) as picture:
        if picture.format == "PNG" and "dpi" not in picture.info:
            return None  # Looking for a PNG's EXIF decodes all of it.
        info, exif = picture.info, picture.getexif()
        if picture.format in ("PNG", "BMP"):
            (x, y), unit = info.get("dpi", (0, 0)), "inch"
        elif info.get("jfif_unit") in _JFIF_UNITS:
            (x, y), unit = info["jfif_density"], _JFIF_UNITS[info["jfif_unit"]]
        else:  # Pillow's own dpi would be 72 where a JPEG says nothing.
            x, y = (float(exif.get(tag, 0)) for tag in (_TAGS.XResolution, _TAGS.YResolution))
            unit = TAG_UNITS.get(exif.get(_TAGS.ResolutionUnit, 2), "none")
        return if_stated(Resolution(x, y, unit), exif.get(_TAGS.Orientation))


def write_png(path: Path, result: Result) -> None:
    picture = Image.fromarray(result.whole(result.spatial))
    if (palette := result.legend.palette(result.dtype)) is not None:
        picture.putpalette(palette.tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(keys.NAME, keys.stated(result.legend))
    picture.save(path, format="PNG", dpi=_dpi(result), pnginfo=text)


def _dpi(result: Result) -> tuple[float, ...] | None:
    source, stated = result.source, result.source.resolution
    if source.spacing and source.unit:
        stated = from_pixel_size(source.spacing[-1], source.spacing[-2], source.unit)
    if stated is None or stated.unit not in _PER_INCH:
        return None
    dpi = stated.x * _PER_INCH[stated.unit], stated.y * _PER_INCH[stated.unit]
    return dpi if all(_DPI_RANGE[0] <= each < _DPI_RANGE[1] for each in dpi) else None
