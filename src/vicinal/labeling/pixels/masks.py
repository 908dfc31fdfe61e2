"""Masks as training targets, and the check that strokes weren't given as a full mask."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.lattice.axes import Axes
from vicinal.lattice.fields import ArrayField, Field, Local
from vicinal.lattice.geometry import tiles, whole
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace
from vicinal.stack.scene import (
    UNLABELED,
    Targets,
    check_class_count,
    check_classes,
    checked_weights,
    each_scene,
    is_labeled,
)

_REST_SHARE = 0.5  # of the masks, at least
_TILES = 16
_MOST_SAMPLES, _FEWEST_SAMPLES = 2000, 40  # of a class in a tile; of a class in all
_APART = 0.97  # the least share of a stroke's outline that borders on the rest
_STEP = 2  # pixels
_SHARPER = 1.22  # the largest ratio of the changes at an outline and beyond it
_SHIFT = 0.15  # standard deviations
# The largest difference between the cumulative distributions inside and outside. Classes that
# touch are more often those of a full mask, such as faint parts of an organ.
_GAP_APART, _GAP_TOUCHING = 0.4, 0.12


def mask_targets(
    scenes: Sequence[ImageScene],
    masks: Sequence[Raster],
    weights: Sequence[Any] | None,
    ignore_label: Any,
    work: Workspace,
    on_lattice: bool = False,
) -> Targets:
    """Read each mask once. Pixels without data count as unlabeled.

    Masks are laid out like their images, unless they are ``on_lattice`` (z, y, x) already.
    """
    encoded = each_scene(
        lambda i: _encode(scenes[i], masks[i], ignore_label, work, on_lattice),
        scenes,
        work,
        "Reading masks",
    )
    values = sorted({value for _, counts in encoded for value in counts})
    others = f" and the {len(masks) - 1} other mask(s)" if len(masks) > 1 else ""
    check_classes(np.array(values), masks[0].name + others)
    fields: list[Field] = []
    for codes, counts in encoded:
        renumbered = np.full(UNLABELED + 1, UNLABELED, np.uint8)
        renumbered[: len(counts)] = np.searchsorted(values, list(counts))
        fields.append(Local(partial(np.take, renumbered), [ArrayField(codes)], 1, dtype=np.uint8))
    return Targets(
        np.array(values, _label_type(masks, values, ignore_label)),
        fields,
        np.array([[counts.get(value, 0) for value in values] for _, counts in encoded]),
        None if weights is None else list(map(_weights, scenes, weights)),
    )


def nodata_value(classes: NDArray, nodata_label: Any, ignore_label: Any) -> int:
    """Return the label for no data: the chosen one, the ignored one, or the type's largest free."""
    if nodata_label is not None:
        if not isinstance(nodata_label, int | np.integer) or nodata_label in classes.tolist():
            raise InputError(
                f"nodata_label must be a whole number that is no class, not {nodata_label!r}."
            )
        return int(nodata_label)
    if ignore_label is not None and float(ignore_label).is_integer():
        return int(ignore_label)
    largest = 255 if classes.dtype == bool else int(np.iinfo(classes.dtype).max)
    return next(value for value in range(largest, -2, -1) if value not in classes.tolist())


def _whole_value(value: Any, mask: Raster) -> int:
    if isinstance(value, str) or not float(value).is_integer():
        raise InputError(
            f"{mask.name} holds the value {value!r}. A mask needs a whole number for each class; "
            "if it was resized, do that again with nearest-neighbor interpolation."
        )
    return int(value)


def _encode(
    scene: ImageScene, mask: Raster, ignore_label: Any, work: Workspace, on_lattice: bool
) -> tuple[Any, dict[int, int]]:
    """Return the mask as bytes that number its values as they are met, and each value's count."""
    axes = Axes("ZYX", scene.shape) if on_lattice else scene.axes.of_mask()
    if mask.shape != axes.shape:
        raise InputError(
            f"{mask.name} has shape {mask.shape}, but {scene.name} has {scene.axes.spatial_shape}."
        )
    nodata, array = scene.nodata(work), mask.read()
    codes = work.empty((1, *scene.shape), np.uint8)
    counts: dict[int, int] = {}
    for box in tiles(scene.shape):
        labels = axes.read(array, box)
        labeled = is_labeled(labels, ignore_label)
        if nodata is not None:
            labeled &= ~nodata.read(box)
        found = np.asarray(labels)[labeled]
        local, values = pd.factorize(found.astype(found.dtype.newbyteorder("="), copy=False))
        values = [_whole_value(value, mask) for value in values[: UNLABELED + 1].tolist()]
        for value, count in zip(values, np.bincount(local), strict=False):
            counts[value] = counts.get(value, 0) + int(count)
        check_class_count(len(counts), mask.name)
        tile = np.full(labels.shape, UNLABELED, np.uint8)
        tile[labeled] = np.array([list(counts).index(v) for v in values], np.uint8)[local]
        codes[:, *box] = tile
    return codes, counts


def _label_type(masks: Sequence[Raster], values: list[int], ignore_label: Any) -> np.dtype[Any]:
    """Return the masks' own type if it is integer, and else the smallest with a value to spare."""
    common = np.result_type(*(mask.dtype for mask in masks))
    if common.kind in "bui":
        return common
    needed = [*values, max(values) + 1]
    if isinstance(ignore_label, int):
        needed.append(ignore_label)
    return np.result_type(*map(np.min_scalar_type, needed))


