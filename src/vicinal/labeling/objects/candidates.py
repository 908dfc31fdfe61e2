"""The zones of an object, ways to cut them into candidate objects, and the choice among those."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import pi
from typing import Any, Self

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.geometry import Geometry, Shape, grown
from vicinal.lattice.necks import split_at_necks
from vicinal.stack.scene import UNLABELED, is_labeled

ZONES = ("background", "contact", "edge", "core")
BACKGROUND, CONTACT, EDGE, CORE = range(len(ZONES))
_CORE_DEPTH = 0.5
N_TRAITS = 28
_MOST_OVERLAP = 0.3
_SAME = 0.8
_BALL = {2: pi, 3: 4 / 3 * pi}  # the size at a radius of 1
_LOWEST_PEAK = 0.02
_THICKNESS, _THINNEST = 0.87, 0.3  # the depth of a usual object and of a speck, in radii
_SAY_OF_OWN_SIZE = 0.6
_SAY_OF_CONTRAST = 0.75  # the power with which a dim seam deepens a neck


def object_numbers(mask: Any, ignore_label: Any, name: str) -> tuple[NDArray, NDArray]:
    """Return a mask's objects, numbered from 1, and where it is labeled.

    The pieces of a mask that has just one value for all of them are numbered, with a warning.
    """
    import pandas as pd  # slow, and not needed to predict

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


def numbers_and_zones(
    numbers: NDArray, labeled: NDArray, geometry: Geometry
) -> tuple[NDArray, NDArray]:
    """Number the connected objects of a mask (z, y, x) from 1, and find each sample's zone.

    An object's core is its deeper half, its contact is where it meets another, and the rest is
    its edge.
    """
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
    return numbers.astype(np.min_scalar_type(numbers.max())), zones


def distances(inside: NDArray, geometry: Geometry) -> NDArray:
    """Return how far each sample (z, y, x) is from the nearest one that isn't ``inside``."""
    if inside.all():
        return np.ones(inside.shape, np.float32)
    plain, aspect = inside.reshape(inside.shape[-geometry.ndim :]), geometry.aspect
    found = scipy.ndimage.distance_transform_edt(plain, aspect[-geometry.ndim :])
    return found.astype(np.float32).reshape(inside.shape)


def nearest(numbers: NDArray, geometry: Geometry) -> tuple[NDArray, NDArray]:
    """Return each sample's distance to the nearest of the objects (z, y, x), and its number."""
    if not numbers.any():
        return np.full(numbers.shape, np.inf, np.float32), numbers
    plain, aspect = numbers.reshape(numbers.shape[-geometry.ndim :]), geometry.aspect
    found, places = scipy.ndimage.distance_transform_edt(
        plain == 0, aspect[-geometry.ndim :], return_indices=True
    )
    return found.astype(np.float32).reshape(numbers.shape), plain[*places].reshape(numbers.shape)


def radii(numbers: NDArray, geometry: Geometry) -> NDArray:
    """Return the radius of a disk or ball of each object's size, in steps of the finest axis."""
    sizes = np.bincount(numbers.ravel())[1:] * np.prod(geometry.aspect)
    return (sizes / _BALL[geometry.ndim]) ** (1 / geometry.ndim)


