"""Turns masks, strokes and points into the zones that the stages learn, and the marked objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import scipy
import skimage
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.objects.candidates import (
    BACKGROUND,
    CORE,
    distances,
    nearest,
    numbers_and_zones,
    object_numbers,
    radii,
)
from vicinal.labeling.pixels.masks import UnpaintedError, check_painted, mask_targets
from vicinal.labeling.pixels.scenes import ImageScene, one_each, one_per_image, rasters
from vicinal.lattice.axes import as_raster
from vicinal.lattice.geometry import Geometry, grown, tiles, whole
from vicinal.lattice.raster import ObjectMask, Raster
from vicinal.lattice.workspace import Workspace
from vicinal.settings import as_list
from vicinal.stack.scene import UNLABELED, is_labeled, visiting

_MANY = 5  # values of one piece each are the numbers of objects, and not their kinds
_MOST_KINDS = 16
_CENTER = 0.65  # of a point's radius is taught as an object's center
_LEAST_RADIUS = 2
_ROUND = 0.6  # the least depth of an object, in the radii of a disk of its size
_CLEARLY = 3  # samples from any object


@dataclass(frozen=True, eq=False)
class MarkedImage:
    """The ``zones`` (z, y, x) to teach, and the ``numbers`` of the objects or of their strokes.

    ``kinds`` has each number's from 1: "" for none, and None for an object that no stroke touches.
    In a mask, the objects ``are_outlined``.
    """

    zones: NDArray
    numbers: NDArray
    kinds: Sequence[str | None]
    are_outlined: bool = False


def object_masks(X: Any, y: Any, kinds: Any, axes: str | None) -> list[ObjectMask]:
    """Describe each image's mask, strokes or table of points, and the ``kinds`` of their values."""
    images = rasters(X, "image")
    if all(isinstance(each, pd.DataFrame) for each in as_list(y)) and as_list(y):
        tables = zip(images, one_each("y", y, X), strict=True)
        y = [_point_mask(image, table, axes) for image, table in tables]
    masks = [ObjectMask.of(mask) for mask in one_per_image(images, y)]
    if kinds is None:
        return masks
    named = [kinds] * len(masks) if isinstance(kinds, Mapping) else as_list(kinds)
    if len(named) != len(masks) or not all(isinstance(each, Mapping) for each in named):
        raise InputError("kinds must be a dict from the mask's values to names, or one per image.")
    return [
        ObjectMask.of(mask, kinds={value: str(name) for value, name in own.items()})
        for mask, own in zip(masks, named, strict=True)
    ]


def _point_mask(image: Raster, table: pd.DataFrame, axes: str | None) -> ObjectMask:
    if "file" in table and table["file"].nunique() > 1:
        raise InputError(f"The points of {image.name} name several files. Give each its own table.")
    letters = str(axes or image.axes or "").upper()
    if not letters:
        letters = "ZYX" if "z" in table else "YX"
        if len(image.shape) > len(letters):
            letters = "C" + letters if image.shape[0] < image.shape[-1] else letters + "C"
    sizes = {a.lower(): n for a, n in zip(letters, image.shape, strict=False) if a != "C"}
    if missing := [name for name in sizes if name not in table]:
        raise InputError(f"The points of {image.name} need the column {missing[0]}, in pixels.")
    places, shape = np.floor(table[[*sizes]].to_numpy(float) + 0.5), tuple(sizes.values())
    if (is_out := ~((places >= 0) & (places <= shape)).all(axis=1)).any():
        raise InputError(
            f"{is_out.sum()} of the {len(table)} points lie outside {image.name}, or lack a "
            "coordinate. Give x as the column and y as the row, in pixels."
        )
    labels = table["label"].astype(object).fillna("") if "label" in table else [""] * len(table)
    codes, names = pd.factorize(pd.Series(labels, dtype=object).map(str))
    values = np.zeros(shape, np.min_scalar_type(len(names)))
    values[*np.minimum(places.astype(int), np.subtract(shape, 1)).T] = codes + 1
    mask = as_raster(values, f"The points of {image.name}")
    return ObjectMask.of(mask, kinds=dict(enumerate(names, 1)), holds_points=True)