def _weights(scene: ImageScene, weights: Any) -> Field:
    values, axes = checked_weights(weights), scene.axes.of_mask()
    if values.shape not in ((), axes.shape):
        raise InputError(
            f"The sample_weight of {scene.name} has shape {values.shape}. Give one number, or an "
            f"array of the mask's shape, {axes.shape}."
        )
    return ArrayField(axes.read(np.broadcast_to(values, axes.shape), whole(scene.shape)))


class UnpaintedError(InputError):
    """Masks that seem to be strokes. Its arguments are the message and the unpainted value."""

    def __str__(self) -> str:
        return self.args[0]


def check_painted(
    scenes: Sequence[ImageScene], targets: Targets, name: str, work: Workspace
) -> None:
    """Refuse masks whose commonest value is what was left around strokes or polygons.

    A class that is outlined in full differs from the background at its outline, or within. But
    somebody who paints strokes leaves more of the same all around them.
    """
    rest = int(targets.totals.argmax())
    share = targets.totals[rest] / targets.totals.sum()
    if len(targets.classes) < 3 or share * targets.labeled_share < _REST_SHARE:
        return
    borders, insides, n_sides = defaultdict(list), defaultdict(list), np.zeros(UNLABELED, int)
    for codes, values in islice(_painted_tiles(scenes, targets, rest, work), _TILES):
        own, is_on_rest, across = _borders(codes, values, rest)
        n_sides += np.bincount(own[~is_on_rest], minlength=UNLABELED)
        own = own[is_on_rest]
        for code in np.unique(own).tolist():
            borders[code].append(across[..., own == code])
            insides[code].append(_thinned(values[:, codes == code]))
    for code, pieces in borders.items():
        across, inside = np.concatenate(pieces, -1), np.concatenate(insides[code], -1)
        is_apart = across.shape[-1] >= _APART * (across.shape[-1] + n_sides[code])
        across = across[..., np.isfinite(across).all(axis=(0, 1))]
        gap = _GAP_APART if is_apart else _GAP_TOUCHING
        if across.shape[-1] >= _FEWEST_SAMPLES and _is_uniform_across_outline(across, inside, gap):
            value = targets.classes[rest]
            raise UnpaintedError(
                f"{name}: the value {value} fills {100 * share:.0f} % of the masks, and looks no "
                f"different from class {targets.classes[code]} beside it, so it seems to be what "
                f"was left unpainted. If so, give --ignore-label {value} (in Python, "
                f"ignore_label={value}). If it really is a class, give --preset masks.",
                int(value),
            )


def _painted_tiles(
    scenes: Sequence[ImageScene], targets: Targets, rest: int, work: Workspace
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield the codes (z, y, x) and the channels of each tile that holds more than the rest."""
    for scene, field in zip(scenes, targets.codes, strict=True):
        try:
            for box in tiles(scene.shape):
                codes = field.read(box)[0]
                if ((codes != rest) & (codes != UNLABELED)).any():
                    scene.source.prepare(work)
                    yield codes, scene.source.read(box)
        finally:
            scene.release()


def _borders(codes: NDArray, values: NDArray, rest: int) -> tuple[NDArray, NDArray, NDArray]:
    """Return the class at each step out of one, and whether that step leads onto the rest.

    For those that do, also return the values (3, channels, n): on the class, and ever farther out.
    """
    owns, flags, samples = [], [], []
    is_rest = codes == rest
    are_slices = is_rest.any() and (is_rest.all(axis=(1, 2)) == is_rest.any(axis=(1, 2))).all()
    for axis in (0,) if are_slices else (1, 2):  # Slices that are painted in full end along z.
        turned, channels = codes.swapaxes(axis, 2), values.swapaxes(axis + 1, 3)
        for lines, planes in (turned, channels), (turned[..., ::-1], channels[..., ::-1]):
            first, second = lines[..., : -2 * _STEP], lines[..., 1 : 1 - 2 * _STEP]
            is_painted = (first != rest) & (first != UNLABELED)
            is_step = (first != second) & (second != UNLABELED)
            z, y, x = _thinned(np.array(np.nonzero(is_painted & is_step)))
            on_rest = lines[z, y, x + 1] == rest
            owns.append(lines[z, y, x])
            flags.append(on_rest)
            samples.append([planes[:, z, y, x + i * _STEP][:, on_rest] for i in range(3)])
    return np.concatenate(owns), np.concatenate(flags), np.concatenate(samples, -1, dtype=float)


def _thinned(columns: NDArray) -> NDArray:
    """Keep evenly spaced columns, few enough for a quick test."""
    return columns[:, :: ceil(columns.shape[1] / _MOST_SAMPLES) or 1]


def _is_uniform_across_outline(across: NDArray, inside: NDArray, gap: float) -> bool:
    """Tell whether no channel changes more at the outline than beyond it, or differs within."""
    at, beyond = np.diff(across, axis=0)
    chance = 2 / np.sqrt(at.shape[1])
    is_sharp = np.abs(at).mean(axis=1) > (_SHARPER + chance) * np.abs(beyond).mean(axis=1)
    shift = np.abs(at.mean(axis=1)) - np.abs(beyond.mean(axis=1))
    is_shifted = shift > (_SHIFT + chance) * at.std(axis=1)
    gaps = [_gap(*pair) for pair in zip(inside, across[1], strict=True)]
    return not (is_sharp.any() or is_shifted.any() or max(gaps) > gap)


def _gap(some: NDArray, others: NDArray) -> float:
    """Return the statistic of Kolmogorov and Smirnov."""
    both = np.concatenate([some, others])
    low, high = (np.searchsorted(np.sort(s), both, "right") / len(s) for s in (some, others))
    return float(np.abs(low - high).max())
