"""Decides what the values, colors and names of a set of masks mean, so that all of them agree."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, listed, note
from vicinal.io.annotations.mask_checks import (
    MaskStatistics,
    check_values,
    how_to_name_codes,
    statistics_of,
)
from vicinal.io.annotations.shapes import Drawing
from vicinal.io.decoding import decoding
from vicinal.io.images.files import GRAY, holds_colors, read_legend, recoded, stored_values
from vicinal.io.images.image_file import ImageFile, Window, lazily_derived
from vicinal.lattice.raster import ObjectMask, Raster
from vicinal.stack.scene import check_class_count

_ENTRY = re.compile(r"\s*(-?\d+)\s*=\s*(\S.*?)\s*")
_NAME_COLUMN = re.compile(r"(class|category)?_?(name)?|label|(land_?)?cover", re.IGNORECASE)
_NAME, _VALUE = "2", "5"  # the usages of columns in GDAL's attribute table
# Each stored value's color, as 0xRRGGBB, or its class.
Table = dict[int, int]


@dataclass
class ClassMasks:
    """``masks`` of classes, the ``legend`` that a model keeps of them, and ``notes`` for the user.

    Beside the classes' ``colors`` and ``names``, a legend may say that the masks were read
    ``by_color``, and hold the ``ignored_color``, the polygons' ``field``, and what ``unannotated``
    pixels are. The labels ``are_codes`` if their numbers were taken for the model's, with no name
    or color to confirm that. Masks from files have ``statistics``, and masks from shapes have
    ``drawings`` if the rest of the image is unlabeled. Strokes on objects have a ``background``.
    """

    masks: list[Raster]
    legend: dict[str, Any]
    notes: list[str] = field(default_factory=list)
    are_codes: bool = False
    statistics: list[MaskStatistics] = field(default_factory=list)
    drawings: list[Drawing] = field(default_factory=list)
    background: int | None = None


def read_classes(
    files: Sequence[ImageFile],
    legend: Mapping[str, Any],
    classes: Sequence[int] = (),
    *,
    many_classes: bool = False,
) -> ClassMasks:
    """Read masks through the ``legend`` and ``classes`` of a model, and add what is new."""
    masks = [stored_values(file) for file in files]
    statistics = [statistics_of(mask) for mask in masks]
    shown = [_colors(file, each.values) for file, each in zip(files, statistics, strict=True)]
    known = {value: _packed(color) for value, color in legend.get("colors", {}).items()}
    ignored = _packed(legend["ignored_color"]) if "ignored_color" in legend else None
    by_color = legend.get("by_color") or _need_colors(files, shown, known)
    if by_color:
        tables, known = _by_color(files, shown, known, ignored, classes)
    else:
        tables, known = _by_value(files, shown, known, ignored)

    if not many_classes:
        check_values(statistics, [[v for v in table if table[v] in classes] for table in tables])
    for each in statistics:
        check_class_count(len(each.values) - 1, each.name)
    # A model without a class 0 learned from labels in which 0 was unlabeled, or didn't occur.
    zeros = [table for table in tables if classes and 0 not in classes and 0 in table.values()]
    for table in zeros:
        del table[next(value for value in table if table[value] == 0)]
    dtype = smallest_dtype({0}.union(*(table.values() for table in tables)))
    all_change = by_color or ignored is not None or zeros
    read: list[Raster] = [
        recoded(mask, table, dtype) if all_change or holds_colors(file) else mask
        for file, mask, table in zip(files, masks, tables, strict=True)
    ]

    result, notes = dict(legend), []
    if known:
        result["colors"] = {value: tuple(known[value].to_bytes(3)) for value in sorted(known)}
        pairs = (f"{value} is {hex_code(color)}" for value, color in result["colors"].items())
        notes.append(f"The classes' colors: {', '.join(pairs)}.")
    if by_color:
        result["by_color"] = True
    if ignored is not None and not any(ignored in colors.values() for colors in shown):
        notes.append(f"No mask has the color #{ignored:06x}, so nothing was ignored.")
    if zeros:
        note("The model has no class 0, so the masks' pixels of 0 were taken as unlabeled.")
    return ClassMasks(read, result, notes, not by_color, statistics)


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
    """Like `_by_color`, where gray values and palette indices are the classes."""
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
    # A palette that repeats a color can't tell classes by it. In the others, no color may move.
    telling = [each for each in palettes if len(set(each.values())) == len(each)]
    entries = {entry for palette in telling for entry in palette.items()}
    return len({color for _, color in entries}) < len(entries)


def read_named_classes(
    files: Sequence[ImageFile],
    stated: Sequence[Mapping[int, str]],
    legend: Mapping[str, Any],
    classes: Sequence[int],
    are_given: bool,
    many_classes: bool,
) -> ClassMasks:
    """Like `read_classes`, where names are ``stated`` for each mask's values.

    Values get the numbers that their names have in the model, or in earlier masks. Those without a
    name are unlabeled if the names ``are_given`` by the user, or if a mask's numbers had to change.
    """
    known = dict(legend.get("names", {}))
    names, masks = dict(known), []
    for mask, own in zip(files, stated, strict=True):
        if are_given and holds_colors(mask):
            raise InputError(f"--label names values, but {mask.name} holds colors. Omit it.")
        if not own or holds_colors(mask) or (classes and not known and not are_given):
            masks.append(mask)
            continue
        number = {str(value): value for value in classes}
        number |= {name.casefold(): value for value, name in names.items()}
        if classes and not any(name.casefold() in number for name in own.values()):
            raise InputError(
                f"{mask.name} has the classes {listed(own.values())}, and the model has none of "
                f"them. {how_to_name_codes(classes, known)}"
            )
        table: dict[int, int] = {}
        for value, name in own.items():
            if name.casefold() not in number:
                taken = {*names, *classes, *table.values()}
                new = max(*taken, *own) + 1 if value in taken else value
                number[name.casefold()], names[new] = new, name
            table[value] = number[name.casefold()]
        if are_given or any(value != new for value, new in table.items()):
            dtype = smallest_dtype(table.values())
            colors = {table[v]: color for v, color in (mask.palette or {}).items() if v in table}
            mask = replace(recoded(stored_values(mask), table, dtype), palette=colors or None)
        masks.append(replace(mask, palette=None) if classes and "colors" in legend else mask)

    labels = read_classes(masks, legend, classes, many_classes=many_classes)
    if labels.are_codes:  # Else the masks were read by color, and numbered anew.
        found = {*classes}.union(*(each.values for each in labels.statistics))
        if kept := {v: name for v, name in sorted(names.items()) if v in found and name != str(v)}:
            labels.legend["names"] = kept
    if all(stated) and (are_given or "names" in legend):
        labels.are_codes = False
    return labels


def given_names(text: str, labels: Path) -> dict[int, str]:
    """Read what ``--label`` says of masks: ``10=forest,20=water``."""
    entries = [_ENTRY.fullmatch(entry) for entry in text.split(",")]
    if not all(entries):
        raise InputError(
            f"--label picks a field of polygons, but {labels} has none. Omit it, or name the "
            "masks' values, as in --label 1=forest,2=water."
        )
    return {int(entry[1]): entry[2] for entry in entries if entry}


def stated_names(path: Path) -> dict[int, str]:
    """Return the names that a mask gives its values, in its file or in GDAL's beside it."""
    key = read_legend(path)
    if key.names:
        return {value: str(value) for value in key.classes} | key.names
    if not (beside := path.with_name(f"{path.name}.aux.xml")).is_file():
        return {}
    with decoding(beside, "GDAL's metadata"):
        root = ElementTree.parse(beside)
        names = dict(enumerate(each.text for each in root.iterfind(".//CategoryNames/Category")))
        columns = [(c.findtext("Name", ""), c.findtext("Usage")) for c in root.iter("FieldDefn")]
        values = [i for i, (n, use) in enumerate(columns) if use == _VALUE or n.lower() == "value"]
        texts = [i for i, (_, use) in enumerate(columns) if use == _NAME]
        texts += [i for i, (name, _) in enumerate(columns) if _NAME_COLUMN.fullmatch(name)]
        for row in root.iter("Row") if values and texts else ():
            names[int(float(row[values[0]].text or ""))] = row[texts[0]].text
    return {value: name.strip() for value, name in names.items() if name and name.strip()}