def _on_lattice(scene: ImageScene, mask: Raster) -> NDArray:
    return scene.axes.of_mask().read(mask.read(), whole(scene.shape))[0]


def _kinds_of(numbers: NDArray, values: NDArray, kinds: Mapping[int, Any]) -> list[Any]:
    """Return the kind of each number's value."""
    own = np.zeros(int(numbers.max()) + 1, np.int64)
    own[numbers[numbers > 0]] = np.asarray(values)[numbers > 0]
    return [kinds.get(value, "") for value in own[1:].tolist()]


def outlined(
    scenes: Sequence[ImageScene], masks: Sequence[ObjectMask], ignore_label: Any, work: Workspace
) -> list[MarkedImage]:
    """Read masks in which every object is outlined."""
    marked, found = [], set()
    for scene, mask in zip(scenes, masks, strict=True):
        values = _on_lattice(scene, mask)
        numbers, labeled = object_numbers(values, ignore_label, mask.name)
        found |= {*pd.unique(np.asarray(values)[labeled])[: _MOST_KINDS + 1].tolist()}
        numbers, zones = numbers_and_zones(numbers, labeled, scene.geometry)
        marked.append(MarkedImage(zones, numbers, _kinds_of(numbers, values, mask.kinds), True))
    n_objects = sum(len(each.kinds) for each in marked)
    if 2 < len(found) <= min(_MOST_KINDS, n_objects + 1):
        _refuse_strokes(scenes, masks, ignore_label, work)
    return marked


def _refuse_strokes(
    scenes: Sequence[ImageScene], masks: Sequence[Raster], ignore_label: Any, work: Workspace
) -> None:
    targets = mask_targets(scenes, masks, None, ignore_label, work)
    try:
        check_painted(scenes, targets, masks[0].name, work)
    except UnpaintedError:
        raise InputError(
            f"{masks[0].name} seems to hold strokes, since what is marked looks no different from "
            "what lies beside it. Say which value marks the background, as in --background 1 (in "
            "Python, background=1). Without that, every object must be outlined in full."
        ) from None


def painted(
    scenes: Sequence[ImageScene],
    masks: Sequence[ObjectMask],
    background: int,
    ignore_label: Any,
    work: Workspace,
) -> list[MarkedImage]:
    """Read strokes, among which may be label images that number all of their objects."""
    marked = []
    for scene, mask in zip(scenes, masks, strict=True):
        stored = _on_lattice(scene, mask)
        labeled = is_labeled(stored, ignore_label)
        values = whole_values(stored, labeled, mask.name)
        pieces = skimage.measure.label(values)
        value_of = np.zeros(pieces.max() + 1, values.dtype)
        value_of[pieces] = values
        n_pieces = pd.Series(value_of[1:]).value_counts()
        are_numbers = len(n_pieces) > 0 and (n_pieces == 1).mean() >= 0.8
        is_many = are_numbers and len({*n_pieces.index} - {*mask.kinds}) >= _MANY
        if are_numbers and _is_label_image(scene, values, background, is_many, work):
            numbers, zones = numbers_and_zones(values, labeled, scene.geometry)
            marked.append(MarkedImage(zones, numbers, [""] * int(numbers.max()), True))
            continue
        is_background = values == background
        values = _with_loops_filled(np.where(is_background, 0, values), is_background)
        zones = np.select([is_background, values > 0], [BACKGROUND, CORE], UNLABELED)
        numbers = skimage.measure.label(values)
        plain = {} if is_many else {value: str(value) for value in n_pieces.index}
        kinds = _kinds_of(numbers, values, {**plain, **mask.kinds})
        marked.append(MarkedImage(zones.astype(np.uint8), numbers, kinds))
    if not any((each.zones == BACKGROUND).any() for each in marked):
        raise InputError(
            f"{masks[0].name}: no stroke has the background's value, {background}. Paint some on "
            "the background too, or give the value that those have."
        )
    return marked


