"""Decides what the values and colors of a set of masks mean, so that all of them agree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from skimage.measure import label as connected_components

from vicinal.errors import InputError, note
from vicinal.io.images.image_file import ImageFile, Window, lazily_derived
from vicinal.io.images.opening import GRAY, holds_colors, recoded, stored_values
from vicinal.lattice.geometry import three_axes, tiles
from vicinal.lattice.raster import Raster
from vicinal.stack.scene import MOST_CLASSES, check_class_count, is_labeled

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
# Each stored value's color, as 0xRRGGBB, or its class.
Table = dict[int, int]


@dataclass(frozen=True, eq=False)
class Survey:
    """A mask's ``table``, with a row a value. It stops once there are too many for classes.

    The columns count ``pixels``, connected ``blobs``, and the pixels of ``specks`` that touch
    other specks, as noise does and labeled points don't. Of the ``sides`` at which a value's pixels
    meet others, those ``on_ground`` meet their tile's most common value, as a background is.
    """

    name: str
    size: int
    table: pd.DataFrame

    @property
    def values(self) -> list[int]:
        return self.table.index.tolist()


def survey(mask: Raster) -> Survey:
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
    return Survey(mask.name, prod(mask.shape), table.rename(index=int))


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


def check_not_objects(surveys: Sequence[Survey], ignore_label: object) -> None:
    """Refuse values that number objects, where they are too few for `check_values` to tell.

    Objects are alike in size and lie on a background, or each mask counts up to another number.
    An atlas's regions border on each other, organs differ in size, and around strokes the
    background is unlabeled.
    """
    tables = []
    for mask in surveys:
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
        fullest = max(surveys, key=lambda mask: len(mask.table))
        raise InputError(
            f"{fullest.name} has {len(fullest.table)} values, and nearly each is one small blob: "
            f"the masks seem to number objects (instances), not classes. {_REMEDY} For strokes, "
            f"give the unpainted value as --ignore-label. {_OVERRIDE}"
        )


def check_values(surveys: Sequence[Survey], known: Sequence[Collection[int]]) -> None:
    """Refuse smeared masks and instance numbers. Each mask's ``known`` values are classes."""
    # The regions of an atlas are single blobs too, but every mask has the same ones.
    is_atlas = len(surveys) > 1 and len({frozenset(each.values) for each in surveys}) == 1
    for mask, classes in zip(surveys, known, strict=True):
        table = mask.table[~mask.table.index.isin(classes)]
        count = f"{len(mask.table):,}{' or more' * (len(mask.table) > MOST_CLASSES + 1)}"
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


@dataclass(frozen=True)
class Labels:
    """``masks`` of classes, the ``legend`` that a model keeps of them, and ``notes`` for the user.

    Beside the classes' ``colors`` and ``names``, a legend may say that the masks were read
    ``by_color``, and hold the ``ignored_color`` and the polygons' ``field``.
    ``surveys`` are those of the masks' stored values. The labels ``are_codes`` if their numbers
    were taken for the model's, with no name or color to confirm that.
    """

    masks: list[Raster]
    legend: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    surveys: list[Survey] = field(default_factory=list)
    are_codes: bool = False


def hex_code(color: Sequence[int]) -> str:
    return f"#{bytes(color).hex()}"


def read_classes(
    files: Sequence[ImageFile],
    legend: Mapping[str, Any],
    classes: Sequence[int] = (),
    *,
    many_classes: bool = False,
) -> Labels:
    """Read masks through the ``legend`` and ``classes`` of a model, and add what is new."""
    masks = [stored_values(file) for file in files]
    surveys = [survey(mask) for mask in masks]
    shown = [_colors(file, each.values) for file, each in zip(files, surveys, strict=True)]
    known = {value: _packed(color) for value, color in legend.get("colors", {}).items()}
    ignored = _packed(legend["ignored_color"]) if "ignored_color" in legend else None
    by_color = legend.get("by_color") or _need_colors(files, shown, known)
    if by_color:
        tables, known = _by_color(files, shown, known, ignored, classes)
    else:
        tables, known = _by_value(files, shown, known, ignored)

    if not many_classes:
        check_values(surveys, [[v for v in table if table[v] in classes] for table in tables])
    for each in surveys:
        check_class_count(len(each.values) - 1, each.name)
    # A model without a class 0 learned from labels in which 0 was unlabeled, or had no place.
    zeros = [table for table in tables if classes and 0 not in classes and 0 in table.values()]
    for table in zeros:
        del table[next(value for value in table if table[value] == 0)]
    values = {value for table in tables for value in table.values()}
    dtype = np.result_type(*map(np.min_scalar_type, {0, *values}))
    read: list[Raster] = [
        recoded(mask, table, dtype)
        if by_color or holds_colors(file) or ignored is not None or zeros
        else mask
        for file, mask, table in zip(files, masks, tables, strict=True)
    ]

    result, notes = dict(legend), []
    if known:
        result["colors"] = {value: tuple(known[value].to_bytes(3)) for value in sorted(known)}
        listed = (f"{value} is {hex_code(color)}" for value, color in result["colors"].items())
        notes.append(f"The classes' colors: {', '.join(listed)}.")
    if by_color:
        result["by_color"] = True
    if ignored is not None and not any(ignored in colors.values() for colors in shown):
        notes.append(f"No mask has the color #{ignored:06x}, so nothing was ignored.")
    if zeros:
        note("The model has no class 0, so the masks' pixels of 0 were taken as unlabeled.")
    return Labels(read, result, notes, surveys, are_codes=not by_color)