def read_numbers(files: Sequence[ImageFile], legend: Mapping[str, Any]) -> ClassMasks:
    """Read masks in which each object has a number. Black and transparency are background."""
    return ClassMasks([_numbers(file, legend.get("ignored_color")) for file in files], dict(legend))


def read_strokes(
    files: Sequence[ImageFile],
    names: Sequence[Mapping[int, str]],
    legend: Mapping[str, Any],
    background: str,
) -> ClassMasks:
    """Read strokes on objects. The ``background`` is a value, its name or its color."""
    masks, meant, titles = [], set(), set()
    for file, own in zip(files, names, strict=True):
        mask = _numbers(file, legend.get("ignored_color"))
        colors = {value: hex_code(color) for value, color in (file.palette or {}).items()}
        if holds_colors(file):
            stored = statistics_of(stored_values(file)).values
            colors = {int(_of_color(np.array(value))): f"#{value:06x}" for value in stored if value}
            own = {**colors, **own}
        pairs = [*own.items(), *colors.items()]
        meant |= {value for value, text in pairs if text.casefold() == background.casefold()}
        titles |= {*own.values()}
        masks.append(ObjectMask.of(mask, kinds=own))
    if background.isdecimal():
        meant = {int(background)}
    if len(meant) != 1:
        choices = f"Give one of: {listed(sorted(titles))}." if titles else "Give its number."
        raise InputError(f"{files[0].name}: no single value is called {background}. {choices}")
    return ClassMasks([*masks], dict(legend), background=meant.pop())


def _of_color(packed: NDArray) -> NDArray:
    """A gray keeps its value, so that an option can name it by that."""
    return np.where(packed % GRAY, packed + 256, packed // GRAY)


def _numbers(file: ImageFile, ignored_color: Sequence[int] | None) -> Raster:
    mask, in_color = stored_values(file), holds_colors(file)
    ignored = [] if ignored_color is None else _showing(file, tuple(ignored_color))

    def numbers(array: Any, window: Window) -> NDArray:
        stored = array[window]
        values = np.ma.filled(stored, 0) if in_color else np.asarray(stored)
        # Maps often declare their background as no data.
        unlabeled = (np.ma.getmaskarray(stored) & (values != 0)) | np.isin(values, ignored)
        return np.ma.array(_of_color(values) if in_color else values, mask=unlabeled)

    return lazily_derived(mask, numbers)


def _showing(file: ImageFile, color: tuple[int, ...]) -> list[int]:
    """Return the stored values that show this color."""
    if file.palette:
        return [value for value, shown in file.palette.items() if tuple(shown) == color]
    if holds_colors(file):
        return [_packed(color)]
    return [color[0]] if len(set(color)) == 1 else []


def hex_code(color: Sequence[int]) -> str:
    return f"#{bytes(color).hex()}"


def smallest_dtype(values: Iterable[int]) -> np.dtype[Any]:
    return np.result_type(*map(np.min_scalar_type, values))
