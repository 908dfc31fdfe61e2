"""Makes one image of the files of its stains or bands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.io.images.image_file import (
    READ_WHOLE,
    ImageFile,
    Window,
    Windowed,
    lazily_derived,
    rearranged,
    to_ground,
    without_alpha,
)
from vicinal.lattice.raster import Bands

_APART = 0.5  # of the finest pixel, by which the corners of two bands may differ


def joined(name: str, parts: Mapping[str, ImageFile]) -> ImageFile:
    """Return an image whose channels are the ``parts``, by their stains, on the finest one's grid.

    A band of a map may be coarser by a whole factor, as Sentinel-2's are. Its pixels are repeated.
    """
    images = [_channels_first(without_alpha(part)) for part in parts.values()]
    finest = int(np.argmax([prod(image.shape[1:]) for image in images]))
    model = list(parts.values())[finest]
    images = [
        _on_grid(image, images[finest], part, model)
        for image, part in zip(images, parts.values(), strict=True)
    ]
    names = [
        stain if image.shape[0] == 1 else f"{stain}_{channel + 1}"
        for stain, image in zip(parts, images, strict=True)
        for channel in range(image.shape[0])
    ]
    shape = (len(names), *images[finest].shape[1:])
    dtype = np.result_type(*(image.dtype for image in images))
    read = partial(_read, [image.read for image in images], shape, dtype)
    own = {"name": name, "shape": shape, "dtype": dtype, "axes": images[finest].axes, "read": read}
    return replace(model, **own, bands=Bands(tuple(names)), nodata=None)  # type: ignore[arg-type]


def on_grid_of(mask: ImageFile, image: ImageFile) -> ImageFile:
    """Return a mask that may be coarser than its image, like a band, with that image's pixels."""
    enlarged = _on_grid(_channels_first(mask), _channels_first(image), mask, image)
    return rearranged(enlarged, list(range(1, len(enlarged.shape))), str(enlarged.axes)[1:])


def _channels_first(image: ImageFile) -> ImageFile:
    axes = image.axes or "ZYX"[-len(image.shape) :]
    if len(axes) != len(image.shape):
        raise InputError(f"{image.name} doesn't name its {len(image.shape)} axes. Give --axes.")
    spatial = [axis for axis, letter in enumerate(axes) if letter != "C"]
    order = [axes.index("C") if "C" in axes else None, *spatial]
    return rearranged(image, order, "C" + axes.replace("C", ""))


def _on_grid(image: ImageFile, finest: ImageFile, part: ImageFile, model: ImageFile) -> ImageFile:
    """``image`` and ``finest`` are the ``part`` and the ``model`` with their channels first."""
    shape = finest.shape[1:]
    remedy = "Give only files of one image, and warp those of a map to one grid first."
    is_map = to_ground(part.georeference) is not None and to_ground(model.georeference) is not None
    if is_map and len(shape) == 2 and not _have_the_same_corners(image, finest):
        raise InputError(f"{image.name} doesn't cover the same ground as {finest.name}. {remedy}")
    if (image.axes, image.shape[1:]) == (finest.axes, shape):
        return image
    if image.axes != finest.axes or not is_map or np.any(np.remainder(shape, image.shape[1:])):
        raise InputError(
            f"{part.name} has the shape {part.shape}, but {model.name} has {model.shape}. {remedy}"
        )
    factors = [1, *np.floor_divide(shape, image.shape[1:]).tolist()]
    return lazily_derived(image, partial(_repeated, factors), shape=(image.shape[0], *shape))


def _have_the_same_corners(image: ImageFile, finest: ImageFile) -> bool:
    ours, theirs = to_ground(image.georeference), to_ground(finest.georeference)
    assert ours is not None and theirs is not None
    to_finest = np.linalg.solve(theirs, ours)
    (height, width), (its_height, its_width) = image.shape[1:], finest.shape[1:]
    corners = to_finest @ np.transpose([(0, 0, 1), (width, 0, 1), (0, height, 1)])
    return bool(np.abs(corners[:2] - [(0, its_width, 0), (0, 0, its_height)]).max() < _APART)


def _repeated(factors: Sequence[int], array: Any, window: Window) -> NDArray:
    pairs = list(zip(window, factors, strict=True))
    values = array[tuple(slice(side.start // n, -(-side.stop // n)) for side, n in pairs)]
    return values[np.ix_(*(np.arange(s.start, s.stop) // n - s.start // n for s, n in pairs))]


def _read(reads: Sequence[Callable[[], Any]], shape: tuple[int, ...], dtype: np.dtype) -> Any:
    array = Windowed(shape, dtype, partial(_stacked, [read() for read in reads], dtype))
    return array[...] if prod(shape) * dtype.itemsize <= READ_WHOLE else array


def _stacked(arrays: Sequence[Any], dtype: np.dtype, window: Window) -> NDArray:
    pieces = [array[(slice(None), *window[1:])] for array in arrays]
    concatenate = np.ma.concatenate if any(map(np.ma.isMA, pieces)) else np.concatenate
    return concatenate(pieces)[window[0]].astype(dtype, copy=False)
