"""PNG, JPEG and BMP."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageMode, ImageOps

from vicinal.errors import InputError
from vicinal.formats.decoding import decoding
from vicinal.formats.images.image_file import ImageFile
from vicinal.lattice.bands import Bands

_IMAGE_MODES = {"1": "L", "P": "RGB", "CMYK": "RGB"}
_WITH_ALPHA = {"L": "LA", "RGB": "RGBA"}
_MASK_MODES = {"LA": "RGBA"}
_SIDEWAYS_ORIENTATIONS = (5, 6, 7, 8)
_NAME = "PNG, JPEG or BMP"


def describe(path: Path, *, as_mask: bool, as_stored: bool = False) -> ImageFile:
    with decoding(path, _NAME), _open(path) as picture:
        if as_mask and picture.format in ("JPEG", "MPO"):
            raise InputError(
                f"{path} is a JPEG, whose compression smears label values. "
                "Export the mask from its source as PNG or TIFF."
            )
        if picture.format == "PNG" and getattr(picture, "is_animated", False):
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
        if picture.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS_ORIENTATIONS:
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
        return Image.open(path, formats=["PNG", "JPEG", "BMP"])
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
