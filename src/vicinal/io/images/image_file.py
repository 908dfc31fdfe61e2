"""`ImageFile`, which every format's reader returns, and the images that are derived from one.

Those turn stored values into what the metadata means, a window at a time.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import isclose, isfinite, prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal.lattice.geometry import Shape
from vicinal.lattice.raster import MICROMETERS, Bands, Calibration, PixelSize, Raster

Color = tuple[int, int, int]
Length = tuple[float, str | None]  # a size and its unit
Window = tuple[slice, ...]  # with a start and a stop for each axis
Fetch = Callable[[Window], NDArray]
Compute = Callable[[Any, Window], NDArray]  # gets another image's array, and the window to return

READ_WHOLE = 2**25  # bytes; a larger file is read in windows
IDENTITY = (1, 0, 0, 0, 1, 0)
TAG_UNITS = {1: "none", 2: "inch", 3: "centimeter"}  # of a resolution, in TIFF and EXIF
SIDEWAYS = (5, 6, 7, 8)  # the orientation tags that show rows as columns
RGB = Bands(("",) * 3, is_rgb=True)

_FLOAT32_LIMIT = 3.4e38  # programs round the largest float32 to few digits
# By orientation tag: which stored axes run backwards. From 5 on, rows are shown as columns.
_REVERSED = {2: "X", 3: "YX", 4: "Y", 5: "", 6: "Y", 7: "YX", 8: "X"}
_INCH = 25_400  # µm
_PRINT_UNITS = {"inch": _INCH, "in": _INCH, "centimeter": 10_000}
_CONVERTIBLE = MICROMETERS | {"inch": _INCH, "in": _INCH}
_FINEST_PRINT = 10  # µm a pixel
_USUAL_DPI = (72, 96, 150, 300)  # which converters pass on as if they had been measured
_SPELLINGS = {
    "Å": "å angstrom ångström",
    "pm": "pm picometer",
    "nm": "nm nanometer",
    "µm": "um μm micron micrometer",
    "mm": "mm millimeter",
    "cm": "cm centimeter",
    "dm": "dm decimeter",
    "m": "m meter",
    "km": "km kilometer",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_RARE_UNITS = {"pm": (1e-3, "nm"), "dm": (10, "cm"), "km": (1e3, "m")}


class Georeference(NamedTuple):
    """The CRS as WKT or nothing, and the affine transform from pixels to it, row by row.

    An unrectified scene has control ``points`` (row, column, x, y, z) or ``rpcs`` instead, and
    its transform is the identity.
    """

    crs: str
    transform: tuple[float, ...]
    points: tuple[tuple[float, ...], ...] = ()
    rpcs: dict[str, str] | None = None

    def meters(self) -> float | None:
        """Return the length of the CRS's unit, if it is projected."""
        if not self.crs:
            return None
        from rasterio.crs import CRS  # It is installed, since it read the CRS.

        crs = CRS.from_wkt(self.crs)
        return crs.linear_units_factor[1] if crs.is_projected else None


class Resolution(NamedTuple):
    """Pixels per ``unit``, which is inch, centimeter or none, as TIFF tags and PNG state them."""

    x: float
    y: float
    unit: str

    @classmethod
    def from_pixel_size(cls, x: float, y: float, unit: str | None) -> "Resolution":
        if unit in MICROMETERS:
            per_centimeter = MICROMETERS["cm"] / MICROMETERS[unit]
            return cls(per_centimeter / x, per_centimeter / y, "centimeter")
        return cls(1 / x, 1 / y, "inch" if unit in ("inch", "in") else "none")

    def as_shown(self, orientation: int | None) -> "Resolution | None":
        """Return it for the upright picture, or None if it is only a placeholder."""
        x, y, unit = self
        if not all(isfinite(each) and each > 0 for each in (x, y)) or self == (1, 1, "none"):
            return None
        return Resolution(y, x, unit) if orientation in SIDEWAYS else self

    def pixel_size(self) -> PixelSize | None:
        """Return the size along y and x, if it is a microscope's."""
        return _unless_for_print((1 / self.y, 1 / self.x), self.unit)


class ZarrAxis(NamedTuple):
    """An axis's entry in OME-Zarr's list, with its scale, and its translation if one is stated."""

    entry: dict[str, Any]
    scale: float
    shift: float | None


