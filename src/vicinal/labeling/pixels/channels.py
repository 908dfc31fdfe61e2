"""Which of an image's channels are the model's: by their names, without alpha, or as one gray."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.lattice.axes import Axes
from vicinal.lattice.bands import Bands, Selection, is_gray
from vicinal.lattice.geometry import tiles
from vicinal.lattice.raster import Raster

_RGB = ("red", "green", "blue")
_SURVEYED_TILES = 16  # of each image
_OPAQUE_SHARE = 0.9  # of what is visible; the rest may be soft edges
_FEWEST_STEPS = 1024  # of float32, across the middle half of a channel's values


def new_schema(images: Sequence[Raster], layouts: Sequence[Axes]) -> ImageSchema:
    """Return a schema with the training images' axes and channels."""
    pairs = list(zip(images, layouts, strict=True))
    stated = [_bands(*pair) for pair in pairs]
    doubtful = [pair for pair in pairs if _may_be_rgba(*pair)]
    is_measured = bool(doubtful) and _fourth_is_measured(doubtful)
    if is_measured and (called := [i.name for i, its in doubtful if _bands(i, its).is_rgb]):
        _warn(
            f"{called[0]} calls its fourth band alpha, as GDAL and tifffile do by default. It "
            "isn't just opaque or clear, so the model reads it as a channel, in all images."
        )
    kept = []
    for (image, axes), bands in zip(pairs, stated, strict=True):
        alpha = (None if is_measured else 3) if _may_be_rgba(image, axes) else bands.alpha
        kept.append([channel for channel in range(axes.channels) if channel != alpha])
    counts, count, letters = {len(each) for each in kept}, len(kept[0]), layouts[0].letters
    are_pictures = counts == {3} and all(bands.is_rgb for bands in stated)
    gray_as_rgb = are_pictures and all(_shows_gray(*pair) for pair in pairs)
    if counts == {1, 3} or gray_as_rgb:
        letters, count = layouts[0].spatial, 1
    color = count == 3 and all(image.dtype == np.uint8 for image in images)
    names = [
        (image.name, tuple(bands.names[channel] for channel in channels))
        for image, bands, channels in zip(images, stated, kept, strict=True)
        if bands.names and len(channels) == count
    ]
    origin = _origin(*pairs[0], kept[0][:count])
    schema = ImageSchema(letters, count, color, None, [], origin=origin, gray_as_rgb=gray_as_rgb)
    return replace(schema, channel_names=_shared_names(names))


def selection(
    image: Raster, axes: Axes, schema: ImageSchema, others: str, refuses: bool = True
) -> Selection:
    """Match an image's channels to the model's, which the ``others`` in a message have.

    Unless it ``refuses``, channels whose order the names don't tell are taken as they come.
    """
    bands = _bands(image, axes)
    may_be_data = bands.alpha_is_in_doubt or not schema.knows_bands
    takes_all = axes.channels == schema.channels and may_be_data
    alpha = None if takes_all else bands.alpha
    channels = tuple(channel for channel in range(axes.channels) if channel != alpha)
    if bands.names and schema.knows_bands:
        names = {channel: bands.names[channel] for channel in channels}
        channels = _by_name(image, names, schema, others, refuses)
    if len(channels) == 4 and (schema.color or (schema.channels == 1 and not bands.names)):
        if bands.names and not bands.is_rgb and schema.knows_bands and refuses:
            raise InputError(
                f"{image.name} has four bands, and doesn't say which are colors, but {others} "
                "three colors. Save those three in the model's order, or call them red, green and "
                "blue."
            )
        if bands.names:
            _warn(f"{image.name} has a fourth band, which is left out: {others} three colors.")
        channels = channels[:3]
    if len(channels) == schema.channels:
        return Selection(channels, alpha, schema.origin)
    if len(channels) == 3 and schema.channels == 1:
        complaint = f"{image.name} is in color, with 3 channels that differ, but {others} " + (
            "gray pictures, so it gets their mean. If color matters, train on such images too."
            if schema.gray_as_rgb
            else "1. Convert it to gray, or fit a model to color images alone."
        )
        return Selection(channels, alpha, schema.origin, complaint, schema.gray_as_rgb)
    raise InputError(
        f"{image.name} has {len(channels)} channel(s){' and alpha' * (alpha is not None)} when "
        f"read as {axes.letters}, but {others} {schema.channels}. Convert it, or name its axes if "
        "they are misread."
    )


