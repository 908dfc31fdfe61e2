"""Reads images of any type as gray or color pictures, and tells stains from transparency.

An image of two or four channels has either an alpha channel or that many stains. Two stains are
described as one red and green picture, and four as a color picture and a gray one.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes, Source, as_raster, check_real
from vicinal.lattice.geometry import whole
from vicinal.lattice.raster import Bands, Raster

_WHITES = (1, 255, 4095, 65535)
_GROUPS = {2: [[0, 1]], 4: [[0, 1, 2], [3]]}  # by the number of stains, those of each picture
_SURVEYED = 32  # images
# An alpha channel is saturated in most of the visible pixels, and a stain in less than this share.
_OPAQUE_SHARE = 0.1


def as_rasters(images: Iterable[Any]) -> Iterator[Raster]:
    """Wrap each image without reading it, and name it by its number."""
    for index, image in enumerate(images):
        try:
            yield as_raster(image, f"Image {index}")
        except InputError:
            raise
        except ValueError as error:
            message = f"Image {index} is not an array. Give rows of equal length."
            raise InputError(message) from error


def opaque_planes(image: Raster) -> NDArray:
    """Read an image as float32 (1 or 3, height, width), finite, opaque and with white at 1."""
    if _states_stains(image):
        raise InputError(
            f"{image.name} has {len(image.bands.names)} stains or bands, but gray or color "
            "pictures are expected. Save it as one, or fit a tagger to such images alone."
        )
    planes = _planes_of(image)
    colors, alpha = np.split(planes, [1 if len(planes) < 3 else 3])
    if np.isnan(colors).all():
        raise InputError(f"{image.name} has only missing values. Leave it out.")
    for plane in planes:
        missing = np.isnan(plane)
        if missing.any():
            plane[missing] = 0 if missing.all() else plane[~missing].mean(dtype=np.float64)
    colors /= _white(colors, image.dtype)
    return 1 + (colors - 1) * (alpha / _white(alpha, image.dtype)) if len(alpha) else colors


def count_stains(X: Sequence[Any]) -> int:
    """Return 2 or 4 if most of these training images have that many stains, and else 0.

    Arrays, and files that only say RGBA, could hold either. The last channel's values then decide,
    for all images together.
    """
    images = list(as_rasters(X))
    for count in _GROUPS:
        alike = [image for image in images if _may_have(count, image)]
        if 2 * len(alike) > len(images):
            return count if any(map(_states_stains, alike)) or _last_is_stain(alike) else 0
    return 0


def as_pictures(X: Sequence[Any], stains: int | None) -> list[Any]:
    """Return one or two lists with a gray or color picture of each image, to describe in turn.

    ``stains`` is None for a tagger from a version that read the last stain as transparency.
    """
    if stains is None:
        return [[_as_transparent(x) for x in X] if isinstance(X, list | tuple) else X]
    if not stains:
        return [X]
    images = list(as_rasters(X))
    for image in images:
        if not _may_have(stains, image):
            raise InputError(
                f"{image.name} has {_axes_of(image).channels} channel(s)"
                f"{', with alpha' * (image.bands.alpha is not None)}, but the training images have "
                f"{stains} stains. Give it those stains, or fit another model to such images."
            )
    return [[_picture(image, group) for image in images] for group in _GROUPS[stains]]


def shown(image: Raster) -> NDArray:
    """Return the planes to show in a report. Of four stains, those are the first three."""
    return opaque_planes(as_pictures([image], count_stains([image]))[0][0])


def _axes_of(image: Raster) -> Axes:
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


def _states_stains(image: Raster) -> bool:
    """Tell whether its file says that the last of two or four channels is no alpha."""
    count = len(image.bands.names)
    return count in (2, 4) and count == _axes_of(image).channels and image.bands.alpha is None


def _planes_of(image: Raster) -> NDArray:
    """Read an image as float32 (channels, height, width), with NaN for what is missing."""
    axes = _axes_of(image)
    source = Source(image, axes, axes.channels)
    source.array = image.read()
    return source.read(whole(axes.lattice))[:, 0]


def _white(values: NDArray, dtype: np.dtype[Any]) -> float:
    """Tell the value of white from the values, since only uint8 has one usual range."""
    if dtype == np.uint8:
        return 255
    peak = float(max(values.max(), -values.min()))
    # The slack keeps noise or overshoot from moving an image to the next range.
    return next((white for white in _WHITES if peak <= 2 * white), peak)


def _may_have(count: int, image: Raster) -> bool:
    bands = image.bands
    return _axes_of(image).channels == count and (bands.alpha is None or bands.alpha_is_in_doubt)


def _last_is_stain(images: list[Raster]) -> bool:
    visible = opaque = 0
    for image in images[:: -(-len(images) // _SURVEYED)]:
        last = _planes_of(image)[-1]
        visible += int((last > 0).sum())
        if last.max() in (1, 255, 65535):
            opaque += int((last == last.max()).sum())
    return opaque < _OPAQUE_SHARE * visible


def _picture(image: Raster, stains: list[int]) -> Raster:
    n_planes = 1 if len(stains) == 1 else 3

    def read() -> NDArray:
        return np.pad(_planes_of(image)[stains], [(0, n_planes - len(stains)), (0, 0), (0, 0)])

    return Raster(image.name, (n_planes, *_axes_of(image).lattice[1:]), image.dtype, read, "CYX")


def _as_transparent(image: Any) -> Any:
    if not isinstance(image, Raster) or not _states_stains(image):
        return image
    warnings.warn(  # without a name, so that it is shown once for a whole folder
        "Some images have two or four stains, but the model is from a version that read the last "
        "as transparency, so it gets that. Fit it again.",
        stacklevel=1,
    )
    return replace(image, bands=Bands())
