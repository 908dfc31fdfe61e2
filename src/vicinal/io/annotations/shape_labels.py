"""Turns drawn shapes and map polygons into masks of classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, listed, note
from vicinal.io.annotations.masks import ClassMasks, smallest_dtype
from vicinal.io.annotations.opening import LabeledFrame, spatial_sizes
from vicinal.io.annotations.shapes import Annotations, Drawing, Shape, stacked
from vicinal.io.annotations.vectors import place, read_polygons
from vicinal.io.images.results import distinct_colors
from vicinal.lattice.numbering import OBJECT

_NUMBER = re.compile(r"0|-?[1-9]\d{0,8}")
BACKGROUND, UNLABELED = "background", "unlabeled"
is_background = re.compile(r"_*background_*|bg|ignore\*|0", re.IGNORECASE).fullmatch
_ERASER = "_background_"  # with which LabelMe's users cut holes
_MANY, _MANY_NUMBERED = 16, 8  # labels that nearly all differ, and so are names of objects
_GIANT = 25  # times the box of a typical object
_LONGEST_CODE = 3  # letters. In such a name, as in a map's unit Qa, case may matter.


def draw_polygons(
    frames: Sequence[LabeledFrame],
    field: str | None,
    legend: Mapping[str, Any],
    classes: Sequence[int],
) -> tuple[list[LabeledFrame], ClassMasks]:
    """Draw GIS layers through a model's ``legend`` and ``classes``, on the frames they overlap."""
    paths = dict.fromkeys(frame.label_file for frame in frames)
    files = {path: read_polygons(path, field, legend.get("field")) for path in paths}
    first = files[frames[0].label_file]
    spelled = one_spelling([label for file in files.values() for label in file.labels], legend)
    texts = {*spelled.values()}
    names = dict(legend.get("names", {}))
    if are_codes := all(map(_NUMBER.fullmatch, texts)) and not texts & {*names.values()}:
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
    dtype = smallest_dtype(number.values())

    values, first_group, total, notes = {}, {}, 0, []
    for path, file in files.items():
        values[path] = np.array([number[spelled[label]] for label in file.labels], dtype)
        first_group[path], total = total, total + len(file.labels)
        if file.n_skipped:
            notes.append(f"{path}: left out {file.n_skipped} feature(s) with no class or no shape.")
    kept, drawings = [], []
    for frame in frames:
        path = frame.label_file
        drawing = place(files[path], frame.image, values[path], first_group[path])
        if len(drawing.groups):
            kept.append(frame)
            drawings.append(drawing)
    if not kept:
        others = " or the other images" if len(frames) > 1 else ""
        raise InputError(
            f"No polygon of {first.path} overlaps {frames[0].image.name}{others}. Check that they "
            "show the same place, and that the polygons' coordinates really are in "
            f"{first.shapes.crs.name}."
        )
    if outside := total - len({group for each in drawings for group in each.groups.tolist()}):
        notes.append(f"{outside} of {total} polygons lie outside the images.")
    if len(kept) < len(frames):
        notes.append(f"Left out {len(frames) - len(kept)} image(s) that no polygon overlaps.")
    legend = {**legend, "field": first.field} | ({"names": names} if names else {})
    given = {k: color for file in files.values() for k, color in (file.colors or {}).items()}
    if given and not classes:
        legend["colors"] = distinct_colors(sorted({*number.values()}))
        legend["colors"] |= {number[spelled[label]]: color for label, color in given.items()}
    masks = [drawing.mask() for drawing in drawings]
    return kept, ClassMasks(masks, legend, notes, are_codes, drawings=drawings)


def deal_polygons(drawings: Sequence[Drawing], n_sets: int | None) -> list[NDArray]:
    """Deal the polygons' groups, class by class, into sets; by default into one set each."""
    class_of: dict[int, Any] = {}
    for drawing in drawings:
        class_of.update(zip(drawing.groups, drawing.classes, strict=True))
    order = np.array(sorted(class_of, key=lambda group: (class_of[group], group)))
    n_sets = min(n_sets or len(order), len(order))
    return [order[start::n_sets] for start in range(n_sets)]