def _bands(image: Raster, axes: Axes) -> Bands:
    """Return what the file says, unless the user has called another axis the channels."""
    return image.bands if len(image.bands.names) == axes.channels else Bands()


def _may_be_rgba(image: Raster, axes: Axes) -> bool:
    bands = _bands(image, axes)
    return bands.alpha_is_in_doubt if bands.names else (axes.channels, image.dtype) == (4, np.uint8)


def _pieces(image: Raster, axes: Axes, most: int | None = None) -> Iterator[NDArray]:
    array, boxes = image.read(), tiles(axes.lattice)
    return (axes.read(array, box) for box in boxes[:: -(-len(boxes) // (most or len(boxes)))])


def _fourth_is_measured(images: Sequence[tuple[Raster, Axes]]) -> bool:
    """Learn from all training images what no metadata tells. The model keeps the answer."""
    visible = opaque = 0
    for image, axes in images:
        full: Any = np.iinfo(image.dtype).max if image.dtype.kind in "iu" else (1, 255)
        for piece in _pieces(image, axes, _SURVEYED_TILES):
            fourth = np.ma.filled(piece[3], 0)
            visible += int(np.count_nonzero(fourth))
            opaque += int(np.isin(fourth, full).sum())
    return opaque <= _OPAQUE_SHARE * visible


def _origin(image: Raster, axes: Axes, channels: list[int]) -> tuple[float, ...]:
    """Return a low value of each channel that float32 would blur, such as integers past 2**24."""
    if np.can_cast(image.dtype, np.float32):
        return ()
    pieces = [
        np.ma.filled(piece[channels].astype(float), np.nan) for piece in _pieces(image, axes, 2)
    ]
    origin = []
    for values in np.hstack([piece.reshape(len(channels), -1) for piece in pieces]):
        distinct = np.unique(values[np.abs(values) < np.finfo(np.float32).max]).tolist() or [0.0]
        low, high = distinct[len(distinct) // 4], distinct[len(distinct) * 3 // 4]
        is_blurred = 0 < high - low < _FEWEST_STEPS * np.spacing(np.float32(abs(low)))
        origin.append(low if is_blurred else 0.0)
    return tuple(origin) if any(origin) else ()


def _shows_gray(image: Raster, axes: Axes) -> bool:
    return all(is_gray(Selection((0, 1, 2)).of(piece)) for piece in _pieces(image, axes))


def _shared_names(images: Sequence[tuple[str, tuple[str, ...]]]) -> tuple[str, ...]:
    """Return the first names found, unless each image has others, such as its date."""
    named = [(image, names) for image, names in images if any(names)]
    for image, names in named[1:]:
        if not {*_keys(names)} & {*_keys(named[0][1])} - {""}:
            _warn(
                f"{image} calls its channels {_listed(names)}, but {named[0][0]} "
                f"{_listed(named[0][1])}. The model goes by their order alone."
            )
            return ()
    return named[0][1] if named else ()


def _by_name(
    image: Raster, names: dict[int, str], schema: ImageSchema, others: str, refuses: bool
) -> tuple[int, ...]:
    """Return the channels in the model's order, or in their own where names don't tell."""
    channels, own = tuple(names), _keys(list(names.values()))
    expected = schema.channel_names
    if not expected and schema.color and {*_RGB} <= {*own}:
        expected = _RGB
    wanted = _keys(expected)
    if wanted and all(key and own.count(key) == wanted.count(key) == 1 for key in wanted):
        return tuple(channels[own.index(key)] for key in wanted)
    conflict = f"{image.name} has the channels {_listed([*names.values()])}, but {others} "
    conflict += _listed(expected)
    unlike = [(key, its) for key, its in zip(own, wanted, strict=False) if key and key != its]
    if any(key in wanted for key, _ in unlike) or (any(own) and len(own) < len(wanted)):
        raise InputError(f"{conflict}. Give it those channels, or name them alike.")
    if refuses and len(own) == len(wanted) and sum(bool(its) for _, its in unlike) > 1:
        raise InputError(
            f"{conflict}, so it is unknown which is which. Name them alike. If they are the same, "
            "in that order, predict with --allow-unfamiliar (in Python, allow_unfamiliar=True)."
        )
    if len(own) == len(wanted) and any(its for _, its in unlike):
        _warn(f"{conflict}. They are taken to be the same, in that order.")
    return channels


def _keys(names: Sequence[str]) -> list[str]:
    return [name.strip().casefold() for name in names]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name) if name else "(no name)" for name in names)


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)
