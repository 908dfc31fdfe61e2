"""Fitting a labeler to part of its training data, and scoring it cheaply on another part.

Each function fits ``pilot``, and returns what scores it with the settings that it has by then.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.baselines.splits import dealt, later_halves, row_units
from vicinal.labeling.pixels.image_sets import rasters
from vicinal.labeling.pixels.schema import axes_from_mask
from vicinal.labeling.sequences.row_labels import encoded_labels, labels_of_rows
from vicinal.labeling.sequences.rows import Rows
from vicinal.labeling.stack.targets import UNLABELED, is_labeled
from vicinal.lattice.axes import as_raster
from vicinal.lattice.geometry import Box, Shape, three_axes, tiles
from vicinal.lattice.raster import Raster
from vicinal.runtime import seed_of

_MOST_SAMPLES = 30_000
_MOST_SCORED = 2**19  # pixels in all; one image may have half of them


def sequence_pilot(
    pilot: Any, X: Any, y: Any, groups: Any, options: dict[str, Any]
) -> Callable[[], float]:
    rows = Rows.of(X)
    order, labels = rows.arranged(pilot.sequence, pilot.order).order, labels_of_rows(rows, y)
    codes = encoded_labels(labels[order], pilot.ignore_label)[0]
    labeled = codes != UNLABELED
    units = row_units(rows, pilot.sequence, groups, order, labeled)
    held = dealt(units, labeled, 2, seed_of(pilot.random_state)) == 1
    if np.ptp(codes[labeled & ~held]) == 0:
        held = later_halves(codes, labeled)
    held = held[np.argsort(order)]
    pilot.fit(X, rows.as_given(np.ma.array(labels, mask=held)), groups, **options)
    return partial(pilot.score, X, rows.as_given(np.ma.array(labels, mask=~held)))


def pixel_pilot(
    pilot: Any, X: Any, y: Any, groups: Any, options: dict[str, Any]
) -> Callable[[], float]:
    images, masks = rasters(X, "image"), rasters(y, "mask")
    classes = [set(_profiles(mask.read(), pilot.ignore_label)) for mask in masks]
    labeled = np.array([len(each) > 0 for each in classes])
    units = np.arange(len(masks)) if groups is None else pd.factorize(pd.Series(groups))[0]
    seed = seed_of(pilot.random_state)
    held = dealt(units, labeled, 2, seed) == 1
    taught, scored = np.flatnonzero(labeled & ~held), np.flatnonzero(labeled & held)
    truths = list(masks)
    if len(scored) == 0 or len(set().union(*(classes[index] for index in taught))) < 2:
        taught = scored = np.flatnonzero(labeled)
        for index in taught:
            masks[index], truths[index] = _halves(masks[index], pilot.ignore_label)

    # Parts would give away the labels that are held out.
    several = isinstance(X, list | tuple)
    per_image = {
        name: list(options[name]) if several else [options[name]]
        for name in ("sample_weight", "maps")
        if options.get(name) is not None
    }
    layout = {name: options[name] for name in ("axes", "spacing") if options.get(name) is not None}
    pilot.set_params(max_samples=_MOST_SAMPLES, **layout).fit(
        [images[index] for index in taught],
        [masks[index] for index in taught],
        **{name: [each[index] for index in taught] for name, each in per_image.items()},
    )

    cases, size = [], 0
    for index in np.random.default_rng(seed).permutation(scored):
        truth = truths[index]
        crop = partial(_cropped, mask=truth, box=_box(truth, pilot.ignore_label))
        case = [crop(images[index], pilot.axes), crop(truth, None)]
        if "maps" in per_image:
            case.append(crop(as_raster(per_image["maps"][index], f"maps {index}"), None))
        size += prod(case[1].shape)
        if size > _MOST_SCORED:
            break
        cases.append(case)
    crops, crops_truths, *maps = map(list, zip(*cases, strict=True))
    return partial(pilot.score, crops, crops_truths, **({"maps": maps[0]} if maps else {}))


def _profiles(array: Any, ignore_label: Any, place: Shape = ()) -> dict[Any, NDArray]:
    """Count each class in ``array[place]`` by the first axis of that, a tile at a time."""
    shape, fixed = array.shape[len(place) :], [slice(at, at + 1) for at in place]
    profiles: dict[Any, NDArray] = defaultdict(partial(np.zeros, shape[0], int))
    for box in tiles(three_axes(shape)):
        sides = box[-len(shape) :]
        labels = array[*fixed, *sides]
        labeled = is_labeled(labels, ignore_label)
        found, along = np.asarray(labels)[labeled], labeled.nonzero()[len(place)] + sides[0].start
        for label in np.unique(found).tolist():
            profiles[label] += np.bincount(along[found == label], minlength=shape[0])
    return profiles


@dataclass(frozen=True)
class _Half:
    """A mask in which only the labels up to their class's flat index in ``middles`` show.

    With ``later``, only the others do.
    """

    array: Any
    shape: Shape
    middles: dict[Any, Any]
    later: bool

    def __getitem__(self, box: Box) -> NDArray:
        given = self.array[box]
        labels, shown = np.asarray(given), np.zeros(given.shape, bool)
        sides = [np.arange(*side.indices(n)) for side, n in zip(box, self.shape, strict=True)]
        places = np.ravel_multi_index(np.ix_(*sides), self.shape)
        for label, middle in self.middles.items():
            shown |= (labels == label) & ((places > middle) == self.later)
        return np.ma.array(labels, mask=~(shown & is_labeled(given, None)))


def _halves(mask: Raster, ignore_label: Any) -> tuple[Raster, Raster]:
    """Return a mask of each class's earlier half, and one of its later half."""
    array, middles = mask.read(), {}
    for label, profile in _profiles(array, ignore_label).items():
        rank, place = (profile.sum() - 1) // 2, list[int]()
        while len(place) < len(mask.shape):  # the slice with that pixel, an axis at a time
            counts = _profiles(array, ignore_label, tuple(place))[label] if place else profile
            place.append(int(np.searchsorted(counts.cumsum(), rank, "right")))
            rank -= counts[: place[-1]].sum()
        middles[label] = np.ravel_multi_index(place, mask.shape)

    def half(later: bool) -> Raster:
        return replace(mask, read=lambda: _Half(mask.read(), mask.shape, middles, later))

    return half(False), half(True)


def _box(mask: Raster, ignore_label: Any) -> list[slice]:
    """Return a box around some of the labels: the whole mask, unless it is too large to cut."""
    shape = np.array(mask.shape)
    sides = shape.copy()
    while sides.prod() > _MOST_SCORED // 2:
        sides[sides.argmax()] = sides.max() * 0.9
    array, center = mask.read(), list[int]()
    for _ in shape:  # the middle one of the slices with labels, an axis at a time
        filled = np.flatnonzero(sum(_profiles(array, ignore_label, tuple(center)).values()))
        center.append(int(filled[len(filled) // 2]) if len(filled) else 0)
    starts = (center - sides // 2).clip(0, shape - sides)
    return [slice(*pair) for pair in zip(starts.tolist(), (starts + sides).tolist(), strict=True)]


def _cropped(image: Raster, axes: str | None, mask: Raster, box: list[slice]) -> Raster:
    letters, spatial = axes_from_mask(image, mask, axes).letters, iter(box)
    index = tuple(slice(None) if letter == "C" else next(spatial) for letter in letters)
    crop = image.read()[index].copy()
    return replace(image, shape=crop.shape, read=lambda: crop, axes=letters)