@dataclass(frozen=True, eq=False)
class ZoneMaps:
    """The ``zones``' probabilities (4, z, y, x) and the image's ``brightness`` (z, y, x).

    ``radius`` is a typical object's, in steps of the finest axis.
    """

    zones: NDArray
    brightness: NDArray
    geometry: Geometry
    radius: float

    @cached_property
    def foreground(self) -> NDArray:
        return self.zones[BACKGROUND] < 0.5

    @cached_property
    def depth(self) -> NDArray:
        """How deep in an object the stack takes a sample to be, from 0 to 1."""
        return np.float32(0.4) * self.zones[EDGE] + self.zones[CORE]

    @cached_property
    def distance(self) -> NDArray:
        """How far the background is, in radii."""
        return distances(self.foreground, self.geometry) / np.float32(self.radius)

    @cached_property
    def height(self) -> NDArray:
        return self.blurred(self.depth, 1 / 7) + np.float32(0.3) * self.distance

    def blurred(self, values: NDArray, radii: float) -> NDArray:
        return scipy.ndimage.gaussian_filter(values, self.geometry.samples(radii * self.radius))

    def grown(self, seeds: NDArray, height: NDArray) -> NDArray:
        """Grow each piece of the ``seeds`` downhill. A piece of foreground without any is whole."""
        shape, foreground = self.foreground.shape[-self.geometry.ndim :], self.foreground
        markers = scipy.ndimage.label(seeds & foreground, np.ones((3, 3, 3)))[0]
        given = -height.reshape(shape), markers.reshape(shape)
        flooded = skimage.segmentation.watershed(*given, mask=foreground.reshape(shape))
        labels = flooded.reshape(foreground.shape)
        rest = scipy.ndimage.label(foreground & (labels == 0))[0]
        return np.where(rest > 0, rest + labels.max(), labels)

    def from_peaks(self, height: NDArray, radii: float) -> NDArray:
        """Grow from the samples that are the highest within so many ``radii``."""
        reach = self.geometry.samples(radii * self.radius)
        sides = [
            2 * max(round(each), axis in self.geometry.axes) + 1 for axis, each in enumerate(reach)
        ]
        return self.grown(scipy.ndimage.maximum_filter(height, sides) == height, height)

    def shares(self, sizes: NDArray) -> NDArray:
        """Return numbers of samples as shares of a typical object's."""
        ndim = self.geometry.ndim
        return sizes * np.prod(self.geometry.aspect) / (_BALL[ndim] * self.radius**ndim)

    def peaks(self) -> tuple[NDArray, NDArray]:
        """Return the flat indices of the likeliest centers within a radius, and their heights."""
        height = self.blurred(self.zones[CORE], 0.45)
        sides = [2 * round(0.8 * each) + 1 for each in self.geometry.samples(self.radius)]
        is_peak = (scipy.ndimage.maximum_filter(height, sides) == height) & (height > _LOWEST_PEAK)
        places = np.flatnonzero(is_peak)
        plateaus = scipy.ndimage.label(is_peak, np.ones((3, 3, 3)))[0].ravel()[places]
        places = places[np.unique(plateaus, return_index=True)[1]]
        return places, height.ravel()[places]

    def at_own_size(self, speck: float) -> "ZoneMaps":
        """Move the radius towards that of these objects, and fill holes of a ``speck``'s radius."""
        pieces, count = scipy.ndimage.label(self.foreground)
        depths = np.zeros(count + 1, np.float32)
        np.maximum.at(depths, pieces[self.foreground], self.distance[self.foreground])
        # A clump is as thick as its objects. Two usual ones keep a few specks from deciding.
        thickness = np.median([1, 1, *depths[depths > _THINNEST] / _THICKNESS])
        gaps = scipy.ndimage.label(~self.foreground)[0]
        is_hole = np.append(False, radii(gaps, self.geometry) < speck)[gaps]
        zones = self.zones.copy()
        zones[BACKGROUND, is_hole] = 0
        radius = self.radius * float(thickness.clip(0.5, 2)) ** _SAY_OF_OWN_SIZE
        return replace(self, zones=zones, radius=radius)

    def cut_at_necks(self, neck: float, by_contrast: bool = False) -> NDArray:
        """Cut where a clump is narrower, or also fainter, than ``neck`` times its lesser bulge."""
        weights, inside, blur = None, self.foreground, max(self.radius / 7, 1)
        if by_contrast and not inside.all():
            smooth = self.blurred(self.brightness, blur / self.radius)
            contrast = np.abs(smooth - np.median(smooth[~inside])) + 1e-6
            pieces = scipy.ndimage.label(inside)[0]
            means = np.bincount(pieces.ravel(), contrast.ravel()) / np.bincount(pieces.ravel())
            weights = (contrast / means[pieces]) ** _SAY_OF_CONTRAST
        return split_at_necks(
            inside, self.geometry, neck=neck, ragged=0, blur=blur, weights=weights
        )


def _inside(least: float) -> Callable[[ZoneMaps], NDArray]:
    return lambda w: w.grown(w.zones[EDGE] + w.zones[CORE] > least, w.height)


