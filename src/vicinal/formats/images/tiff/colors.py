"""A TIFF's palette or other color space, as RGB."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import skimage
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC

from vicinal.formats.images.image_file import ImageFile, derived
from vicinal.formats.images.meanings import mixed
from vicinal.formats.images.windowed import Window
from vicinal.lattice.bands import Bands

RGB = Bands(("",) * 3, is_rgb=True)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.JPEG2000)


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