def draw_classes(
    frames: Sequence[LabeledFrame],
    files: Sequence[Annotations],
    legend: Mapping[str, Any],
    classes: Sequence[int],
    unannotated: str | None,
    many_classes: bool,
) -> ClassMasks:
    """Draw the frames' shapes through a model's ``legend`` and ``classes``, and add what is new."""
    _settle_labels(frames, legend, classes)
    shapes, source = examples_of(frames), frames[0].label_file
    used = list(dict.fromkeys(shape.label for shape in shapes))
    if not used:
        raise InputError(f"{source} has no shape with a class. Draw some.")
    if not (many_classes or classes) and labels_name_objects(frames):
        raise InputError(
            f"{source}: nearly every shape has a class of its own, such as {listed(used[:3])}. For "
            "numbered objects, use fit objects. Else pick another field with --label (for Fiji, "
            "group), or give --many-classes."
        )
    rest = unannotated or legend.get("unannotated") or _likely_unannotated(files, shapes, classes)
    if rest == UNLABELED or unannotated:
        remove_shapes(frames, bare_regions(frames), "regions around objects")
    labels = {*used, BACKGROUND} if rest == BACKGROUND else {*used}
    number, names = _class_numbers(labels, files, legend, classes, rest)
    background = number[BACKGROUND] if rest == BACKGROUND else None
    if len({*number.values()}) < 2 and not classes:
        raise InputError(
            f"{source} has only the class {listed(used)}. Draw another, such as background; or, if "
            "all the rest is that, give --unannotated background."
        )

    drawings, total, dtype = [], 0, smallest_dtype(number.values())
    for frame in frames:
        values = [number.get(shape.label or BACKGROUND, 0) for shape in frame.shapes]
        is_ignored = [shape.role == "ignored" for shape in frame.shapes]
        drawings.append(drawing_of(frame, np.ma.array(values, dtype, mask=is_ignored), total))
        total += len(values)
    masks = [drawing.mask(None, background) for drawing in drawings]
    legend = {**legend, "unannotated": rest} | ({"names": names} if names else {})
    if not classes:
        legend["colors"] = _class_colors(number, files, background)
    are_codes = all(map(_NUMBER.fullmatch, used)) and not {*used} & {*names.values()}
    notes = [note_on_unannotated(rest, frames)]
    return ClassMasks(
        masks, legend, notes, are_codes, drawings=drawings if background is None else []
    )


def _settle_labels(
    frames: Sequence[LabeledFrame], legend: Mapping[str, Any], classes: Sequence[int]
) -> None:
    """Ignore shapes without a class, unless none has one: then they are a class together."""
    shapes = examples_of(frames)
    unnamed = {shape for shape in shapes if not shape.label}
    if any(shape.label and not is_background(shape.label) for shape in shapes):
        ignore_shapes(frames, unnamed, "shapes without a class")
        renamed = one_spelling([shape.label for shape in shapes], legend)
    else:
        ignore_shapes(frames, unnamed & empty_regions(frames), "regions without objects")
        titles = [legend.get("names", {}).get(value, str(value)) for value in classes]
        known = [title for title in titles if not is_background(title)]
        renamed = {"": known[0] if len(known) == 1 else OBJECT}
    for shape in shapes:
        shape.label = renamed.get(shape.label, shape.label)


def one_spelling(labels: Iterable[str], legend: Mapping[str, Any]) -> dict[str, str]:
    """Spell labels that differ only in case as the model does, or else as most of them are."""
    uses, known = Counter(labels), list(legend.get("names", {}).values())
    usual: dict[str, str] = {}
    for name in [*known, *sorted(uses, key=lambda label: (-uses[label], label))]:
        usual.setdefault(plain_name(name), name)
    spelled = {label: label if label in known else usual[plain_name(label)] for label in uses}
    if changed := [f"{old!r} as {new!r}" for old, new in spelled.items() if old != new]:
        note(f"Read the class {listed(changed)}.")
    return spelled


def plain_name(name: str) -> str:
    name = normalize("NFKC", name)
    return name.casefold().rstrip(".") if len(name) > _LONGEST_CODE else name


def labels_name_objects(frames: Sequence[LabeledFrame]) -> bool:
    """Tell whether each shape has a label of its own, or each of an image its own number."""
    shapes = examples_of(frames)
    labels = {shape.label for shape in shapes}
    if len(labels) >= _MANY and len(labels) > 0.9 * len(shapes):
        return True
    numbered = [s for s in shapes if s.role == "area" and s.label[-1:].isdigit()]
    stems = Counter(label.rstrip("0123456789") for label in {s.label for s in numbered})
    n_own = sum(len({s.label for s in examples_of([frame])}) for frame in frames)
    return max(stems.values(), default=0) >= _MANY_NUMBERED and n_own > 0.9 * len(shapes)


def _likely_unannotated(
    files: Sequence[Annotations], shapes: Sequence[Shape], classes: Sequence[int]
) -> str:
    """Tell what a user who drew these shapes, in these tools, means by the other pixels."""
    labels = {shape.label for shape in shapes} - {_ERASER}
    if all(shape.role == "stroke" for shape in shapes) or any(map(is_background, labels)):
        return UNLABELED
    is_all = all(file.exhaustive for file in files) or len(labels) == 1
    return BACKGROUND if is_all and (not classes or 0 in classes) else UNLABELED


