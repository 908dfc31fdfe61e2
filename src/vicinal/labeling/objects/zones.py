"""Numbered masks as the classes that the stack learns: the zones of an object."""

import warnings
from math import pi
from typing import Any, NamedTuple

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.stack.targets import UNLABELED, is_labeled
from vicinal.late import pd
from vicinal.lattice.geometry import Geometry, grown

ZONES = ("background", "contact", "edge", "core")
BACKGROUND, CONTACT, EDGE, CORE = range(len(ZONES))
_CORE_DEPTH = 0.5


class Annotated(NamedTuple):
    """A mask on the lattice (z, y, x): its objects' ``numbers`` from 1, and each sample's zone."""

    numbers: NDArray
    zones: NDArray


def object_numbers(mask: Any, ignore_label: Any, name: str) -> tuple[NDArray, NDArray]:
    """Return a mask's objects, numbered from 1, and where it is labeled.

    The pieces of a mask that has just one value for all of them are numbered, with a warning.
    """
    labeled = is_labeled(mask, ignore_label)
    values = np.where(labeled, np.asarray(mask), np.zeros((), mask.dtype))
    codes, found = pd.factorize(np.append(0, values), sort=True)
    if found.dtype.kind not in "buif" or found[0] < 0 or (found % 1).any():
        raise InputError(
            f"{name} holds the value {next(v for v in found if v < 0 or v % 1)}. A mask needs 0 "
            "for the background and a whole number above 0 for each object. If that value means "
            "unlabeled, give it as the label to ignore."
        )
    numbers = codes[1:].reshape(values.shape)
    if len(found) == 2 and (pieces := skimage.measure.label(numbers)).max() > 1:
        warnings.warn(
            f"{name} has one value for all objects, so each connected piece counts as one. "
            "To keep touching objects apart, give each its own number.",
            stacklevel=2,
        )
        numbers = pieces
    return numbers, labeled


def annotated(numbers: NDArray, labeled: NDArray, geometry: Geometry) -> Annotated:
    """Divide each connected object into its deeper half, the rest, and where it meets another."""
    numbers = skimage.measure.label(numbers)
    zones = np.where(numbers > 0, np.uint8(EDGE), np.uint8(BACKGROUND))
    ring = tuple(int(axis in geometry.axes) for axis in range(3))
    for number, box in enumerate(scipy.ndimage.find_objects(numbers), 1):
        box = grown(box, ring, ring, numbers.shape)
        own = numbers[box] == number
        depth = distances(own, geometry)
        zones[box][depth > _CORE_DEPTH * depth.max()] = CORE
    # Across thick slices, a neighbor is too far away to draw a border.
    near = tuple(1 + 2 * (step >= 0.5) for step in geometry.samples(1))
    highest = scipy.ndimage.maximum_filter(numbers, near)
    lowest = scipy.ndimage.minimum_filter(np.where(numbers > 0, numbers, numbers.max()), near)
    meets = (numbers > 0) & (lowest < highest)
    cross = np.abs(np.indices(near) - np.reshape(near, (3, 1, 1, 1)) // 2).sum(axis=0) <= 1
    zones[scipy.ndimage.binary_dilation(meets, cross) & (numbers > 0)] = CONTACT
    zones[~labeled] = UNLABELED
    return Annotated(numbers.astype(np.min_scalar_type(numbers.max())), zones)


def distances(inside: NDArray, geometry: Geometry) -> NDArray:
    """Return how far each sample (z, y, x) is from the nearest one that isn't ``inside``."""
    if inside.all():
        return np.ones(inside.shape, np.float32)
    plain, aspect = inside.reshape(inside.shape[-geometry.ndim :]), geometry.aspect
    found = scipy.ndimage.distance_transform_edt(plain, aspect[-geometry.ndim :])
    return found.astype(np.float32).reshape(inside.shape)


def radii(numbers: NDArray, geometry: Geometry) -> NDArray:
    """Return the radius of a disk or ball of each object's size, in steps of the finest axis."""
    sizes = np.bincount(numbers.ravel())[1:] * np.prod(geometry.aspect)
    return (sizes / {2: pi, 3: 4 / 3 * pi}[geometry.ndim]) ** (1 / geometry.ndim)
