"""The images that a model is for, and how another one's axes and channels are matched to them."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.features import Features
from vicinal.labeling.pixels.scaling import ImageScaling
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import tiles
from vicinal.lattice.planes import Planes
from vicinal.lattice.raster import MICROMETERS, Bands, ChannelSelection, PixelSize, Raster, is_gray
from vicinal.lattice.scales import ScaleSpace
from vicinal.settings import as_list, number

MOST_CHANNELS = 1024
_PLAIN_AXES = {2: "YX", 3: "ZYX"}
_RGB = ("red", "green", "blue")
_SURVEYED_TILES = 16  # of each image
_OPAQUE_SHARE = 0.9  # of what is visible; the rest may be soft edges
_FEWEST_STEPS = 1024  # of float32, across the middle half of a channel's values


@saved_as("image")
@dataclass(frozen=True, eq=False)
class ImageSchema:
    """The images that a model was fitted to, and how such an image becomes planes.

    Attributes
    ----------
    color
        Whether the channels are red, green and blue.
    spacing, pixel_size, unit
        In the order ZYX. Images are resampled to the pixel size, if there is one.
    channel_names
        One for each channel, "" for some, or none at all.
    origin
        What is subtracted from each channel, if values lie too far from 0 for float32.
    gray_as_rgb
        The training images were gray pictures in RGB. The model has one channel, but takes any RGB.
    scaling, absolute, knows_bands
        The first release's models have no scaling, and use each image's `Moments`. Some also have
        planes of the absolute intensities. They heed neither the names of bands nor alpha.
    chosen, stored_channels
        The channels that the model looks at, from 0, if those aren't all of so many.
    levels, frames
        Older files hold these, but nothing reads them.
    """

    axes: str
    channels: int
    color: bool
    spacing: tuple[float, ...] | None
    features: list[Features]
    absolute: bool = False
    levels: NDArray | None = None
    channel_names: tuple[str, ...] = ()
    knows_bands: bool = True
    origin: tuple[float, ...] = ()
    scaling: ImageScaling | None = None
    frames: NDArray | None = None
    gray_as_rgb: bool = False
    pixel_size: tuple[float, ...] | None = None
    unit: str | None = None
    chosen: tuple[int, ...] = ()
    stored_channels: int = 0

    def __post_init__(self) -> None:
        measured = 1 if self.color else self.channels
        if (
            (self.levels is not None and self.levels.shape != (2, 2, self.channels))
            or (self.scaling is not None and len(self.scaling.channels) != measured)
            or (self.frames is not None and self.frames.shape != (2, 3))
        ):
            raise ValueError("its levels are inconsistent")
        for values, kind in (self.channel_names, str), (self.origin, float):
            if values and (len(values), {*map(type, values)}) != (self.channels, {kind}):
                raise ValueError("its channels are inconsistent")
        if self.chosen and not (
            len(self.chosen) == self.channels
            and set(self.chosen) <= set(range(min(self.stored_channels, MOST_CHANNELS)))
        ):
            raise ValueError("its chosen channels are inconsistent")
        if self.pixel_size is not None:
            steps = [number("A pixel size", step, 1e-30) for step in self.pixel_size]
            if len(steps) != self.ndim or self.unit not in (None, *MICROMETERS):
                raise ValueError("its pixel size is inconsistent")

    @property
    def scale(self) -> PixelSize | None:
        return None if self.pixel_size is None else PixelSize(self.pixel_size, self.unit)

    @property
    def image_channels(self) -> int:
        """How many channels the training images had."""
        return self.stored_channels or self.channels

    @property
    def scaling_name(self) -> str:
        return "fixed" if self.scaling and self.scaling.fixed else "image"

    @property
    def ndim(self) -> int:
        return len(self.axes.replace("C", ""))

    def planes(self, scaled: ScaleSpace) -> list[Planes]:
        return [planes for each in self.features for planes in each._planes(scaled, self.color)]

    def axes_of(self, image: Raster, given: str | None) -> Axes:
        """Return the axes of an image to label, after checking that it suits the model."""
        letters = given or image.axes or self._letters_for(image)
        axes = None if letters is None else Axes.checked(letters, image)
        if axes is None or len(axes.spatial) != self.ndim:
            raise InputError(
                f"{image.name} has shape {image.shape}, but the model is for {self.ndim}-D images "
                f"with the axes {self.axes}. Give an image like those."
            )
        return axes

    def _letters_for(self, image: Raster) -> str | None:
        """Name an image's axes: its channels are where their number is the model's."""
        spatial = self.axes.replace("C", "")
        if len(image.shape) != len(spatial) + 1:
            return spatial if len(image.shape) == len(spatial) else None
        own, last = [self.axes] if "C" in self.axes else [], f"{spatial}C"
        others = [last] if _looks_like_color(image) else [last, f"C{spatial}"]
        for letters in own + others:
            if image.shape[letters.index("C")] == self.image_channels:
                return letters
        return own[0] if own and not _looks_like_color(image) else last


def axes_from_mask(image: Raster, mask: Raster, given: str | None) -> Axes:
    """Return the ``given`` axes, or the only ones that fit the mask's shape."""
    ndim, letters = len(mask.shape), given or image.axes
    if letters is None and ndim in _PLAIN_AXES:
        plain = _PLAIN_AXES[ndim]
        fitting = (
            [plain]
            if image.shape == mask.shape
            else [
                f"{plain[:axis]}C{plain[axis:]}"
                for axis in range(len(image.shape))
                if image.shape[:axis] + image.shape[axis + 1 :] == mask.shape
            ]
        )
        if len(fitting) > 1 and not _looks_like_color(image):
            raise InputError(
                f"{image.name} has shape {image.shape}, so its axes could be "
                f"{' or '.join(fitting)}. Say which with `axes`."
            )
        letters = fitting[-1] if fitting else None
    axes = None if letters is None else Axes.checked(letters, image)
    if axes is None or axes.spatial_shape != mask.shape:
        raise InputError(
            f"{mask.name} has shape {mask.shape}, but {image.name} has "
            f"{axes.spatial_shape if axes else image.shape}. A mask needs one label for each pixel "
            "of its 2-D or 3-D image, and no channel axis."
        )
    return axes