@dataclass(frozen=True)
class ImageFile(Raster):
    """A `Raster` with the metadata that places its masks, and that its output should carry too.

    ``axes`` may hold letters beyond ``ZYXC``, such as T, until `files.frames_of` has split it.
    """

    unit: str | None = None  # of the spacing and the origin
    nifti_header: Any = None
    georeference: Georeference | None = None
    palette: dict[int, Color] | None = None  # a mask's color for each value
    origin: tuple[float, ...] | None = None
    zarr_format: int = 3
    zarr_axes: dict[str, ZarrAxis] | None = None  # in stored order, with those dropped since
    nodata: float | None = None  # the value that was masked, if the file states one
    resolution: Resolution | None = None
    orientation: int = 1  # the tag by which it was turned
    unturned: tuple[int, int] | None = None  # the stored height and width, if a tag turned it
    is_upright: bool = False  # Vicinal wrote it, so it lies as its image is shown.
    is_timed: bool = False  # It is one time point of a series.
    is_renamed: bool = False  # The user's axes replaced the file's.
    is_respaced: bool = False  # The user's spacing replaced the file's.

    def pixel_size(self) -> PixelSize | None:
        if self.spacing is None:
            return self.resolution.pixel_size() if self.resolution else None
        spacing = tuple(self.spacing)
        if self.is_respaced:
            return PixelSize(spacing, self.unit)
        where = self.georeference
        # Control points leave the transform at the identity, which tells no size.
        if where and where.transform != IDENTITY and (meters := where.meters()):
            return PixelSize(tuple(step * meters for step in spacing), "m")
        return _measured_size(spacing, self.unit)


@dataclass(frozen=True)
class Windowed:
    """An array that is computed for each window that is asked for. It may mask elements."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    compute: Fetch

    def __getitem__(self, key: Any) -> NDArray:
        sides = [slice(None)] * len(self.shape) if key is Ellipsis else key
        return self.compute(
            tuple(slice(*side.indices(n)[:2]) for side, n in zip(sides, self.shape, strict=True))
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.asarray(self[...], dtype)


def read_in_windows(
    path: Path, shape: Shape, dtype: DTypeLike, fetch: Fetch, axes: str | None = None, **facts: Any
) -> ImageFile:
    """Describe a file whose pixels ``fetch`` reads. They come out in this machine's byte order."""
    native = np.dtype(dtype).newbyteorder("=")
    read = reader(shape, native, partial(_fetched, fetch, native))
    return ImageFile(str(path), shape, native, read, axes, **facts)


def reader(shape: Shape, dtype: np.dtype, fetch: Fetch) -> Callable[[], Any]:
    """Return an `ImageFile`'s ``read``: the whole array if it is small, and else a lazy one."""
    return partial(_whole_if_small, partial(Windowed, shape, dtype, fetch))


def lazily_derived(image: ImageFile, compute: Compute, **changes: Any) -> ImageFile:
    """Return an image that ``compute`` gives from this one's array and a window."""
    result = replace(image, **changes)
    return replace(result, read=partial(_windowed, image.read, compute, result.shape, result.dtype))


def derived(image: ImageFile, compute: Compute, **changes: Any) -> ImageFile:
    """Like `lazily_derived`, but a small image is computed whole."""
    result = lazily_derived(image, compute, **changes)
    return replace(result, read=partial(_whole_if_small, result.read))


# These are functions and not closures, since an `ImageFile` is pickled for other processes.
def _fetched(fetch: Fetch, dtype: np.dtype, window: Window) -> NDArray:
    return np.asanyarray(fetch(window), dtype)


def _windowed(read: Callable[[], Any], compute: Compute, shape: Shape, dtype: np.dtype) -> Windowed:
    return Windowed(shape, dtype, partial(compute, read()))


def _whole_if_small(read: Callable[[], Windowed]) -> Any:
    array = read()
    return array[...] if prod(array.shape) * array.dtype.itemsize <= READ_WHOLE else array


def rearranged(
    file: ImageFile, order: Sequence[int | None], axes: str | None, flipped: Collection[int] = ()
) -> ImageFile:
    """Show the stored axes in this ``order`` as ``axes``, and the ``flipped`` ones backward.

    None adds an axis of length one, and those that are left out must have that length.
    """
    if list(order) == list(range(len(file.shape))) and not flipped:
        return replace(file, axes=axes)
    shape = tuple(1 if axis is None else file.shape[axis] for axis in order)
    compute = partial(_rearranged, order, flipped)
    return lazily_derived(file, compute, shape=shape, axes=axes, spacing=None, origin=None)


