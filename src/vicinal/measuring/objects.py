"""Finds the objects of a label image of any size, and measures them tile by tile."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from math import ceil, pi, prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage
from skimage.measure import label
from skimage.segmentation import watershed

from vicinal.errors import InputError
from vicinal.lattice.axes import Axes, local_copy
from vicinal.lattice.geometry import Box, Geometry, Shape, grown, tiles, whole, within
from vicinal.lattice.numbering import numbered
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace
from vicinal.measuring import columns
from vicinal.measuring.columns import Sums, merged, tile_sums
from vicinal.measuring.grid import Grid

# Two bulges are two objects if their neck is below this share of the lesser one's thickness,
NECK = 0.95
# less this many samples, which a ragged outline accounts for.
RAGGED = 0.1
# The pixel grid alone makes necks along a ring or a thread of even width, and the more of them
# the longer it is. So a neck of so many samples is none in a shape of so many balls of its width.
RIPPLES = ((0.5, 3.5), (1.0, 6.0))
_BLUR = 1.0
OBJECT = "object"  # the class of numbered objects
WHOLE = 2**22  # samples; a larger image is cut into objects block by block
TILE = 2**20
_SPLIT_MARGINS = {2: 64, 3: 24}


def split(inside: NDArray, geometry: Geometry, deepest: float = np.inf) -> NDArray:
    """Number the objects of a mask (z, y, x). What lies deeper than ``deepest`` isn't cut."""
    if inside.all() or not inside.any():
        return inside.astype(np.int32)
    ndim = geometry.ndim
    mask = inside.reshape(inside.shape[-ndim:])
    depth = ndimage.distance_transform_edt(mask, geometry.aspect[-ndim:]).astype(np.float32)
    depth = ndimage.gaussian_filter(depth, geometry.samples(_BLUR)[-ndim:], truncate=2)
    depth = np.minimum(depth, np.float32(deepest)) * mask
    is_peak = mask.copy()
    for before, after in _neighbors(ndim):
        is_peak[before] &= depth[before] >= depth[after]
        is_peak[after] &= depth[after] >= depth[before]
    seeds, count = ndimage.label(is_peak)
    heights = np.zeros(count + 1)
    heights[seeds[is_peak]] = depth[is_peak]
    basins = watershed(-depth, seeds, mask=mask)
    passes = _passes(basins, depth)
    owners = _joined(heights, *passes, NECK, RAGGED)
    sizes = np.bincount(basins.ravel(), minlength=count + 1) * prod(geometry.aspect[-ndim:])
    balls = (pi if ndim == 2 else 4 * pi / 3) * heights**ndim
    for ripple, length in RIPPLES:
        bands = _joined(heights, *passes, 1, ripple)
        is_long = np.bincount(bands, sizes, count + 1) > length * balls
        owners = np.where(is_long[bands[owners]], owners[bands[owners]], owners)
    return np.unique(owners, return_inverse=True)[1][basins].reshape(inside.shape)


def _neighbors(ndim: int) -> list[tuple[tuple[slice, ...], ...]]:
    sides = slice(None, -1), slice(1, None)
    return [tuple((*[slice(None)] * axis, side) for side in sides) for axis in range(ndim)]


def _passes(basins: NDArray, depth: NDArray) -> tuple[NDArray, NDArray]:
    """Return the pairs (n, 2) of basins that meet, and each one's highest pass, highest first."""
    pairs, levels = [], []
    for before, after in _neighbors(basins.ndim):
        first, second = basins[before], basins[after]
        meets = np.nonzero((first != second) & (first > 0) & (second > 0))
        pairs.append(np.sort(np.column_stack([first[meets], second[meets]])))
        levels.append(np.minimum(depth[before][meets], depth[after][meets]))
    order = np.argsort(-np.concatenate(levels), kind="stable")
    ends = np.concatenate(pairs)[order].astype(np.int64)
    highest = np.sort(np.unique(ends[:, 0] << 32 | ends[:, 1], return_index=True)[1])
    return ends[highest], np.concatenate(levels)[order][highest]


def _joined(
    heights: NDArray, pairs: NDArray, levels: NDArray, share: float, slack: float
) -> NDArray:
    """Return the highest basin that each joins, by passes above ``share * height - slack``."""
    owners, peaks = list(range(len(heights))), heights.tolist()

    def owner_of(basin: int) -> int:
        while owners[basin] != basin:
            owners[basin] = owners[owners[basin]]
            basin = owners[basin]
        return basin

    for pair, level in zip(pairs.tolist(), levels.tolist(), strict=True):
        lower, higher = sorted(map(owner_of, pair), key=peaks.__getitem__)
        if level >= share * peaks[lower] - slack:
            owners[lower] = higher
    return np.array(list(map(owner_of, range(len(owners)))))


@dataclass(frozen=True)
class Reading:
    """How to read a label image's values.

    Unless they are ``numbered`` objects, an object is a connected piece of one of the ``classes``,
    by default of any value but 0. An object that meets no data may be cut, unless the labels'
    ``nodata_is_background``.
    """

    numbered: bool
    classes: Collection[int] | None = None
    split: bool = False
    min_size: int = 1
    names: Mapping[int, str] = field(default_factory=dict)
    nodata: int | None = None
    nodata_is_background: bool = False


class Measured(NamedTuple):
    """A row an object, how many samples have data, and a way to read the numbers (z, y, x)."""

    table: pd.DataFrame
    n_samples: int
    numbers: Callable[[Box], NDArray]


class Layer(NamedTuple):
    """A label image or a picture, and which of its axes is which."""

    raster: Raster
    axes: Axes


