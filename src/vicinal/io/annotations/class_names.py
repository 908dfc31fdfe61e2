"""Matches classes by their names, since another file may number or spell them differently."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unicodedata import normalize
from xml.etree import ElementTree

import numpy as np

from vicinal.errors import InputError, listed, note
from vicinal.io.decoding import decoding
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.opening import holds_colors, read_key, recoded, stored_values
from vicinal.metrics import Confusion

_LONGEST_CODE = 3  # letters. In such a name, as in a map's unit Qa, case may matter.
_ENTRY = re.compile(r"\s*(-?\d+)\s*=\s*(\S.*?)\s*")
_NAME_COLUMN = re.compile(r"(class|category)?_?(name)?|label|(land_?)?cover", re.IGNORECASE)
_NAME_USAGE, _VALUE_USAGE = "2", "5"  # of a column in GDAL's attribute table


def _plain(name: str) -> str:
    name = normalize("NFKC", name)
    return name.casefold().rstrip(".") if len(name) > _LONGEST_CODE else name


def one_spelling(labels: Iterable[str], legend: Mapping[str, Any]) -> dict[str, str]:
    """Spell labels that differ only in case as the model does, or else as most of them are."""
    uses, known = Counter(labels), list(legend.get("names", {}).values())
    usual: dict[str, str] = {}
    for name in [*known, *sorted(uses, key=lambda label: (-uses[label], label))]:
        usual.setdefault(_plain(name), name)
    spelled = {label: label if label in known else usual[_plain(label)] for label in uses}
    if changed := [f"{old!r} as {new!r}" for old, new in spelled.items() if old != new]:
        note(f"Read the class {listed(changed)}.")
    return spelled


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
    key = read_key(path)
    if key.names:
        return {value: str(value) for value in key.classes} | key.names
    if not (beside := path.with_name(f"{path.name}.aux.xml")).is_file():
        return {}
    with decoding(beside, "GDAL's metadata"):
        root = ElementTree.parse(beside)
        names = dict(enumerate(each.text for each in root.iterfind(".//CategoryNames/Category")))
        columns = [(c.findtext("Name", ""), c.findtext("Usage")) for c in root.iter("FieldDefn")]
        values = [
            i for i, c in enumerate(columns) if c[1] == _VALUE_USAGE or c[0].lower() == "value"
        ]
        texts = [i for i, c in enumerate(columns) if c[1] == _NAME_USAGE]
        texts += [i for i, c in enumerate(columns) if _NAME_COLUMN.fullmatch(c[0])]
        for row in root.iter("Row") if values and texts else ():
            names[int(float(row[values[0]].text or ""))] = row[texts[0]].text
    return {value: name.strip() for value, name in names.items() if name and name.strip()}


def renumbered(
    masks: Sequence[ImageFile],
    stated: Sequence[Mapping[int, str]],
    legend: Mapping[str, Any],
    classes: Sequence[int],
    are_given: bool,
) -> tuple[list[ImageFile], dict[int, str]]:
    """Give the values that each mask names the numbers of the model's classes, or of other masks.

    Returns the masks, and the classes' names with the new ones. Values without a name are
    unlabeled if the names ``are_given`` by the user, or if a mask's numbers had to change.
    """
    known = dict(legend.get("names", {}))
    names, result = dict(known), []
    for mask, own in zip(masks, stated, strict=True):
        if are_given and holds_colors(mask):
            raise InputError(f"--label names values, but {mask.name} holds colors. Omit it.")
        if not own or holds_colors(mask) or (classes and not known and not are_given):
            result.append(mask)
            continue
        number = {str(value): value for value in classes}
        number |= {name.casefold(): value for value, name in names.items()}
        if classes and not any(name.casefold() in number for name in own.values()):
            raise InputError(
                f"{mask.name} has the classes {listed(own.values())}, and the model has none of "
                f"them. {_remedy(classes, known)}"
            )
        table: dict[int, int] = {}
        for value, name in own.items():
            if name.casefold() not in number:
                taken = {*names, *classes, *table.values()}
                new = max(*taken, *own) + 1 if value in taken else value
                number[name.casefold()], names[new] = new, name
            table[value] = number[name.casefold()]
        if are_given or any(value != new for value, new in table.items()):
            dtype = np.result_type(*map(np.min_scalar_type, table.values()))
            colors = {table[v]: color for v, color in (mask.palette or {}).items() if v in table}
            mask = replace(recoded(stored_values(mask), table, dtype), palette=colors or None)
        result.append(replace(mask, palette=None) if classes and "colors" in legend else mask)
    return result, {value: name for value, name in names.items() if name != str(value)}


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
        raise InputError(
            f"{labels} has the codes {listed(found)}, which don't stand for the model's classes"
            + f": by the model's answers, they look like {listed(pairs)}" * bool(pairs)
            + f". {_remedy(classes, names)} For polygons, pick a field that has those classes."
        )


def _remedy(classes: Sequence[int], names: Mapping[int, str]) -> str:
    titles = [names.get(value, str(value)) for value in classes]
    example = ",".join(f"CODE={title}" for title in titles[:2])
    return (
        f"Say which of {listed(titles)} each code of a mask means, even if it is the same, as in "
        f"--label '{example}'."
    )
