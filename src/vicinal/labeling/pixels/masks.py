"""Masks as training targets."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.stack.scene import each_scene
from vicinal.labeling.stack.targets import (
    UNLABELED,
    Targets,
    check_class_count,
    check_classes,
    checked_weights,
    is_labeled,
)
from vicinal.lattice.axes import Axes
from vicinal.lattice.fields import Field, Given, Local
from vicinal.lattice.geometry import tiles, whole
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace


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
    needed = [*values, max(values) + 1, *([ignore_label] * isinstance(ignore_label, int))]
    return np.result_type(*map(np.min_scalar_type, needed))


def _weights(scene: ImageScene, weights: Any) -> Field:
    values, axes = checked_weights(weights), scene.axes.of_mask()
    if values.shape not in ((), axes.shape):
        raise InputError(
            f"The sample_weight of {scene.name} has shape {values.shape}. Give one number, or an "
            f"array of the mask's shape, {axes.shape}."
        )
    return Given(axes.read(np.broadcast_to(values, axes.shape), whole(scene.shape)))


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
        fields.append(Local(partial(np.take, renumbered), [Given(codes)], 1, dtype=np.uint8))
    return Targets(
        np.array(values, _label_type(masks, values, ignore_label)),
        fields,
        np.array([[counts.get(value, 0) for value in values] for _, counts in encoded]),
        None
        if weights is None
        else [_weights(*pair) for pair in zip(scenes, weights, strict=True)],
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