def measured(
    labels: Layer,
    image: Layer | None,
    reading: Reading,
    grid: Grid,
    work: Workspace,
    task: str = "",
) -> Measured:
    """The ``image`` must have the lattice of the ``labels``."""
    shape, values = labels.axes.lattice, _Values(labels, reading.nodata, work)
    find = None if reading.numbered else _pieces(values, reading, grid, work, task)
    numbers = find or (lambda box: values.read(box)[0])
    pixels = image and local_copy(image.raster.read(), work, "")
    ring = (grid.ndim - 2, 1, 1)

    def sum_up(box: Box) -> tuple[Sums, int]:
        around = grown(box, ring, ring, shape)
        own, (classes, has_data) = within(box, around), values.read(around)
        found = find(around) if find else classes
        sides = zip(ring, own, found.shape, strict=True)
        padding = [(r - side.start, r - (n - side.stop)) for r, side, n in sides]
        channels = list(image.axes.read(pixels, around)) if image else []
        is_gap = ~has_data & (not reading.nodata_is_background)
        for channel in channels:
            is_gap |= np.ma.getmaskarray(channel) | np.isnan(np.asarray(channel))
        is_border = _beside(np.pad(is_gap, padding, constant_values=True), ring)
        ringed = np.pad(found[own[0]], [(0, 0), *padding[1:]])
        sums = tile_sums(ringed, classes[own], is_border, [c[own] for c in channels], box, grid)
        return sums, int(np.count_nonzero(has_data[own]))

    parts, counts = zip(*work.map(sum_up, tiles(shape, TILE), task and "Measuring"), strict=True)
    sums = merged(parts)
    is_kept = sums["size"] >= reading.min_size
    sums = {key: sums.pop(key)[is_kept] for key in list(sums)}
    names = columns.channel_names(image.raster.bands.names, image.axes.channels) if image else []
    table = {
        "object": sums["object"].astype(np.uint64 if sums["object"].dtype == np.uint64 else int),
        "class": _classes(sums["class"], reading),
        **columns.sizes_and_shapes(sums, grid),
        **columns.intensities(sums, names),
    }
    return Measured(pd.DataFrame(table, copy=False), sum(counts), numbers)


def _beside(is_gap: NDArray, ring: Shape) -> NDArray:
    """Tell which of the samples inside the ``ring`` are a gap, or share a side with one."""
    inner = [slice(r, n - r) for r, n in zip(ring, is_gap.shape, strict=True)]
    found = is_gap[*inner].copy()
    for axis in np.flatnonzero(ring):
        for side in slice(None, -2), slice(2, None):
            found |= is_gap[*inner[:axis], side, *inner[axis + 1 :]]
    return found


def _classes(values: NDArray, reading: Reading) -> NDArray:
    if reading.numbered:
        return np.array([OBJECT], object).repeat(len(values))
    if not reading.names:
        return values.astype(int)
    found, indices = np.unique(values, return_inverse=True)
    return np.array([reading.names.get(v, str(v)) for v in found.tolist()], object)[indices]


class _Values:
    def __init__(self, labels: Layer, nodata: int | None, work: Workspace) -> None:
        self.name, self.axes, self.nodata = labels.raster.name, labels.axes, nodata
        self.array: Any = local_copy(labels.raster.read(), work, "")

    def read(self, box: Box) -> tuple[NDArray, NDArray]:
        """Return whole numbers (z, y, x) with 0 for no data, and where there is data."""
        stored = self.axes.read(self.array, box)[0]
        values, has_data = np.asarray(stored), ~np.ma.getmaskarray(stored)
        if self.nodata is not None:
            has_data &= values != self.nodata
        if values.dtype.kind == "f":
            has_data &= ~np.isnan(values)
        if not has_data.all():
            values = np.where(has_data, values, values.dtype.type(0))
        if values.dtype.kind in "ui":
            return values, has_data
        with np.errstate(invalid="ignore"):
            integers = values.astype(np.int64)
        if (is_odd := integers != values).any():
            raise InputError(
                f"{self.name} holds the value {values[is_odd][0]:g}, but labels are whole numbers. "
                "Give the label image, not a picture or probabilities."
            )
        return integers, has_data


def _pieces(
    values: _Values, reading: Reading, grid: Grid, work: Workspace, task: str
) -> Callable[[Box], NDArray]:
    shape = values.axes.lattice
    geometry, is_whole = grid.geometry(shape), prod(shape) <= WHOLE
    reach = _SPLIT_MARGINS[grid.ndim] * reading.split

    def find(box: Box) -> NDArray:
        classes, inside = values.read(box)
        inside &= classes != 0 if reading.classes is None else np.isin(classes, [*reading.classes])
        if not reading.split:
            codes = (classes.astype(np.int64) + (classes >= 0)) * inside  # Class 0 may be wanted.
            return _without_specks(label(codes, connectivity=1), reading.min_size * (not is_whole))
        found = np.zeros(classes.shape, np.int32)
        for value in pd.unique(classes[inside]):
            own = inside & (classes == value)
            # Only what a block sees can tell a neck from a bulge.
            parts = split(own, geometry, np.inf if is_whole else 0.75 * reach)
            found = np.where(own, parts + found.max(), found)
        return found

    if is_whole:
        return find(whole(shape)).__getitem__
    margin = tuple(map(ceil, geometry.samples(reach)))
    agreement = 0.5 if reading.split else 0
    pieces = numbered(find, shape, margin, work, agreement, task and "Finding objects")
    return lambda box: pieces.read(box)[0]


def _without_specks(found: NDArray, min_size: int) -> NDArray:
    """Drop the small pieces that end within a block, of which a noisy map has too many to hold."""
    if min_size <= 1:
        return found
    is_kept = np.bincount(found.ravel()) >= min_size
    for axis in np.flatnonzero(np.array(found.shape) > 1):
        is_kept[found.take([0, -1], axis)] = True
    return found * is_kept[found]