def spacing_of(image: Raster, axes: Axes, given: Any) -> tuple[float, ...] | None:
    """Return the ``given`` spacing, or else the image's own, in the order ZYX."""
    spacing = image.spacing if given is None else given
    if spacing is None:
        return None
    if np.shape(spacing) != (len(axes.spatial),):
        raise InputError(
            f"{image.name} has the spatial axes {axes.spatial}, so spacing needs one number for "
            f"each, not {spacing!r}."
        )
    steps = tuple(number("A spacing", spacing[axis], 1e-30) for axis in axes.order)
    number("The ratio of the spacings", max(steps) / min(steps), 1, 1e6)
    return steps


def new_schema(images: Sequence[Raster], layouts: Sequence[Axes], wanted: Any) -> ImageSchema:
    """Return a schema with the training images' axes, and the ``wanted`` channels or else all."""
    pairs = list(zip(images, layouts, strict=True))
    if wanted is not None:
        return _schema_of_chosen(*pairs[0], as_list(wanted))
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


def _schema_of_chosen(image: Raster, axes: Axes, wanted: list[Any]) -> ImageSchema:
    bands = _bands(image, axes)
    names = _keys(bands.names)
    if bands.is_rgb and not any(names):
        names = list(_RGB)
    known = {str(number + 1): number for number in range(axes.channels)}
    known |= {name: number for number, name in enumerate(names) if name}
    keys = _keys(list(map(str, wanted)))
    if not keys or not set(keys) <= set(known):
        called = f", called {_listed(bands.names)}" if any(bands.names) else ""
        raise InputError(
            f"{image.name} has {axes.channels} channel(s){called}, so {_listed(keys) or 'nothing'} "
            "can't be chosen. Give each by its name, or by its number from 1."
        )
    chosen = tuple(dict.fromkeys(known[key] for key in keys))
    return ImageSchema(
        axes.letters,
        len(chosen),
        chosen == (0, 1, 2) and bands.is_rgb and image.dtype == np.uint8,
        None,
        [],
        channel_names=tuple(bands.names[each] for each in chosen) if any(bands.names) else (),
        origin=_origin(image, axes, list(chosen)),
        chosen=chosen,
        stored_channels=axes.channels,
    )