def _by_color(
    files: Sequence[ImageFile],
    shown: Sequence[Table],
    known: Table,
    ignored: int | None,
    classes: Sequence[int],
) -> tuple[list[Table], Table]:
    """Return each mask's classes by stored value, and the classes' colors with the new ones."""
    if classes and not known:
        raise InputError(
            f"{files[0].name}: the masks are in colors, but the model learned from plain values, "
            "so it knows no class's color. Give masks with the values that it learned from."
        )
    familiar = {*known.values(), ignored}
    in_color = {}
    for index, (file, colors) in enumerate(zip(files, shown, strict=True)):
        if _is_plain(file) and classes and not {*colors.values()} <= familiar:
            continue  # It holds class numbers, as predicted labels may.
        if _is_plain(file) and not set(colors) <= set(range(256)):
            raise InputError(f"{file.name} holds numbers, but other masks colors. Save all alike.")
        in_color[index] = {value: color for value, color in colors.items() if color != ignored}
    new = sorted({color for colors in in_color.values() for color in colors.values()} - familiar)
    first = max([*known, *classes], default=-1 if 0 in new else 0) + 1  # Only black is 0.
    known = known | dict(zip(count(first), new))
    number = {color: value for value, color in known.items()}
    tables = [{value: value for value in colors} for colors in shown]
    for index, colors in in_color.items():
        tables[index] = {value: number[color] for value, color in colors.items()}
    return tables, known


def _by_value(
    files: Sequence[ImageFile], shown: Sequence[Table], known: Table, ignored: int | None
) -> tuple[list[Table], Table]:
    """Do the same where gray values and palette indices are the classes."""
    tables = []
    for file, colors in zip(files, shown, strict=True):
        kept = {value: color for value, color in colors.items() if color != ignored}
        tables.append({value: value // GRAY if holds_colors(file) else value for value in kept})
        if file.palette:
            known = kept | known
    return tables, known


def _packed(color: Sequence[int]) -> int:
    return int.from_bytes(bytes(map(int, color)))


def _is_plain(file: ImageFile) -> bool:
    return not file.palette and not holds_colors(file)


def _colors(file: ImageFile, values: Sequence[int]) -> Table:
    """Return the color that each stored value shows."""
    if file.palette:
        return {value: _packed(file.palette.get(value, (0, 0, 0))) for value in values}
    return {value: value if holds_colors(file) else value * GRAY for value in values}


def _need_colors(files: Sequence[ImageFile], shown: Sequence[Table], known: Table) -> bool:
    """Tell whether stored values won't do: there are true colors, or palettes in other orders."""
    palettes = [known]
    for file, colors in zip(files, shown, strict=True):
        if holds_colors(file) and any(color % GRAY for color in colors):
            return True
        if file.palette:
            palettes.append(colors)
    telling = [each for each in palettes if len(set(each.values())) == len(each)]
    entries = {entry for palette in telling for entry in palette.items()}
    return len({color for _, color in entries}) < len(entries)


def read_numbers(files: Sequence[ImageFile], legend: Mapping[str, Any]) -> Labels:
    """Black and transparency are background. The ``legend`` may hold an ``ignored_color``."""
    return Labels([_numbers(file, legend.get("ignored_color")) for file in files], dict(legend))


def _numbers(file: ImageFile, ignored_color: Sequence[int] | None) -> Raster:
    mask, in_color = stored_values(file), holds_colors(file)
    ignored = [] if ignored_color is None else _showing(file, tuple(ignored_color))

    def numbers(array: Any, window: Window) -> NDArray:
        stored = array[window]
        values = np.ma.filled(stored, 0) if in_color else np.asarray(stored)
        # Maps often declare their background as no data.
        unlabeled = (np.ma.getmaskarray(stored) & (values != 0)) | np.isin(values, ignored)
        if in_color:  # A gray keeps its value, by which it may be ignored.
            values = np.where(values % GRAY, values + 256, values // GRAY)
        return np.ma.array(values, mask=unlabeled)

    return lazily_derived(mask, numbers)


def _showing(file: ImageFile, color: tuple[int, ...]) -> list[int]:
    """Return the stored values that show this color."""
    if file.palette:
        return [value for value, shown in file.palette.items() if tuple(shown) == color]
    if holds_colors(file):
        return [int.from_bytes(bytes(color))]
    return [color[0]] if len(set(color)) == 1 else []