def _class_numbers(
    labels: set[str],
    files: Sequence[Annotations],
    legend: Mapping[str, Any],
    classes: Sequence[int],
    rest: str,
) -> tuple[dict[str, int], dict[int, str]]:
    """Return each label's class, and the classes' names with the new ones."""
    names = dict(legend.get("names", {}))
    number = {name: value for value, name in names.items() if name in labels}
    zero = next((value for value, name in names.items() if is_background(name)), 0)
    for label in labels - {*number}:
        if label == _ERASER or (is_background(label) and (rest == BACKGROUND or classes)):
            number[label] = zero
    new = sorted(labels - {*number})
    if not names and all(map(_NUMBER.fullmatch, new)):
        return number | {label: int(label) for label in new}, {}
    if classes and not names:
        if len(new) > 1 or len(others := {*classes} - {0}) != 1:
            raise InputError(
                f"{files[0].path} names its classes ({listed(new)}), but the model's are only "
                f"numbers ({listed(classes)}). Give the shapes those numbers as their classes."
            )
        return number | {new[0]: others.pop()}, {}
    if 0 in number.values():
        names.setdefault(0, BACKGROUND)
    stated = {pair for file in files for pair in file.numbers.items() if pair[0] in new}
    values = {value for _, value in stated if 0 < value < 2**16}
    if classes and all(_NUMBER.fullmatch(label) and int(label) in classes for label in new):
        return number | {label: int(label) for label in new}, names
    if not classes and len(values) == len(stated) == len(dict(stated)) == len(new):
        number |= stated
    else:
        number |= zip(new, count(max([0, *names, *classes]) + 1))
    return number, dict(sorted((names | {number[label]: label for label in new}).items()))


def _class_colors(
    number: Mapping[str, int], files: Sequence[Annotations], background: int | None
) -> dict[int, Any]:
    """Keep the tools' colors where they tell the classes apart."""
    colors = distinct_colors(sorted({*number.values()}))
    if background is not None:
        colors[background] = 0, 0, 0
    given = {name: color for file in files for name, color in file.colors.items()}
    for name, color in sorted(given.items()):
        if name in number and color not in colors.values():
            colors[number[name]] = color
    return colors


def note_on_unannotated(rest: str, frames: Sequence[LabeledFrame]) -> str:
    if bare_regions(frames):
        return (
            "Unannotated pixels were taken as background inside the regions around objects, and as "
            "unlabeled outside. For background there too, give --unannotated background."
        )
    other = UNLABELED if rest == BACKGROUND else BACKGROUND
    if rest == BACKGROUND and frames[0].depth > 1:
        rest += ", except in slices without any shape"
    return f"Unannotated pixels were taken as {rest}. For {other}, give --unannotated {other}."


def drawing_of(
    frame: LabeledFrame, values: NDArray, first_group: int = 0, sees_all_slices: bool = False
) -> Drawing:
    sizes, groups = spatial_sizes(frame.image), first_group + np.arange(len(values), dtype=np.int32)
    top_shapes = stacked(frame.shapes, sizes, sees_all_slices)
    return Drawing(str(frame.label_file), sizes, top_shapes, values, groups)


def shapes_of(frames: Sequence[LabeledFrame]) -> list[Shape]:
    return [shape for frame in frames for shape in frame.shapes]


def examples_of(frames: Sequence[LabeledFrame]) -> list[Shape]:
    """Return the shapes that show a class."""
    return [s for s in shapes_of(frames) if s.role != "ignored" and not s.is_bare_region]


def bare_regions(frames: Sequence[LabeledFrame]) -> set[Shape]:
    return {shape for shape in shapes_of(frames) if shape.is_bare_region}


def empty_regions(frames: Sequence[LabeledFrame]) -> set[Shape]:
    """Beside regions that hold objects, a giant area is one in which none were looked for."""
    found = set()
    for frame in frames:
        areas = [shape for shape in frame.shapes if shape.role == "area"]
        if areas and bare_regions([frame]):
            most = _GIANT * np.median([shape.box_area for shape in areas])
            found |= {s for s in areas if s.box_area > most and not is_background(s.label)}
    return found


def remove_shapes(frames: Sequence[LabeledFrame], unfit: set[Shape], what: str) -> None:
    _note_left_out(frames, unfit, what)
    for frame in frames:
        frame.shapes = [shape for shape in frame.shapes if shape not in unfit]


def ignore_shapes(frames: Sequence[LabeledFrame], unfit: set[Shape], what: str) -> None:
    """Leave shapes out, but keep what only they cover from becoming background."""
    _note_left_out(frames, unfit, what)
    for shape in unfit:
        shape.role = "ignored"
    for frame in frames:  # They lie on the regions, and under all other shapes.
        frame.shapes.sort(key=lambda shape: (not shape.is_bare_region, shape not in unfit))


def _note_left_out(frames: Sequence[LabeledFrame], unfit: set[Shape], what: str) -> None:
    if titles := [f"{s.title} in {f.label_file}" for f in frames for s in f.shapes if s in unfit]:
        note(f"Left out {what}: {listed(titles)}.")