def _chosen(image: Raster, axes: Axes, schema: ImageSchema, others: str) -> dict[int, str]:
    """Return the channels that may be the model's chosen ones, with their names."""
    names = _bands(image, axes).names or ("",) * axes.channels
    if schema.channel_names and set(_keys(schema.channel_names)) <= set(_keys(names)) - {""}:
        return dict(enumerate(names))
    if axes.channels != schema.stored_channels:
        raise InputError(
            f"{image.name} has {axes.channels} channel(s), but {others} {schema.stored_channels}, "
            f"of which it looks at number {_listed([str(each + 1) for each in schema.chosen])}. "
            "Give images with the same channels."
        )
    return {channel: names[channel] for channel in schema.chosen}


def selection(
    image: Raster, axes: Axes, schema: ImageSchema, others: str, refuses: bool = True
) -> ChannelSelection:
    """Match an image's channels to the model's, which the ``others`` in a message have.

    Unless it ``refuses``, channels whose order the names don't tell are taken as they come.
    """
    if schema.chosen:
        chosen = _by_name(image, _chosen(image, axes, schema, others), schema, others, refuses)
        return ChannelSelection(chosen, None, schema.origin)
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
        return ChannelSelection(channels, alpha, schema.origin)
    if len(channels) == 3 and schema.channels == 1:
        complaint = f"{image.name} is in color, with 3 channels that differ, but {others} " + (
            "gray pictures, so it gets their mean. If color matters, train on such images too."
            if schema.gray_as_rgb
            else "1. Convert it to gray, or fit a model to color images alone."
        )
        return ChannelSelection(channels, alpha, schema.origin, complaint, schema.gray_as_rgb)
    raise InputError(
        f"{image.name} has {len(channels)} channel(s){' and alpha' * (alpha is not None)} when "
        f"read as {axes.letters}, but {others} {schema.channels}. Convert it, or name its axes if "
        "they are misread."
    )


def _looks_like_color(image: Raster) -> bool:
    return len(image.shape) == 3 and image.shape[2] in (3, 4) and image.dtype == np.uint8


def _bands(image: Raster, axes: Axes) -> Bands:
    """Return what the file says, unless the user has called another axis the channels."""
    return image.bands if len(image.bands.names) == axes.channels else Bands()


def _may_be_rgba(image: Raster, axes: Axes) -> bool:
    bands = _bands(image, axes)
    return bands.alpha_is_in_doubt if bands.names else (axes.channels, image.dtype) == (4, np.uint8)


def _pieces(image: Raster, axes: Axes, most: int | None = None) -> Iterator[NDArray]:
    """Read an image tile by tile, or at ``most`` so many tiles that are spread over it."""
    array, boxes = image.read(), tiles(axes.lattice)
    return (axes.read(array, box) for box in boxes[:: ceil(len(boxes) / most) if most else 1])


def _fourth_is_measured(images: Sequence[tuple[Raster, Axes]]) -> bool:
    """Tell whether the fourth band of the training images is data, since it isn't mostly opaque."""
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
    return all(is_gray(ChannelSelection((0, 1, 2)).of(piece)) for piece in _pieces(image, axes))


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