def without_zones(marks: MarkedImage) -> MarkedImage:
    return replace(marks, zones=np.full_like(marks.zones, UNLABELED))


def whole_values(stored: NDArray, labeled: NDArray, name: str) -> NDArray:
    """Return a mask's values, with 0 where it is unlabeled."""
    values = np.where(labeled, np.asarray(stored), np.zeros((), stored.dtype))
    if (is_odd := (values < 0) | (values % 1 != 0)).any():
        raise InputError(
            f"{name} holds the value {values[is_odd][0]:g}, but objects are marked with whole "
            "numbers above 0. If that value means unlabeled, give it as the label to ignore."
        )
    return values.astype(np.min_scalar_type(int(values.max())))


def _is_label_image(
    scene: ImageScene, values: NDArray, background: int, is_many: bool, work: Workspace
) -> bool:
    """Tell whether values of one piece each are objects' numbers, the background's among them."""
    n_pieces = skimage.measure.label(values == background).max()
    if n_pieces > 1:
        return False
    if is_many:
        parts = np.select([values == background, values > 0], [1, 2], 0)
        rest, own, others = _means(scene, parts, 3, work).T
        if not n_pieces or np.linalg.norm(own - rest) > 0.3 * np.linalg.norm(own - others):
            return True
    doubtful = [background] if n_pieces else np.unique(values)[1:]
    return all(_is_whole_object(scene, values, value, work) for value in doubtful)


def _is_whole_object(scene: ImageScene, values: NDArray, value: int, work: Workspace) -> bool:
    """An object is about as wide as it is long, and the image changes at its border."""
    (box,) = scipy.ndimage.find_objects(np.uint8(values == value))
    reach = tuple(map(ceil, scene.geometry.samples(_CLEARLY + 1)))
    box, geometry = grown(box, reach, reach, scene.shape), scene.geometry
    own = values[box] == value
    is_around = (values[box] == 0) & (np.abs(distances(~own, geometry) - _CLEARLY) <= 1)
    if distances(own, geometry).max() < _ROUND * radii(own.astype(np.uint8), geometry)[0]:
        return False
    with visiting(scene):
        scene.source.prepare(work)
        channels = np.nan_to_num(scene.source.read(box))
    low, middle, high = np.quantile(channels[:, is_around | ~is_around.any()], [0.25, 0.5, 0.75], 1)
    return bool((np.abs(np.median(channels[:, own], 1) - middle) > 3 * (high - low)).any())


def _means(scene: ImageScene, parts: NDArray, count: int, work: Workspace) -> NDArray:
    """Return each channel's mean (n_channels, count) in the ``parts`` (z, y, x) of a scene."""
    sums = np.zeros((scene.source.count + 1, count))
    with visiting(scene):
        scene.source.prepare(work)
        for box in tiles(scene.shape):
            values = scene.source.read(box)
            has_data = ~np.isnan(values).any(axis=0)
            own = parts[box][has_data]
            sums += [np.bincount(own, plane, count) for plane in (None, *values[:, has_data])]
    return np.divide(sums[1:], sums[0], out=np.full_like(sums[1:], np.nan), where=sums[0] > 0)


