"""Refuses masks whose values aren't classes: smeared ones, numbered objects and foreign codes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from skimage.measure import label as connected_components

from vicinal.errors import InputError, listed
from vicinal.lattice.geometry import three_axes, tiles
from vicinal.lattice.raster import Raster
from vicinal.metrics import Confusion
from vicinal.stack.scene import MOST_CLASSES, is_labeled

_SPECK = 3  # the most pixels of a speck
_SMEARED_VALUES = 6
_INSTANCES = 16
_INSTANCE_SHARE = 0.1  # of the mask, at most
_OBJECTS = 8
_ALIKE = 3  # the largest ratio between the quartiles of objects' sizes
_REMEDY = (
    "To find and number such objects, use vicinal fit objects. For classes, give all objects of a "
    "kind one value, for instance by saving mask > 0."
)
_OVERRIDE = "If every value really is a class, fit with --many-classes."


@dataclass(frozen=True, eq=False)
class MaskStatistics:
    """A ``table`` with a row for each value of a mask, up to when there are too many for classes.

    The columns count ``pixels``, connected ``blobs``, and the pixels of ``specks`` that touch
    other specks, as noise does and labeled points don't. ``sides`` counts where a value's pixels
    meet another value, and ``on_ground`` where that is their tile's most common one.
    """

    name: str
    size: int
    table: pd.DataFrame

    @property
    def values(self) -> list[int]:
        return self.table.index.tolist()


def statistics_of(mask: Raster) -> MaskStatistics:
    array, ndim = mask.read(), len(mask.shape)
    table = pd.DataFrame(columns=["pixels", "blobs", "specks", "sides", "on_ground"], dtype=int)
    for box in tiles(three_axes(mask.shape)):
        window = box[3 - ndim :]
        table = table.add(_count(array[window], window), fill_value=0)
        if len(table) > MOST_CLASSES + 1:  # One may be ignored.
            break
    if fractions := [value for value in table.index if not float(value).is_integer()]:
        raise InputError(
            f"{mask.name} holds the fractional value {fractions[0]:g}. A mask needs a whole number "
            "for each class; if it was resized, do that again with nearest-neighbor interpolation."
        )
    return MaskStatistics(mask.name, prod(mask.shape), table.rename(index=int))


def _count(tile: NDArray, window: Sequence[slice]) -> pd.DataFrame:
    labeled = is_labeled(tile, None)
    found, values = pd.factorize(np.asarray(tile)[labeled].astype(float))
    codes = np.zeros(tile.shape, np.intp)
    codes[labeled] = found + 1
    blobs = connected_components(codes)
    sizes = np.bincount(blobs.ravel())
    code_of_blob = np.zeros(len(sizes), np.intp)
    code_of_blob[blobs] = codes
    for axis, side in enumerate(window):
        if side.start:  # A blob that comes in from an earlier tile was counted there.
            code_of_blob[blobs.take(0, axis)] = 0
    specks = labeled & (sizes <= _SPECK)[blobs]
    crowded = specks[..., 1:] & specks[..., :-1] & (codes[..., 1:] != codes[..., :-1])
    columns = {"pixels": codes.ravel(), "blobs": code_of_blob, "specks": codes[..., 1:][crowded]}
    own, other = _borders(codes)
    columns |= {"sides": own, "on_ground": own[other == np.bincount(codes.ravel()).argmax()]}
    return pd.DataFrame(
        {name: np.bincount(of, minlength=len(values) + 1)[1:] for name, of in columns.items()},
        index=values,
    )


def _borders(codes: NDArray) -> NDArray:
    """Return (2, n) the codes on both sides of each border between pixels, in both orders."""
    pairs = []
    for axis in range(codes.ndim):
        lines = np.moveaxis(codes, axis, 0)
        differ = lines[1:] != lines[:-1]
        pair = np.stack([lines[1:][differ], lines[:-1][differ]])
        pairs += [pair, pair[::-1]]
    return np.concatenate(pairs, axis=1)


def _are_single(table: pd.DataFrame, size: int) -> pd.Series:
    return (table["blobs"] <= 1) & (table["pixels"] <= _INSTANCE_SHARE * size)


def check_not_objects(statistics: Sequence[MaskStatistics], ignore_label: object) -> None:
    """Refuse values that number objects, where they are too few for `check_values` to tell.

    Objects are alike in size and lie on a background, or each mask counts up to another number.
    An atlas's regions border on each other, organs differ in size, and around strokes the
    background is unlabeled.
    """
    tables = []
    for mask in statistics:
        pixels = mask.table["pixels"]
        unlabeled = mask.size - pixels.sum()
        if len(pixels) and pixels.max() > unlabeled and pixels.idxmax() != ignore_label:
            table = mask.table.drop(pixels.idxmax())
            is_apart = table["on_ground"] >= table["sides"] / 2
            tables.append(table.assign(is_single=_are_single(table, mask.size), is_apart=is_apart))
    if not tables or (table := pd.concat(tables)).index.nunique() < _OBJECTS:
        return
    objects = table["pixels"][(table["is_single"] & table["is_apart"]).astype(bool)]
    are_alike = len(objects) >= 0.8 * len(table)
    are_alike &= objects.quantile(0.75) <= _ALIKE * objects.quantile(0.25)
    counts = {len(each) for each in tables if len(each)}
    are_counted = len(counts) > 1 and all({*t.index} == {*range(1, len(t) + 1)} for t in tables)
    if are_alike or (are_counted and (table["blobs"] <= 1).mean() >= 0.9):
        fullest = max(statistics, key=lambda mask: len(mask.table))
        raise InputError(
            f"{fullest.name} has {len(fullest.table)} values, and nearly each is one small blob: "
            f"the masks seem to number objects (instances), not classes. {_REMEDY} For strokes, "
            f"give the unpainted value as --ignore-label. {_OVERRIDE}"
        )


def check_values(statistics: Sequence[MaskStatistics], known: Sequence[Collection[int]]) -> None:
    """Refuse smeared masks and instance numbers. Each mask's ``known`` values are classes."""
    # The regions of an atlas are single blobs too, but every mask has the same ones.
    is_atlas = len(statistics) > 1 and len({frozenset(each.values) for each in statistics}) == 1
    for mask, classes in zip(statistics, known, strict=True):
        table = mask.table[~mask.table.index.isin(classes)]
        count = f"{len(mask.table):,}" + (" or more" if len(mask.table) > MOST_CLASSES + 1 else "")
        noise = (table["specks"] >= table["pixels"] / 4).sum()
        if noise >= max(_SMEARED_VALUES, len(table) / 3):
            raise InputError(
                f"{mask.name} has {count} values or colors, many of them only in specks. JPEG "
                "compression smears a mask like that, even if it is saved as PNG later, and so "
                "do soft brushes and smooth resizing. Export it again from its source, as PNG or "
                f"TIFF with hard edges. {_OVERRIDE}"
            )
        single = _are_single(table, mask.size).sum()
        if not is_atlas and single >= max(_INSTANCES, 0.8 * len(table)):
            raise InputError(
                f"{mask.name} has {count} values, and nearly each is one small blob: they look "
                f"like instance numbers, not classes. {_REMEDY} {_OVERRIDE}"
            )