def _cores(least: float) -> Callable[[ZoneMaps], NDArray]:
    return lambda w: w.grown(w.zones[CORE] > least, w.height)


# The ways to cut the foreground into objects. A model file holds these names.
MASK_ROUTES: dict[str, Callable[[ZoneMaps], NDArray]] = {
    "connected pieces": lambda w: scipy.ndimage.label(w.foreground)[0],
    "cut at sure borders": _inside(0.5),
    "cut at likely borders": _inside(0.8),
    "likely cores": _cores(0.25),
    "cores": _cores(0.5),
    "sure cores": _cores(0.75),
    "fine shape": lambda w: w.from_peaks(w.blurred(w.distance, 0.12), 0.3),
    "coarse shape": lambda w: w.from_peaks(w.blurred(w.distance, 0.2), 0.6),
    "fine depth": lambda w: w.from_peaks(w.height, 0.3),
    "coarse depth": lambda w: w.from_peaks(w.height, 0.6),
}
# Strokes teach only the foreground. The route that cuts most comes first.
STROKE_ROUTES: dict[str, Callable[[ZoneMaps], NDArray]] = {
    "necks and dim seams": lambda w: w.cut_at_necks(0.95, by_contrast=True),
    "necks": lambda w: w.cut_at_necks(0.95),
    "narrow necks": lambda w: w.cut_at_necks(0.75),
    "connected pieces": MASK_ROUTES["connected pieces"],
}
ROUTES = MASK_ROUTES | STROKE_ROUTES


@dataclass(frozen=True, eq=False)
class Candidates:
    """The objects that several routes propose for one foreground, numbered from 0 through all.

    ``places`` (n,) are the foreground's flat indices in ``shape``, and ``owners`` (n_routes, n)
    says which of each route's candidates a place belongs to.
    """

    shape: Shape
    places: NDArray
    owners: NDArray

    @classmethod
    def of(cls, window: ZoneMaps, routes: Sequence[str]) -> Self:
        places = np.flatnonzero(window.foreground)
        owners, count = np.zeros((len(routes), len(places)), np.int32), 0
        for row, name in zip(owners, routes if len(places) else (), strict=False):
            found, row[:] = np.unique(ROUTES[name](window).ravel()[places], return_inverse=True)
            row += count
            count += len(found)
        return cls(window.foreground.shape, places, owners)

    @cached_property
    def sizes(self) -> NDArray:
        return np.bincount(self.owners.ravel())

    @property
    def routes(self) -> NDArray:
        return np.searchsorted(self.owners.max(axis=1, initial=-1), np.arange(len(self.sizes)))

    def means(self, values: NDArray) -> NDArray:
        """Return each candidate's mean of ``values`` at the places (n,)."""
        return np.bincount(self.owners.ravel(), np.tile(values, len(self.owners))) / self.sizes

    def best_ious(self, others: NDArray, their_sizes: NDArray) -> NDArray:
        """Return each one's greatest IoU with the objects that are numbered ``others`` (n,)."""
        best = np.zeros(len(self.sizes))
        for own in self.owners:
            keys = own.astype(np.int64) * len(their_sizes) + others
            pairs, shared = np.unique(keys, return_counts=True)
            ours, theirs = np.divmod(pairs, len(their_sizes))
            np.maximum.at(best, ours, shared / (self.sizes[ours] + their_sizes[theirs] - shared))
        return best

    def traits(self, window: ZoneMaps) -> NDArray:
        """Return the features (N_TRAITS, n_candidates) for a rater. Saved ones rely on them."""
        if not len(self.places):
            return np.zeros((N_TRAITS, 0), np.float32)
        own = np.hstack([_traits(window, self.places, row - row.min()) for row in self.owners])
        ious = np.array([self.best_ious(row, self.sizes) for row in self.owners])
        agreement = ious.mean(axis=0), (ious > _SAME).mean(axis=0), ious.min(axis=0)
        return np.vstack([own, *agreement]).astype(np.float32)

    def chosen(self, merits: NDArray, least: float) -> tuple[NDArray, NDArray]:
        """Take the best candidates that hardly overlap. Also number the places by them, from 1."""
        members = np.argsort(self.owners.ravel(), kind="stable") % max(len(self.places), 1)
        stops, order = np.cumsum(self.sizes), np.argsort(-merits, kind="stable")
        numbers, taken = np.zeros(len(self.places), np.int32), []
        for candidate in order[merits[order] > least].tolist():
            own = members[stops[candidate] - self.sizes[candidate] : stops[candidate]]
            free = own[numbers[own] == 0]
            if len(free) >= (1 - _MOST_OVERLAP) * len(own):
                taken.append(candidate)
                numbers[free] = len(taken)
        return np.array(taken, int), numbers


