"""Reads PNG, JPEG, BMP, GIF and WebP through Pillow, and writes PNG."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import ExifTags, Image, ImageMode, ImageOps, JpegImagePlugin, PngImagePlugin

from vicinal.errors import InputError
from vicinal.io.decoding import decoding
from vicinal.io.images.image_file import (
    SIDEWAYS,
    TAG_UNITS,
    ImageFile,
    Resolution,
    Window,
    Windowed,
    upright,
)
from vicinal.io.images.results import LEGEND_NAME, OutputImage, StoredLegend
from vicinal.lattice.raster import Bands

_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}  # by a PNG's color type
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


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    with decoding(path, _NAME), _open(path) as picture:
        yield picture


def describe(path: Path, *, as_mask: bool) -> ImageFile:
    with opened(path) as picture:
        mode = mode_for(path, picture, as_mask)
        clear = None if as_mask else picture.info.get("transparency")  # the transparent color
        image = in_mode(path, picture, mode if clear is None else _WITH_ALPHA.get(mode, mode))
        count = _deep_channels(path, clear) if picture.format == "PNG" else 0
    if not count:
        return image
    # Pillow would cut 16-bit colors to 8 bits.
    if "T" in str(image.axes):
        raise InputError(
            f"{path} is an animation in 16-bit color, which Vicinal doesn't read. Save it as TIFF."
        )
    read = partial(_read_deep, path.absolute(), clear, image.orientation)
    dtype = np.dtype(np.uint8 if as_mask and _are_bytes(read(np.uint16)) else np.uint16)
    image = replace(image, shape=(*image.shape[:2], count), axes="YXC", bands=_bands(count))
    return replace(image, dtype=dtype, read=partial(read, dtype))


def mode_for(path: Path, picture: Image.Image, as_mask: bool) -> str:
    """Return the mode to read it in, but for any transparent color."""
    if as_mask and picture.format in ("JPEG", "MPO"):
        raise InputError(
            f"{path} is a JPEG, whose compression smears label values. "
            "Export the mask from its source as PNG or TIFF."
        )
    if picture.format == "GIF" and len(_frames(picture)) > 1:
        return "RGB"  # Each frame may have a palette of its own.
    return (_MASK_MODES if as_mask else _IMAGE_MODES).get(picture.mode, picture.mode)


def in_mode(path: Path, picture: Image.Image, mode: str) -> ImageFile:
    """Describe the picture as Pillow converts it to ``mode``, and turns it upright."""
    frames, palette = _frames(picture), None
    if mode == "P":
        colors = np.reshape(picture.getpalette() or [], (-1, 3)).tolist()
        palette = dict(enumerate(map(tuple, colors)))
    orientation = picture.getexif().get(_TAGS.Orientation, 1)
    layout = ImageMode.getmode(mode)
    dtype = np.dtype(np.uint8 if mode == "1" else layout.typestr).newbyteorder("=")
    shape: tuple[int, ...] = picture.size if orientation in SIDEWAYS else picture.size[::-1]
    axes, count = "YX", len(layout.bands)
    if count > 1:
        shape, axes = (*shape, count), "YXC"
    read: Any = partial(_read, path.absolute(), mode, dtype)
    if frames != range(1):
        shape, axes = (len(frames), *shape), f"T{axes}"
        fetch = partial(_fetch_frames, path.absolute(), frames, mode, dtype)
        read = partial(Windowed, shape, dtype, fetch)
    image = ImageFile(str(path), shape, dtype, read, axes, palette=palette, bands=_bands(count))
    return replace(image, orientation=orientation, is_upright=LEGEND_NAME in picture.info)


def _frames(picture: Image.Image) -> range:
    # A stereo or HDR photograph's further pictures are no frames.
    count = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
    # An APNG may start with a still for old viewers.
    return range(1 if picture.info.get("default_image") else 0, count)


def _bands(count: int) -> Bands:
    return Bands(("",) * count, is_rgb=count >= 3, alpha=count - 1 if count in (2, 4) else None)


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
        _check_png(data)
    if data.startswith(b"GIF") and b"\0;" not in data.rstrip(b"\0")[-16:]:
        raise ValueError("it ends before its last frame does")
    return data


def _check_png(data: bytes) -> None:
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


def _values(picture: Image.Image, mode: str, dtype: np.dtype) -> NDArray:
    turned = ImageOps.exif_transpose(picture)
    if "A" not in mode:
        turned.info.pop("transparency", None)  # Pillow would warn that it is lost.
    return np.asarray(turned.convert(mode)).astype(dtype)


def _read(path: Path, mode: str, dtype: np.dtype) -> NDArray:
    with decoding(path, _NAME), _open(path, _checked(path)) as picture:
        return _values(picture, mode, dtype)


def _deep_channels(path: Path, clear: Any) -> int:
    """Count the channels of a 16-bit PNG that has several, and return 0 for any other PNG."""
    with path.open("rb") as file:
        *_, bits, kind = _HEADER.unpack(file.read(_HEADER.size))
    count = _SAMPLES[kind] + (clear is not None)
    return count if bits == 16 and count > 1 else 0


def _read_deep(path: Path, clear: Any, orientation: int, dtype: DTypeLike) -> NDArray:
    """Return (height, width, channels), with an alpha for the color that is ``clear``, if any."""
    with decoding(path, _NAME):
        data = _checked(path)
        *_, kind = _HEADER.unpack_from(data)
        values = np.atleast_3d(imagecodecs.png_decode(data))[..., : _SAMPLES[kind]]
        if clear is not None:
            values = np.dstack([values, (values != clear).any(axis=-1) * np.uint16(65535)])
    stored = ImageFile(str(path), values.shape, values.dtype, lambda: values, "YXC")
    return np.asarray(upright(stored, orientation).read(), dtype)


def _are_bytes(mask: NDArray) -> bool:
    """Tell whether its colors are 8-bit ones: as they are, or stretched as editors do."""
    colors, alpha = np.split(mask, [1 if mask.shape[-1] == 2 else 3], axis=-1)
    return bool(colors.max() < 256 or not (colors % 257).any()) and not (alpha % 257).any()


def _fetch_frames(path: Path, frames: range, mode: str, dtype: np.dtype, window: Window) -> NDArray:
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


@lru_cache(maxsize=1)
def _animation(path: Path, version: int) -> Image.Image:
    """Keep it open. A frame is drawn over the last, so starting anew would decode them all."""
    return _open(path, _checked(path))


def read_resolution(path: Path) -> Resolution | None:
    with opened(path) as picture:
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
        return Resolution(x, y, unit).as_shown(exif.get(_TAGS.Orientation))


def read_legend(path: Path) -> StoredLegend:
    with opened(path) as picture:
        return StoredLegend.parse(picture.info.get(LEGEND_NAME))


def write_png(path: Path, result: OutputImage) -> None:
    picture = Image.fromarray(result.whole(result.spatial))
    if (palette := result.legend.palette(result.dtype)) is not None:
        picture.putpalette(palette.tobytes())
    text = PngImagePlugin.PngInfo()
    text.add_text(LEGEND_NAME, result.legend.to_json())
    picture.save(path, format="PNG", dpi=_dpi(result), pnginfo=text)


def _dpi(result: OutputImage) -> tuple[float, ...] | None:
    source, stated = result.source, result.source.resolution
    if source.spacing and source.unit:
        stated = Resolution.from_pixel_size(source.spacing[-1], source.spacing[-2], source.unit)
    if stated is None or stated.unit not in _PER_INCH:
        return None
    dpi = stated.x * _PER_INCH[stated.unit], stated.y * _PER_INCH[stated.unit]
    return dpi if all(_DPI_RANGE[0] <= each < _DPI_RANGE[1] for each in dpi) else None
