"""Images as plain planes, and one vector that describes each."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes, Source, as_raster, check_real
from vicinal.lattice.geometry import whole
from vicinal.lattice.raster import Bands, Raster
from vicinal.tagging.kronecker import kronecker_decomposition

# Model files hold features made with these numbers, so a change needs a new method name.
_SIDE = 128
_BLOCK = 4
_BANDS = 3
_FLOOR = 1e-4  # variance below this counts as noise
_GRID = 8
_ORIENTATIONS = 8
_FAINT = 0.005  # a cell with less gradient than this has no clear orientation
_LAYOUT_WEIGHT, _STRENGTH_WEIGHT, _SHARE_WEIGHT = 4.5, 5.5, 5.0
# Brightness, red against green, and yellow against blue.
_OPPONENTS = np.array([[1, 1, 1], [2, -2, 0], [1, 1, -2]], np.float32) / 3
_WHITES = (1, 255, 4095, 65535)
_GROUPS = {2: [[0, 1]], 4: [[0, 1, 2], [3]]}  # the stains of each picture
_SURVEYED = 32  # images
_OPAQUE_SHARE = 0.1  # of what is visible. A stain is seldom saturated, and a drawing is mostly so.


def _resized(planes: NDArray, height: int, width: int) -> NDArray:
    bilinear = Image.Resampling.BILINEAR
    return np.array([Image.fromarray(each).resize((width, height), bilinear) for each in planes])


def leading_factor(planes: NDArray, size: int) -> NDArray:
    """Return the first term's pattern, (size * size * 3,)."""
    height, width = planes.shape[1:]
    if min(height, width) < size:
        planes = _resized(planes, max(height, size), max(width, size))
    pattern = kronecker_decomposition(np.moveaxis(planes, 0, -1), size).patterns[0]
    # Three equal channels have sqrt(3) times the singular value of one, spread over the three.
    return np.broadcast_to(pattern * (len(planes) / 3) ** 0.25, (size, size, 3)).ravel()


def multiscale(planes: NDArray) -> NDArray:
    """Return texture at four scales, the layout of edges at three, and the layout of color."""
    square = np.broadcast_to(_resized(planes, _SIDE, _SIDE), (3, _SIDE, _SIDE))
    opponents = np.tensordot(_OPPONENTS, square, 1)
    opponents[0] -= 0.5
    levels = [opponents]
    for _ in range(3):
        levels.append(_pooled(levels[-1], 2))
    # At the finest scale, every other block is plenty.
    moments = [_band_moments(level, 2 if level is opponents else 1) for level in levels]
    strengths = np.stack([_edge_strengths(level[0]) for level in levels[:3]])
    coarse = _pooled(strengths, 2)
    pieces = (
        _logarithms(np.stack(moments)),
        _STRENGTH_WEIGHT * np.sqrt(strengths),
        _SHARE_WEIGHT * np.sqrt(coarse / (coarse.sum(axis=1, keepdims=True) + _FAINT)),
        _LAYOUT_WEIGHT * _pooled(levels[-1], levels[-1].shape[-1] // _GRID),
    )
    return np.concatenate([piece.ravel() for piece in pieces])


def _pooled(planes: NDArray, factor: int) -> NDArray:
    """Average squares of side ``factor`` over the last two axes."""
    steps = range(factor)
    return np.mean([planes[..., y::factor, x::factor] for y in steps for x in steps], axis=0)


def _band_moments(level: NDArray, stride: int) -> NDArray:
    """Return the blocks' second moments in each horizontal band, (bands, 25, 25).

    A block is 16 brightnesses, the two colors of its four quarters, and a 1 that brings in the
    mean. Up to scale, the matrix's eigenvectors are the patterns of all Kronecker terms of these
    blocks, and its eigenvalues are their squared singular values.
    """
    color = level[1:]
    # Twice a quarter's mean has the weight of its four pixels.
    quarters = (color[:, :-1, :-1] + color[:, :-1, 1:] + color[:, 1:, :-1] + color[:, 1:, 1:]) / 2
    count = len(level[0]) - _BLOCK + 1
    entries = [
        plane[y : y + count : stride, x : x + count : stride]
        for plane, step in zip((level[0], *quarters), (1, 2, 2), strict=True)
        for y in range(0, _BLOCK, step)
        for x in range(0, _BLOCK, step)
    ]
    # In single precision, rounding in the sums would show in the smallest eigenvalues.
    blocks = np.stack([*entries, np.ones_like(entries[0])], dtype=np.float64)
    bands = [band.reshape(len(blocks), -1) for band in np.array_split(blocks, _BANDS, axis=1)]
    return np.stack([band @ band.T / band.shape[1] for band in bands])


def _logarithms(moments: NDArray) -> NDArray:
    """Return the matrix logarithms' upper triangles, scaled to keep Frobenius distances."""
    values, vectors = np.linalg.eigh(moments)
    logarithms = (vectors * np.log(values + _FLOOR)[..., None, :]) @ vectors.mT
    rows, columns = np.triu_indices(moments.shape[-1])
    return logarithms[..., rows, columns] * np.where(rows == columns, 1, np.sqrt(2))


def _edge_strengths(brightness: NDArray) -> NDArray:
    """Return the mean gradient magnitude by orientation and cell, (orientations, grid, grid)."""
    down, right = np.gradient(brightness)
    magnitude = np.hypot(down, right)
    angle = np.arctan2(down, right) * (_ORIENTATIONS / np.pi)
    below = np.floor(angle)
    cell_side = len(brightness) // _GRID
    along = np.arange(len(brightness)) // cell_side
    cells = along[:, None] * _GRID + along
    # Each gradient is shared between the two nearest orientations.
    bins = np.stack([below, below + 1]).astype(np.intp) % _ORIENTATIONS * _GRID**2 + cells
    shares = magnitude * np.stack([below + 1 - angle, angle - below])
    sums = np.bincount(bins.ravel(), shares.ravel(), _ORIENTATIONS * _GRID**2)
    return sums.reshape(_ORIENTATIONS, _GRID, _GRID) / cell_side**2


def as_image(image: Any, name: str) -> Raster:
    try:
        return as_raster(image, name)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} is not an array. Give rows of equal length.") from error