def _traits(window: ZoneMaps, places: NDArray, owner: NDArray) -> NDArray:
    """Describe one route's objects by shape, by their zones, and by their borders."""
    sizes, geometry = np.bincount(owner), window.geometry

    def mean(values: NDArray, where: NDArray | None = None) -> NDArray:
        if where is None:
            return np.bincount(owner, values) / sizes
        return np.bincount(owner, values * where) / np.bincount(owner, where).clip(1)

    def most(values: NDArray) -> NDArray:
        out = np.zeros(len(sizes), np.float32)
        np.maximum.at(out, owner, values.astype(np.float32))
        return out

    shape, axes = window.foreground.shape, list(geometry.axes)
    points = np.array(np.unravel_index(places, shape))[axes]
    on_border, on_cut, on_frame = _borders(shape, places, points, owner)
    steps = np.array(geometry.aspect)[axes]
    offsets = np.array([(each - mean(each)[owner]) for each in points]) * steps[:, None]
    moments = np.array([[mean(a * b) for a in offsets] for b in offsets]).T + np.diag(steps**2) / 12
    spreads, inverse = np.linalg.eigvalsh(moments), np.linalg.inv(moments)
    # How far out a sample lies in the ellipse with the object's moments, which ends at 1.
    out = sum(
        inverse[owner, i, j] * a * b for i, a in enumerate(offsets) for j, b in enumerate(offsets)
    )
    out = np.sqrt(np.abs(out) / (len(axes) + 2))
    center, volume = out < 0.4, sizes * steps.prod()
    zones = window.zones.reshape(len(window.zones), -1)[:, places]
    depth, brightness = window.depth.ravel()[places], window.brightness.ravel()[places]
    brightness = brightness - mean(brightness)[owner]
    brightness /= np.sqrt(mean(brightness**2) + 1e-9)[owner]
    return np.array(
        [
            volume / window.radius ** len(axes),
            volume / np.sqrt(spreads.prod(axis=1)),
            spreads[:, 0] / spreads[:, -1],
            mean(on_border) * sizes ** (1 / len(axes)),
            mean(on_cut, on_border),
            most(on_frame),
            mean(out > 1),
            mean((out - mean(out, on_border)[owner]) ** 2, on_border),
            *map(mean, zones),
            most(zones[CORE]),
            most(1 - zones[BACKGROUND]),
            mean(zones[CONTACT], on_cut),
            mean(zones[CONTACT], out < 0.6),
            *(mean(depth, where) for where in (on_border, on_cut, center)),
            most(depth * on_cut),
            mean(depth, center) - mean(depth, on_cut),
            mean(depth * (out < 0.55)) / (mean(depth) + 1e-3),
            *(mean(brightness, where) for where in (on_border, on_cut, center)),
        ]
    )


def _borders(
    shape: Shape, places: NDArray, points: NDArray, owner: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Tell the places that lie beside anything else, beside another object, and at the frame."""
    labels = np.full(np.prod(shape), -1, np.int32)
    labels[places] = owner
    on_border, on_cut, on_frame = np.zeros((3, len(places)), bool)
    for axis, along in enumerate(points, 3 - len(points)):
        for step in -1, 1:
            inside = (along + step >= 0) & (along + step < shape[axis])
            beside = labels[places + inside * step * int(np.prod(shape[axis + 1 :]))]
            on_border |= beside != owner
            on_cut |= (beside != owner) & (beside >= 0)
            on_frame |= ~inside
    return on_border, on_cut, on_frame