def check_codes(
    labels: Path, confusion: Confusion, classes: Sequence[int], names: Mapping[int, str]
) -> None:
    """Refuse labels whose numbers stand for other classes than the model's do.

    A code has another meaning if it mostly coincides with a class whose own code doesn't. Where
    the model learned its numbers from masks, one such code may just be the model's mistake.
    """
    counts, codes = confusion.counts, confusion.classes
    true, predicted = counts.sum(axis=1), counts.sum(axis=0)
    is_free = 4 * counts.diagonal() <= true
    coincide = (2 * counts > true[:, None]) & (2 * counts > predicted) & is_free
    moved = {codes[row]: codes[column] for row, column in np.argwhere(coincide)}
    found = [code for code, count in zip(codes, true, strict=True) if count]
    unknown = {*found} - {*classes}
    is_sure = bool(names) or len(moved) > 1 or bool(unknown & {*moved}) or len(moved) == len(found)
    if (moved and is_sure) or 2 * len(unknown) > len(found):
        pairs = [f"{code}={names.get(value, value)}" for code, value in moved.items()]
        guess = f": by the model's answers, they look like {listed(pairs)}" if pairs else ""
        raise InputError(
            f"{labels} has the codes {listed(found)}, which don't stand for the model's classes"
            f"{guess}. {how_to_name_codes(classes, names)} For polygons, pick a field that has "
            "those classes."
        )


def how_to_name_codes(classes: Sequence[int], names: Mapping[int, str]) -> str:
    titles = [names.get(value, str(value)) for value in classes]
    example = ",".join(f"CODE={title}" for title in titles[:2])
    return (
        f"Say which of {listed(titles)} each code of a mask means, even if it is the same, as in "
        f"--label '{example}'."
    )
