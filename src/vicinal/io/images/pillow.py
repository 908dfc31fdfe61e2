"""PNG, JPEG, BMP, GIF and WebP."""

import struct
import zlib
from dataclasses import replace
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageMode, ImageOps, JpegImagePlugin, PngImagePlugin

from vicinal.errors import InputError
from vicinal.io.decoding import decoding
from vicinal.io.images import results as keys
from vicinal.io.images.image_file import (
    SIDEWAYS,
    TAG_UNITS,
    ImageFile,
    Resolution,
    Window,
    Windowed,
    from_pixel_size,
    if_stated,
)
from vicinal.io.images.meanings import upright
from vicinal.io.images.results import Result
from vicinal.lattice.raster import Bands

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by color type
_HEADER = struct.Struct(">16xIIBB")  # width, height, bits and color type
_PIECE = 2**14  # bytes, which inflate to at most a thousand times that
_IMAGE_MODES = {"1": "L", "P": "RGB", "CMYK": "RGB"}
_WITH_ALPHA = {"L": "LA", "RGB": "RGBA"}
_MASK_MODES = {"LA": "RGBA"}
_NAME = "PNG, JPEG, BMP, GIF or WebP"
_TAGS = ExifTags.Base
_JFIF_UNITS = {1: "inch", 2: "centimeter"}
_PER_INCH = {"inch": 1, "centimeter": 2.54}
_DPI_RANGE = 1, 2**31 * 0.0254  # PNG counts whole pixels per meter
_SEEKING = Lock()


def check_complete(data: bytes) -> None:
    """Raise if a chunk is cut or changed, or if there are fewer rows than the header says."""
    width, height, bits, kind = _HEADER.unpack_from(data)
    missing = height * (1 + -(-width * bits * _SAMPLES[kind] // 8))  # or more, if interlaced
    view, start, name, stream = memoryview(data), 8, b"", zlib.decompressobj()
    while name != b"IEND":
        end = start + 8 + int.from_bytes(view[start : start + 4])
        if end + 4 > len(data):
            raise ValueError("it ends before its last chunk does")
        name = data[start + 4 : start + 8]
        if zlib.crc32(view[start + 4 : end]) != int.from_bytes(view[end : end + 4]):
            if name in (b"IDAT", b"fdAT"):
                raise ValueError("its pixels don't match their checksum")
        elif name == b"IDAT":
            for at in range(start + 8, end, _PIECE):
                missing -= len(stream.decompress(view[at : min(at + _PIECE, end)]))
        start = end + 4
    if missing > 0:
        raise ValueError(f"it holds fewer than the {height} rows that it states")


def deep_samples(path: Path, has_clear_color: bool) -> int:
    """Count the channels of a 16-bit file that has several, and return 0 for any other."""
    with path.open("rb") as file:
        *_, bits, kind = _HEADER.unpack(file.read(_HEADER.size))
    count = _SAMPLES[kind] + has_clear_color
    return count if bits == 16 and count > 1 else 0


def decode_deep(data: bytes, clear: Any) -> NDArray:
    """Return (height, width, channels), with an alpha for the color that is ``clear``, if any."""
    values = np.atleast_3d(imagecodecs.png_decode(data))[
        ..., : _SAMPLES[_HEADER.unpack_from(data)[3]]
    ]
    if clear is None:
        return values
    return np.dstack([values, (values != clear).any(axis=-1) * np.uint16(65535)])


def describe(path: Path, *, as_mask: bool, as_stored: bool = False) -> ImageFile:
    with decoding(path, _NAME), _open(path) as picture:
        if as_mask and picture.format in ("JPEG", "MPO"):
            raise InputError(
                f"{path} is a JPEG, whose compression smears label values. "
                "Export the mask from its source as PNG or TIFF."
            )
        # A stereo or HDR photograph's further pictures are no frames.
        frames = range(1 if picture.format == "MPO" else getattr(picture, "n_frames", 1))
        frames = frames[bool(picture.info.get("default_image")) :]  # a still for old viewers
        is_animated, mode = frames != range(1), _mode(picture, len(frames), as_mask, as_stored)
        palette = None
        if mode == "P":
            colors = np.reshape(picture.getpalette() or [], (-1, 3)).tolist()
            palette = dict(enumerate(map(tuple, colors)))
        orientation = picture.getexif().get(_TAGS.Orientation, 1)
        sides = picture.size if orientation in SIDEWAYS else picture.size[::-1]
        clear = None if as_mask else picture.info.get("transparency")
        deep = picture.format == "PNG" and not as_stored and deep_samples(path, clear is not None)
        is_upright = keys.NAME in picture.info
    layout = ImageMode.getmode(mode)
    dtype = np.dtype(np.uint8 if mode == "1" else layout.typestr).newbyteorder("=")
    read: Any = partial(_read, path.absolute(), mode, dtype)
    count = deep or len(layout.bands)
    if deep and is_animated:
        raise InputError(
            f"{path} is an animation in 16-bit color, which Vicinal doesn't read. Save it as TIFF."
        )
    if deep:
        dtype, read = np.dtype(np.uint16), partial(_read_deep, path.absolute(), clear, orientation)
    bands = Bands(("",) * count, count >= 3, count - 1 if count in (2, 4) else None)
    if as_stored and not as_mask:
        bands = Bands(is_rgb=bands.is_rgb)
    shape = (*[len(frames)] * is_animated, *sides, *[count] * (count > 1))
    if is_animated:
        read = partial(
            Windowed, shape, dtype, partial(_fetch, path.absolute(), frames, mode, dtype)
        )
    axes = "T" * is_animated + "YX" + "C" * (count > 1)
    image = ImageFile(str(path), shape, dtype, read, axes, palette=palette, bands=bands)
    if deep and as_mask and _are_bytes(read()):
        image = replace(image, dtype=np.dtype(np.uint8), read=partial(_narrowed, read))
    return replace(image, orientation=orientation, is_upright=is_upright)


def _mode(picture: Image.Image, n_frames: int, as_mask: bool, as_stored: bool) -> str:
    mode = (_MASK_MODES if as_mask else _IMAGE_MODES).get(picture.mode, picture.mode)
    if picture.format == "GIF" and n_frames > 1:
        mode = "RGB"  # Each frame may have a palette of its own.
    if as_mask:
        return mode
    if as_stored:
        return "L" if mode == "LA" else mode
    return _WITH_ALPHA.get(mode, mode) if "transparency" in picture.info else mode


def _open(path: Path, data: bytes | None = None) -> Image.Image:
    try:
        source = path if data is None else BytesIO(data)
        return Image.open(source, formats=["PNG", "JPEG", "BMP", "GIF", "WEBP"])
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} has over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels, too many for {_NAME}. "
            "Save it as TIFF."
        ) from error
    except Image.UnidentifiedImageError:
        with path.open("rb") as file:
            if file.read(2) == b"\xff\xd8":
                file.seek(0)
                JpegImagePlugin.JpegImageFile(file)  # Its error says why, such as 12 bits.
        raise


