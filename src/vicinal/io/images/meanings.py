"""Turns an image's stored values into those that its metadata means, a window at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.io.images.image_file import ImageFile, Window, derived, rearranged
from vicinal.lattice.raster import Bands, Calibration

RGB = Bands(("",) * 3, is_rgb=True)
_FLOAT32_LIMIT = 3.4e38  # programs round the largest float32 to few digits
# By orientation tag: which stored axes run backwards. From 5 on, rows are shown as columns.
_REVERSED = {2: "X", 3: "YX", 4: "Y", 5: "", 6: "Y", 7: "YX", 8: "X"}


def bands_of(names: Sequence[str | None], is_rgb: bool, alpha: int | None) -> Bands:
    """Return a file's bands. A fourth one with a name of its own is no alpha, whatever its tag."""
    bands = Bands(tuple(name or "" for name in names), is_rgb, alpha)
    if bands.alpha_is_in_doubt and bands.names[3].casefold() not in ("", "a", "alpha", "mask"):
        return replace(bands, alpha=None)
    return bands


def mixed(image: ImageFile, mix: Callable[[NDArray], NDArray], bands: Bands) -> ImageFile:
    """Return an image with other ``bands``. ``mix`` computes them from all old ones (C, ...)."""
    axis = _channel_axis(image)
    shape = (*image.shape[:axis], len(bands.names), *image.shape[axis + 1 :])
    return derived(image, partial(_mixed, mix, axis), shape=shape, bands=bands)


def _mixed(mix: Callable[[NDArray], NDArray], axis: int, array: Any, window: Window) -> NDArray:
    channels = np.moveaxis(array[(*window[:axis], slice(None), *window[axis + 1 :])], axis, 0)
    return np.moveaxis(mix(channels)[window[axis]], 0, axis)


def _channel_axis(image: ImageFile) -> int:
    """Return the last axis of channels, which is that of a pixel's samples, or else -1."""
    return (image.axes or "").rfind("C")


def with_nodata(image: ImageFile, nodata: float | None) -> ImageFile:
    """Mask the value. A photograph's pixel is missing only if all of its colors have it."""
    if nodata is None:
        return image
    count = len(image.bands.names)
    if image.dtype == np.uint8 and (count == 3 or (count == 4 and image.bands.is_rgb)):
        return mixed(image, partial(_masked_colors, nodata), image.bands)
    return derived(image, partial(_masked, nodata), nodata=nodata)


def _masked(nodata: float, array: Any, window: Window) -> NDArray:
    values = array[window]
    if values.dtype == np.float32 and abs(nodata) > _FLOAT32_LIMIT:
        return np.ma.array(values, mask=values * np.sign(nodata) > _FLOAT32_LIMIT)
    with np.errstate(over="ignore"):
        return np.ma.array(values, mask=np.asarray(values) == nodata)


def _masked_colors(nodata: float, channels: NDArray) -> NDArray:
    is_missing = (np.asarray(channels[:3]) == nodata).all(axis=0)
    return np.ma.array(channels, mask=np.repeat([is_missing], len(channels), axis=0))


def with_nan(image: ImageFile) -> ImageFile:
    """Give NaN for what is masked, in floats that hold each integer of up to 32 bits exactly."""
    dtype = np.result_type(image.dtype, np.float32)
    return derived(image, partial(_with_nan, dtype), dtype=dtype)


def _with_nan(dtype: np.dtype, array: Any, window: Window) -> NDArray:
    return np.ma.filled(array[window].astype(dtype), np.nan)


def without_alpha(image: ImageFile) -> ImageFile:
    """Mask what is transparent, and drop the alpha channel, unless that may be a measurement."""
    bands = image.bands
    if bands.alpha is None or bands.alpha_is_in_doubt or image.axes is None:
        return image
    names = (*bands.names[: bands.alpha], *bands.names[bands.alpha + 1 :])
    return mixed(image, partial(_visible, bands.alpha), Bands(names, bands.is_rgb))


def _visible(alpha: int, channels: NDArray) -> NDArray:
    is_clear = np.repeat([np.asarray(channels[alpha]) == 0], len(channels) - 1, axis=0)
    return np.ma.array(channels[np.arange(len(channels)) != alpha], mask=is_clear)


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


def calibrated(image: ImageFile, calibration: Calibration) -> ImageFile:
    """Apply each channel's scale and offset. A scale that is 0 or not finite is ignored."""
    steps = tuple(step if step[0] and np.isfinite(step).all() else (1, 0) for step in calibration)
    if set(steps) <= {(1, 0)}:
        return image
    return _rescaled(image, steps, np.result_type(image.dtype, np.float32))


def inverted(image: ImageFile, bits: int, black: float = 1.0) -> ImageFile:
    """Invert gray values in which zero is white. The value of ``black`` is needed for floats."""
    black = {"f": black, "i": -1}.get(image.dtype.kind, 2**bits - 1)
    count, alpha = len(image.bands.names), image.bands.alpha
    steps = tuple((1, 0) if channel == alpha else (-1, black) for channel in range(count))
    return _rescaled(image, steps, image.dtype)


def _rescaled(image: ImageFile, steps: Calibration, dtype: np.dtype) -> ImageFile:
    compute = partial(_scaled, np.array(steps, float), _channel_axis(image), dtype)
    return derived(image, compute, dtype=dtype, bands=replace(image.bands, calibration=steps))


def _scaled(steps: NDArray, axis: int, dtype: np.dtype, array: Any, window: Window) -> NDArray:
    if len(steps) > 1:
        steps = steps[window[axis]].reshape(-1, *[1] * (len(window) - axis - 1), 2)
    with np.errstate(over="ignore"):  # under a mask
        return (array[window] * steps[..., 0] + steps[..., 1]).astype(dtype)


def upright(image: ImageFile, orientation: int) -> ImageFile:
    """Turn the image as a viewer does, by a TIFF's orientation tag."""
    axes = str(image.axes)
    if orientation not in _REVERSED or not {"Y", "X"} <= {*axes}:
        return image
    swapped = axes.translate(str.maketrans("YX", "XY")) if orientation >= 5 else axes
    order = [at if a == axes[at] else axes.index(a) for at, a in enumerate(swapped)]
    spatial = [at for at, letter in enumerate(axes) if letter in "ZYX"]
    spacing = image.spacing and tuple(image.spacing[spatial.index(order[at])] for at in spatial)
    flipped = [axes.index(letter) for letter in _REVERSED[orientation]]
    unturned = image.shape[axes.index("Y")], image.shape[axes.index("X")]
    view = rearranged(image, order, axes, flipped)
    return replace(view, spacing=spacing, unturned=unturned, orientation=orientation)
