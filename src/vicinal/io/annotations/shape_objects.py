"""Turns drawn shapes into the labels of objects: outlines, strokes or points, with their kinds."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from vicinal.errors import InputError, listed
from vicinal.io.annotations.masks import ClassMasks
from vicinal.io.annotations.opening import LabeledFrame
from vicinal.io.annotations.shape_labels import (
    BACKGROUND,
    UNLABELED,
    bare_regions,
    drawing_of,
    empty_regions,
    examples_of,
    ignore_shapes,
    is_background,
    labels_name_objects,
    note_on_unannotated,
    one_spelling,
    plain_name,
    remove_shapes,
    shapes_of,
)
from vicinal.io.annotations.shapes import Annotations, dotted
from vicinal.lattice.numbering import OBJECT
from vicinal.lattice.raster import ObjectMask


def draw_objects(
    frames: Sequence[LabeledFrame],
    files: Sequence[Annotations],
    legend: Mapping[str, Any],
    unannotated: str | None,
    background: str | None = None,
) -> ClassMasks:
    """Draw outlines, points or strokes, with their classes as the objects' kinds.

    Shapes are strokes if there is a ``background`` class, or if a class named so has any lines.
    """
    spelled = one_spelling([shape.label for shape in shapes_of(frames)], {})
    numbers = {str(number): name for file in files for name, number in file.numbers.items()}
    if background is not None:
        meant = [new for old, new in spelled.items() if plain_name(old) == plain_name(background)]
        meant += [spelled.get(numbers[background], "")] if background in numbers else []
        if not meant:
            raise InputError(
                f"{frames[0].label_file} has no class {background}. Give --background one of: "
                f"{listed(sorted({*spelled.values()}))}."
            )
        spelled = {old: BACKGROUND if new == meant[0] else new for old, new in spelled.items()}
    for shape in shapes_of(frames):
        shape.label = spelled[shape.label]
    ground = [shape for shape in examples_of(frames) if is_background(shape.label)]
    shapes = [shape for shape in examples_of(frames) if not is_background(shape.label)]
    has_areas = any(shape.role == "area" for shape in shapes)
    has_lines = any(shape.role == "stroke" for shape in ground) and unannotated != BACKGROUND
    is_clicked = all(shape.points is not None for shape in examples_of(frames))
    if background is None and is_clicked and {shape.label for shape in ground} == {"0"}:
        return _draw_points(frames, legend)  # Kinds that are numbered often start at 0.
    if background is not None or has_lines or (ground and not has_areas):
        return _draw_strokes(frames, legend)
    if has_areas:
        return _draw_outlines(frames, legend, unannotated)
    if not shapes or any(shape.points is None and shape.role == "stroke" for shape in shapes):
        raise InputError(
            f"{frames[0].label_file} outlines no objects. Draw an area around each, or a point on "
            "each. For strokes, also draw some on the background, in a class named background."
        )
    return _draw_points(frames, legend)


def _kind_numbers(frames: Sequence[LabeledFrame], first: int, kept: str = "") -> dict[str, int]:
    """Number the labels that are kinds. Others, and backgrounds not ``kept``, are ``first``."""
    labels = {shape.label for shape in examples_of(frames)} - {"", OBJECT}
    labels = {label for label in labels if label == kept or not is_background(label)}
    kinds = [] if labels_name_objects(frames) else sorted(labels)
    return dict(zip(["", *kinds], count(first)))


def _draw_strokes(frames: Sequence[LabeledFrame], legend: Mapping[str, Any]) -> ClassMasks:
    remove_shapes(
        frames, {s for s in shapes_of(frames) if s.role in ("region", "ignored")}, "regions"
    )
    number, masks = _kind_numbers(frames, 2), []
    kinds = {value: kind for kind, value in number.items()}
    for frame in frames:
        values = [1 if is_background(s.label) else number.get(s.label, 2) for s in frame.shapes]
        mask = drawing_of(frame, np.array(values, np.uint16)).mask(None, 0)
        masks.append(ObjectMask.of(mask, kinds=kinds))
    return ClassMasks([*masks], dict(legend), background=1)


def _draw_points(frames: Sequence[LabeledFrame], legend: Mapping[str, Any]) -> ClassMasks:
    number, masks = _kind_numbers(frames, 1, kept="0"), []
    kinds = {value: kind for kind, value in number.items()}
    for frame in frames:
        values = np.ma.zeros(len(frame.shapes), np.uint16)
        for index, shape in enumerate(frame.shapes):
            if shape.points is not None:
                dots = dotted(shape.points)  # Some tools draw a point as a disk.
                shape.box, shape.covers = dots.box, dots.covers
                values[index] = number.get(shape.label, 1)
            elif shape.role != "region":
                values[index] = np.ma.masked
        mask = drawing_of(frame, values, sees_all_slices=True).mask(None, 0)
        masks.append(ObjectMask.of(mask, kinds=kinds, holds_points=True))
    return ClassMasks([*masks], dict(legend))


def _draw_outlines(
    frames: Sequence[LabeledFrame], legend: Mapping[str, Any], unannotated: str | None
) -> ClassMasks:
    """Number each frame's objects. Crowds are unlabeled, and a class named background is that."""
    rest = unannotated or legend.get("unannotated", BACKGROUND)
    lines = {s for s in shapes_of(frames) if s.role == "stroke" and not is_background(s.label)}
    remove_shapes(frames, lines, "lines and points")
    for shape in shapes_of(frames):
        if shape.role == "region":
            shape.label = ""  # A region is no object, so it has no kind.
    ignore_shapes(frames, empty_regions(frames), "regions without objects")
    if unannotated == BACKGROUND:
        remove_shapes(frames, bare_regions(frames), "regions around objects")
    has_background = any(s.is_bare_region or is_background(s.label) for s in shapes_of(frames))
    if rest == UNLABELED and not has_background:
        raise InputError(
            f"With --unannotated unlabeled, {frames[0].label_file} shows no background. Draw some "
            "in a class named background, or give --unannotated background."
        )
    background = 0 if rest == BACKGROUND else None
    known, masks = _kind_numbers(frames, 0), []
    for frame in frames:
        numbers = _object_numbers(frame)
        pairs = zip(numbers.filled(0).tolist(), frame.shapes, strict=True)
        kinds = {number: shape.label for number, shape in pairs if number and shape.label in known}
        masks.append(ObjectMask.of(drawing_of(frame, numbers).mask(None, background), kinds=kinds))
    notes = [note_on_unannotated(rest, frames)]
    if frames[0].depth > 1:
        notes.append("Shapes on different slices are one object only if they have the same name.")
    return ClassMasks([*masks], {**legend, "unannotated": rest}, notes)


def _object_numbers(frame: LabeledFrame) -> np.ma.MaskedArray:
    numbers: dict[Hashable, int] = {}
    values = np.ma.zeros(len(frame.shapes), np.min_scalar_type(len(frame.shapes) + 256))
    is_volume = frame.depth > 1
    for index, shape in enumerate(frame.shapes):
        if shape.role in ("crowd", "ignored"):
            values[index] = np.ma.masked
        elif not shape.is_bare_region and not is_background(shape.label):
            key = shape.name if is_volume and shape.name else shape.part_of or shape
            values[index] = numbers.setdefault(key, len(numbers) + 1)
    return values
