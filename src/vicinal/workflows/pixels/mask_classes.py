"""Decides what the values and colors of a set of masks mean, so that all of them agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from vicinal.errors import InputError
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.masks import GRAY, holds_colors, recoded, stored_values
from vicinal.labeling.stack.targets import check_class_count
from vicinal.lattice.raster import Raster
from vicinal.workflows.messages import note
from vicinal.workflows.pixels.mask_survey import Survey, check_values, survey

# Each stored value's color, as 0xRRGGBB, or its class.
Table = dict[int, int]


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