def _checked(path: Path) -> bytes:
    """Return the file's bytes, unless it is cut in a way that Pillow would pass over."""
    data = path.read_bytes()
    if data.startswith(b"\x89PNG"):
        check_complete(data)
    if data.startswith(b"GIF") and b"\0;" not in data.rstrip(b"\0")[-16:]:
        raise ValueError("it ends before its last frame does")
    return data


def _values(picture: Image.Image, mode: str, dtype: np.dtype) -> np.ndarray:
    turned = ImageOps.exif_transpose(picture)
    if "A" not in mode:
        turned.info.pop("transparency", None)  # Pillow would warn that it is lost.
    return np.asarray(turned.convert(mode)).astype(dtype)


def _read(path: Path, mode: str, dtype: np.dtype) -> np.ndarray:
    with decoding(path, _NAME), _open(path, _checked(path)) as picture:
        return _values(picture, mode, dtype)


def _read_deep(path: Path, clear: Any, orientation: int) -> np.ndarray:
    with decoding(path, _NAME):
        values = decode_deep(_checked(path), clear)
    stored = ImageFile(str(path), values.shape, values.dtype, lambda: values, "YXC")
    return upright(stored, orientation).read()[...]


def _are_bytes(mask: np.ndarray) -> bool:
    """Tell whether its colors are 8-bit ones: as they are, or stretched as editors do."""
    colors, alpha = np.split(mask, [1 if mask.shape[-1] == 2 else 3], axis=-1)
    return bool(colors.max() < 256 or not (colors % 257).any()) and not (alpha % 257).any()


def _narrowed(read: Any) -> np.ndarray:
    return read().astype(np.uint8)


def _fetch(path: Path, frames: range, mode: str, dtype: np.dtype, window: Window) -> np.ndarray:
    values = []
    with decoding(path, _NAME), _SEEKING:
        version = path.stat().st_mtime_ns
        if _animation(path, version).tell() > frames.start + window[0].start:
            _animation.cache_clear()  # Pillow can fail to rewind an APNG.
        picture = _animation(path, version)
        try:
            for frame in frames[window[0]]:
                picture.seek(frame)
                values.append(_values(picture, mode, dtype)[window[1:]])
        except Exception:
            _animation.cache_clear()  # It would go on from a half-drawn frame.
            raise
    return np.array(values, dtype)


@lru_cache(maxsize=1)  # A frame is drawn over the last, so starting anew would decode them all.
def _animation(path: Path, version: int) -> Image.Image:
    return _open(path, _checked(path))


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
