"""Tells a second or fourth stain from alpha, and shows stains to a descriptor as pictures."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.bands import Bands
from vicinal.lattice.raster import Raster
from vicinal.tagging.pictures import as_image, axes_of, opaque_planes, planes_of, states_stains

_GROUPS = {2: [[0, 1]], 4: [[0, 1, 2], [3]]}  # the stains of each picture
_SURVEYED = 32  # images
_OPAQUE_SHARE = 0.1  # of what is visible. A stain is seldom saturated, and a drawing is mostly so.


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