def axes_of(image: Raster) -> Axes:
    check_real(image)
    letters = image.axes or {2: "YX", 3: "YXC"}.get(len(image.shape))
    axes = None if letters is None else Axes.checked(letters, image)
    if axes is None or axes.lattice[0] > 1 or axes.channels > 4:
        raise InputError(
            f"{image.name} has shape {image.shape}, but a gray or color image is (height, width) "
            "or (height, width, 1 to 4 channels). Give one slice or a projection of a volume, and "
            "three of many bands."
        )
    return axes


def states_stains(image: Raster) -> bool:
    """Tell whether its file says that the last of two or four channels is no alpha."""
    count = len(image.bands.names)
    return count in (2, 4) and count == axes_of(image).channels and image.bands.alpha is None


def planes_of(image: Raster) -> NDArray:
    """Read an image as float32 (channels, height, width), with NaN for what is missing."""
    axes = axes_of(image)
    source = Source(image, axes, axes.channels)
    source.array = image.read()
    return source.read(whole(axes.lattice))[:, 0]


def opaque_planes(image: Raster) -> NDArray:
    """Read an image as float32 (1 or 3, height, width), finite, opaque and with white at 1."""
    if states_stains(image):
        raise InputError(
            f"{image.name} has {len(image.bands.names)} stains or bands, but gray or color "
            "pictures are expected. Save it as one, or fit a tagger to such images alone."
        )
    planes = planes_of(image)
    colors, alpha = np.split(planes, [1 if len(planes) < 3 else 3])
    if np.isnan(colors).all():
        raise InputError(f"{image.name} has only missing values. Leave it out.")
    for plane in planes:
        missing = np.isnan(plane)
        if missing.any():
            plane[missing] = 0 if missing.all() else plane[~missing].mean(dtype=np.float64)
    colors /= _white(colors, image.dtype)
    return 1 + (colors - 1) * (alpha / _white(alpha, image.dtype)) if len(alpha) else colors


def _white(values: NDArray, dtype: np.dtype[Any]) -> float:
    """Tell the range from the values, since floats and wide integers come in several."""
    if dtype == np.uint8:
        return 255
    peak = float(max(values.max(), -values.min()))
    # The slack keeps noise or overshoot from moving an image to the next range.
    return next((white for white in _WHITES if peak <= 2 * white), peak)


def count_stains(X: Sequence[Any]) -> int:
    """Return 2 or 4 if most of these training images have that many stains, and else 0.

    Arrays, and files that only say RGBA, leave it open. All of those then decide it together.
    """
    images = _images(X)
    for count in _GROUPS:
        alike = [image for image in images if _may_have(count, image)]
        if 2 * len(alike) > len(images):
            return count if any(map(states_stains, alike)) or _last_is_measured(alike) else 0
    return 0


def as_pictures(X: Sequence[Any], stains: int | None) -> list[Any]:
    """Return one or two lists with a gray or color picture of each image, to describe in turn.

    None is for a tagger from before stains were told, which learned them as transparency.
    """
    if stains is None:
        return [[_as_transparent(x) for x in X] if isinstance(X, list | tuple) else X]
    if not stains:
        return [X]
    images = _images(X)
    for image in images:
        if not _may_have(stains, image):
            raise InputError(
                f"{image.name} has {axes_of(image).channels} channel(s)"
                f"{', with alpha' * (image.bands.alpha is not None)}, but the training images have "
                f"{stains} stains. Give it those stains, or fit another model to such images."
            )
    return [[_picture(image, group) for image in images] for group in _GROUPS[stains]]


def shown(image: Raster) -> NDArray:
    """Return `opaque_planes` to look at, which are those of the first three of four stains."""
    return opaque_planes(as_pictures([image], count_stains([image]))[0][0])


def _images(X: Sequence[Any]) -> list[Raster]:
    return [as_image(image, f"Image {index}") for index, image in enumerate(X)]


def _may_have(count: int, image: Raster) -> bool:
    bands = image.bands
    return axes_of(image).channels == count and (bands.alpha is None or bands.alpha_is_in_doubt)


def _last_is_measured(images: list[Raster]) -> bool:
    visible = opaque = 0
    for image in images[:: -(-len(images) // _SURVEYED)]:
        last = planes_of(image)[-1]
        visible += int((last > 0).sum())
        opaque += int((last == last.max()).sum()) * (last.max() in (1, 255, 65535))
    return opaque < _OPAQUE_SHARE * visible


def _picture(image: Raster, group: list[int]) -> Raster:
    shape = (1 if len(group) == 1 else 3, *axes_of(image).lattice[1:])
    return Raster(image.name, shape, image.dtype, partial(_read, image, group), "CYX")


def _read(image: Raster, group: list[int]) -> NDArray:
    """Two stains are red and green."""
    return np.pad(planes_of(image)[group], [(0, int(len(group) == 2)), (0, 0), (0, 0)])


def _as_transparent(image: Any) -> Any:
    if not isinstance(image, Raster) or not states_stains(image):
        return image
    warnings.warn(  # without a name, so that it is shown once for a whole folder
        "Some images have two or four stains, but the model is from a version that read the last "
        "as transparency, so it gets that. Fit it again.",
        stacklevel=1,
    )
    return replace(image, bands=Bands())