def corrections(mask: MarkedImage, found: NDArray, geometry: Geometry, most: int) -> MarkedImage:
    """Paint up to ``most`` samples of each zone where the ``found`` objects are clearly wrong."""
    is_invented = (found > 0) & (nearest(mask.numbers, geometry)[0] > _CLEARLY)
    is_wrong = np.where(mask.zones == CORE, found == 0, is_invented)
    zones = np.full_like(mask.zones, UNLABELED)
    for zone in BACKGROUND, CORE:
        places = np.flatnonzero(is_wrong & (mask.zones == zone))
        zones.ravel()[places[:: 1 + len(places) // most]] = zone
    return replace(mask, zones=zones)


def _with_loops_filled(values: NDArray, is_background: NDArray) -> NDArray:
    """Fill each outline that is closed within a slice, unless anything else was painted in it."""
    values = values.copy()
    for plane, is_other in zip(values, is_background, strict=True):
        pieces = skimage.measure.label(plane)
        for number, box in enumerate(scipy.ndimage.find_objects(pieces), 1):
            own = pieces[box] == number
            inside = scipy.ndimage.binary_fill_holes(own) & ~own
            if not (plane[box][inside].any() or is_other[box][inside].any()):
                plane[box][inside] = plane[box][own][0]
    return values


def points_in(mask: ObjectMask, scene: ImageScene, ignore_label: Any) -> tuple[NDArray, list[str]]:
    """Return a mask's points (n, 3) on the scene's lattice, and their kinds."""
    native = scene.axes.native
    stored = native.of_mask().read(mask.read(), whole(native.lattice))[0]
    values = whole_values(stored, is_labeled(stored, ignore_label), mask.name)
    places = (np.argwhere(values) + 0.5) * np.divide(scene.shape, native.lattice)
    return places.astype(int), [mask.kinds.get(value, "") for value in values[values > 0].tolist()]


def clicked(
    scenes: Sequence[ImageScene], masks: Sequence[ObjectMask], ignore_label: Any, work: Workspace
) -> tuple[list[MarkedImage], float]:
    """Put a disk on each point. Also return the disks' radius, which is about the objects'."""
    points = [points_in(mask, s, ignore_label) for s, mask in zip(scenes, masks, strict=True)]
    if not any(kinds for _, kinds in points):
        raise InputError(f"{masks[0].name}: there is no point. Click each object once.")
    radius, marked = _radius(scenes, [places for places, _ in points], work), []
    for scene, mask, (places, kinds) in zip(scenes, masks, points, strict=True):
        apart, owners = _around(places, scene)
        zones = np.where(apart <= _CENTER * radius, np.uint8(CORE), np.uint8(BACKGROUND))
        zones[~is_labeled(_on_lattice(scene, mask), ignore_label)] = UNLABELED
        marked.append(MarkedImage(zones, owners * (apart <= radius), kinds))
    return marked, radius


def _around(places: NDArray, scene: ImageScene) -> tuple[NDArray, NDArray]:
    numbers = np.zeros(scene.shape, np.min_scalar_type(len(places)))
    numbers[*places.T] = np.arange(1, len(places) + 1)
    return nearest(numbers, scene.geometry)


def _radius(scenes: Sequence[ImageScene], points: Sequence[NDArray], work: Workspace) -> float:
    """Return how far from a point its contrast halves, but no more than halfway to the next."""
    gaps = np.concatenate([_gaps(*pair) for pair in zip(points, scenes, strict=True)])
    farthest, profiles, weights = max(int(np.median(gaps) / 2), _LEAST_RADIUS) + 1, [], []
    for scene, places in zip(scenes, points, strict=True):
        if len(places):
            rings = np.rint(_around(places, scene)[0]).clip(max=farthest).astype(int)
            means = _means(scene, rings, farthest + 1, work)
            contrasts = np.nan_to_num(means[:, :-1] - means[:, -1:])
            profiles.append(np.linalg.norm(contrasts, axis=0))
            weights.append(len(places))
    profile = np.average(profiles, 0, weights)
    half = np.flatnonzero(profile >= profile.max() / 2)[-1] + 0.5
    return float(max(min(half, np.quantile(gaps, 0.1) / 2), _LEAST_RADIUS))


def _gaps(places: NDArray, scene: ImageScene) -> NDArray:
    """Return each point's distance to the next, or half the image's side if it is alone."""
    steps = np.array(scene.geometry.aspect)
    if len(places) < 2:
        return np.full(len(places), min((scene.shape * steps)[1:]) / 2)
    return scipy.spatial.KDTree(places * steps).query(places * steps, 2)[0][:, 1]
