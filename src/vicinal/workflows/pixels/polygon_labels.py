"""Polygons as masks, and as groups that no fold may split."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.drawings.canvas import Canvas
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.names import format_of
from vicinal.formats.rows import AnnotationFormat
from vicinal.formats.vectors import Placed, place
from vicinal.lattice.raster import Raster
from vicinal.workflows.pixels.class_names import one_spelling
from vicinal.workflows.pixels.mask_classes import Labels

NUMBER = re.compile(r"0|-?[1-9]\d{0,8}")


@dataclass(frozen=True, eq=False)
class Drawing:
    """An image's polygons, with the ``classes`` and ``groups`` of all that their file has."""

    name: str
    placed: Placed | Canvas
    classes: NDArray
    groups: NDArray

    @property
    def own_groups(self) -> NDArray:
        return self.groups[self.placed.rows]

    def mask(self, only: NDArray | None = None) -> Raster:
        """Draw the classes, of all polygons or ``only`` of those groups."""
        hidden = False if only is None else ~np.isin(self.groups, only)
        return self.placed.drawn(self.name, np.ma.array(self.classes, mask=hidden))

    def group_array(self) -> Raster:
        return self.placed.drawn(self.name, self.groups)


def draw_polygons(
    images: Sequence[ImageFile],
    paths: Sequence[Path],
    field: str | None,
    legend: Mapping[str, Any],
    classes: Sequence[int],
) -> tuple[Labels, list[Drawing]]:
    """Draw each image's file of polygons, through the ``legend`` and ``classes`` of a model."""
    rows = {path: format_of(path, AnnotationFormat) for path in paths}
    files = {path: row.read(path, field, legend.get("field")) for path, row in rows.items() if row}
    first = files[paths[0]]
    spelled = one_spelling([label for file in files.values() for label in file.labels], legend)
    texts = {*spelled.values()}
    names = dict(legend.get("names", {}))
    if are_codes := all(map(NUMBER.fullmatch, texts)) and not texts & {*names.values()}:
        number = {text: int(text) for text in texts}
    elif classes and not names:
        raise InputError(
            f"{first.path}: the field {first.field!r} holds names, but the model's classes are "
            "only numbers. Pick a field with those numbers with --label."
        )
    else:
        new = sorted(texts - {*names.values()})
        names |= dict(zip(count(max([0, *names, *classes]) + 1), new))
        number = {name: value for value, name in names.items()}
    dtype = np.result_type(*map(np.min_scalar_type, number.values()))

    columns, start = {}, 0
    notes = []
    for path, file in files.items():
        values = np.array([number[spelled[label]] for label in file.labels], dtype)
        columns[path] = values, np.arange(start, start + len(values), dtype=np.int32)
        start += len(values)
        if file.n_skipped:
            notes.append(f"{path}: left out {file.n_skipped} feature(s) with no class or no shape.")
    drawings = [
        Drawing(str(path), place(files[path], image), *columns[path])
        for image, path in zip(images, paths, strict=True)
    ]
    reached = {group for drawing in drawings for group in drawing.own_groups.tolist()}
    if not reached:
        raise InputError(
            f"No polygon of {first.path} overlaps {images[0].name}"
            f"{' or the other images' * (len(images) > 1)}. Check that they show the same place, "
            f"and that the polygons' coordinates really are in {first.shapes.crs.name}."
        )
    if len(reached) < start:
        notes.append(f"{start - len(reached)} of {start} polygons lie outside the images.")
    result = {**legend, "field": first.field}
    if names:
        result["names"] = names
    masks = [drawing.mask() for drawing in drawings]
    return Labels(masks, result, notes, are_codes=are_codes), drawings


def deal_polygons(drawings: Sequence[Drawing], n_sets: int | None) -> list[NDArray]:
    """Deal the polygons' groups, class by class, into sets; by default into one set each."""
    class_of = {
        group: value
        for each in drawings
        for group, value in zip(each.own_groups, each.classes[each.placed.rows], strict=True)
    }
    order = np.array(sorted(class_of, key=lambda group: (class_of[group], group)))
    n_sets = min(n_sets or len(order), len(order))
    return [order[start::n_sets] for start in range(n_sets)]