def _rearranged(
    order: Sequence[int | None], flipped: Collection[int], array: Any, window: Window
) -> NDArray:
    sides = {axis: side for axis, side in zip(order, window, strict=True) if axis is not None}
    for axis in flipped:
        length = array.shape[axis]
        sides[axis] = slice(length - sides[axis].stop, length - sides[axis].start)
    stored = range(len(array.shape))
    values = np.flip(array[tuple(sides.get(axis, slice(1)) for axis in stored)], tuple(flipped))
    values = values.transpose([*sides, *(axis for axis in stored if axis not in sides)])
    return values.reshape([side.stop - side.start for side in window])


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


def standard(length: Length) -> Length:
    r"""Return it in a unit of `MICROMETERS`, however that is spelled. Any other unit stays.

    >>> standard((2, "Microns")), standard((2, "\\u03BCm")), standard((2, "kilometre"))
    ((2, 'µm'), (2, 'µm'), (2000.0, 'm'))
    """
    size, unit = length
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit or ""))
    word = text.strip().casefold().replace("metre", "meter")
    symbol = _SYMBOLS.get(word.removesuffix("s") if len(word) > 3 else word, text)
    factor, symbol = _RARE_UNITS.get(symbol, (1, symbol))
    return size * factor, symbol or None


def in_unit(length: Length, unit: str | None) -> float:
    """Convert a length. If either unit is unknown, its number stays."""
    size, own_unit = standard(length)
    if own_unit in _CONVERTIBLE and unit in _CONVERTIBLE:
        return size * (_CONVERTIBLE[own_unit] / _CONVERTIBLE[unit])
    return size


def spacing_of(
    lengths: Mapping[str, Length], axes: str
) -> tuple[tuple[float, ...] | None, str | None]:
    """Return a spacing in its last axis's unit, if all spatial axes have comparable lengths."""
    stated = [standard(lengths.get(axis, (0, None))) for axis in axes if axis in "ZYX"]
    units = {unit for _, unit in stated} - {None}
    if not stated or not all(size > 0 for size, _ in stated):
        return None, None
    if len(units) > 1 and not units <= _CONVERTIBLE.keys():
        return None, None
    unit = stated[-1][1]
    return tuple(in_unit(length, unit) for length in stated), unit


def _measured_size(spacing: tuple[float, ...], unit: str | None) -> PixelSize | None:
    """Return the pixel size that a file states, unless it is only a placeholder."""
    if unit in _PRINT_UNITS:
        return _unless_for_print(spacing, unit)
    if unit not in MICROMETERS:
        # A volume may still state its proportions, as 4, 1, 1.
        return None if spacing.count(1) > 1 or min(spacing) == 1 else PixelSize(spacing)
    size = PixelSize(spacing, unit)
    for dpi in _USUAL_DPI:
        if sum(isclose(step, _INCH / dpi, rel_tol=5e-4) for step in size.in_unit("µm")) > 1:
            return None
    return size


def _unless_for_print(steps: tuple[float, ...], unit: str) -> PixelSize | None:
    """Return ``steps`` in a resolution's unit as µm, unless they may be meant for a printer."""
    if unit not in _PRINT_UNITS:
        return None
    sizes = tuple(float(f"{step * _PRINT_UNITS[unit]:.6g}") for step in steps)
    return PixelSize(sizes, "µm") if min(sizes) < _FINEST_PRINT else None


def to_ground(where: Georeference | None) -> NDArray | None:
    """Return the matrix (3, 3) from column and row to x and y, fitted to any control points."""
    if where is None or (where.transform == IDENTITY and len(where.points) < 3):
        return None
    if where.transform != IDENTITY:
        return np.reshape([*where.transform, 0, 0, 1], (3, 3))
    rows, columns, x, y, _ = np.transpose(where.points)
    pixels = np.column_stack([columns, rows, np.ones(len(rows))])
    return np.vstack([np.linalg.lstsq(pixels, np.column_stack([x, y]), None)[0].T, [0, 0, 1]])
