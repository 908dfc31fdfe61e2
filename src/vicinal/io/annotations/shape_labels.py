"""Other tools' shapes as masks: of classes, or of numbered objects."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError, listed, note
from vicinal.io.annotations.class_names import one_spelling
from vicinal.io.annotations.masks import Labels
from vicinal.io.annotations.shapes import Annotations, Canvas, Shape, sizes_of
from vicinal.io.annotations.vectors import Placed, place
from vicinal.io.catalog import AnnotationFormat, format_of
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.results import distinct_colors
from vicinal.lattice.raster import Raster

NUMBER = re.compile(r"0|-?[1-9]\d{0,8}")
BACKGROUND, UNLABELED = "background", "unlabeled"
_BACKGROUND_NAME = re.compile(r"_*background_*|bg|ignore\*|0", re.IGNORECASE)
_ERASER = "_background_"  # with which LabelMe's users cut holes
_UNNAMED = "object"
_MANY, _MANY_NUMBERED = 16, 8
_GIANT = 25  # times the box of a typical object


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


class Page(NamedTuple):
    """The ``shapes`` on one time point of an ``image``, from the file that has this ``name``."""

    name: str
    image: ImageFile
    shapes: list[Shape]


def _is_background(label: str) -> bool:
    return bool(_BACKGROUND_NAME.fullmatch(label))


def _without(pages: Sequence[Page], unfit: set[int], what: str) -> list[Page]:
    """Leave out the shapes with these ids, and say so."""
    titles = [f"{s.title} in {p.name}" for p in pages for s in p.shapes if id(s) in unfit]
    if titles:
        note(f"Left out {what}: {listed(titles)}.")
    return [p._replace(shapes=[s for s in p.shapes if id(s) not in unfit]) for p in pages]


def _unlabeled(pages: Sequence[Page], unfit: set[int], what: str) -> list[Page]:
    """Like `_without`, but what only these shapes cover doesn't become background."""
    ignored = [[replace(s, role="ignored") for s in p.shapes if id(s) in unfit] for p in pages]
    return [
        page._replace(shapes=sorted(own + page.shapes, key=lambda shape: not shape.is_bound))
        for page, own in zip(_without(pages, unfit, what), ignored, strict=True)
    ]


def _giants(page: Page) -> set[int]:
    """Beside regions that hold objects, find those in which none were looked for."""
    areas = [shape for shape in page.shapes if shape.role == "area"]
    if not areas or not any(shape.is_bound for shape in page.shapes):
        return set()
    boxes = np.array([shape.figure.box for shape in areas])
    sizes = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    is_giant = sizes > _GIANT * np.median(sizes)
    return {id(s) for s in compress(areas, is_giant) if not _is_background(s.label)}


def _bounds(pages: Sequence[Page]) -> set[int]:
    return {id(shape) for page in pages for shape in page.shapes if shape.is_bound}


def _said(rest: str, pages: Sequence[Page]) -> str:
    if _bounds(pages):
        return (
            "Unannotated pixels were taken as background inside the regions around objects, and as "
            "unlabeled outside. For background there too, give --unannotated background."
        )
    other = UNLABELED if rest == BACKGROUND else BACKGROUND
    has_slices = rest == BACKGROUND and sizes_of(pages[0].image)["Z"] > 1
    where = ", except in slices without any shape" * has_slices
    return (
        f"Unannotated pixels were taken as {rest}{where}. For {other}, give --unannotated {other}."
    )


def draw_objects(
    pages: Sequence[Page], legend: Mapping[str, Any], unannotated: str | None
) -> Labels:
    """Number each page's objects. Crowds are unlabeled, and a class named so is background."""
    rest = unannotated or legend.get("unannotated", BACKGROUND)
    shapes = [s for page in pages for s in page.shapes if not _is_background(s.label)]
    if not any(shape.role == "area" for shape in shapes):
        raise InputError(
            f"{pages[0].name} outlines no objects. Draw an area around each; or, for strokes, "
            "use fit pixels, and then measure --split."
        )
    pages = _without(pages, {id(s) for s in shapes if s.role == "stroke"}, "lines and points")
    pages = [  # Objects have no classes, so no region has.
        p._replace(shapes=[replace(s, label="") if s.role == "region" else s for s in p.shapes])
        for p in pages
    ]
    pages = _unlabeled(pages, set().union(*map(_giants, pages)), "regions without objects")
    if unannotated == BACKGROUND:
        pages = _without(pages, _bounds(pages), "regions around objects")
    if rest == UNLABELED and not any(
        s.is_bound or _is_background(s.label) for p in pages for s in p.shapes
    ):
        raise InputError(
            f"With --unannotated unlabeled, {pages[0].name} shows no background. Draw some in a "
            "class named background, or give --unannotated background."
        )
    masks = []
    for page in pages:
        is_volume = sizes_of(page.image)["Z"] > 1
        numbers: dict[Hashable, int] = {}
        values = np.ma.zeros(len(page.shapes), np.min_scalar_type(len(page.shapes) + 256))
        for row, shape in enumerate(page.shapes):
            if shape.role in ("crowd", "ignored"):
                values[row] = np.ma.masked
            elif not shape.is_bound and not _is_background(shape.label):
                key = (is_volume and shape.name) or (shape.part_of, row * (shape.part_of is None))
                values[row] = numbers.setdefault(key, len(numbers) + 1)
        canvas = Canvas(page.image, page.shapes, np.arange(len(values)))
        masks.append(canvas.drawn(page.name, values, 0 if rest == BACKGROUND else None))
    notes = [_said(rest, pages)]
    if sizes_of(pages[0].image)["Z"] > 1:
        notes.append("Shapes on different slices are one object only if they have the same name.")
    return Labels(masks, {**legend, "unannotated": rest}, notes)


def draw_classes(
    pages: Sequence[Page],
    files: Sequence[Annotations],
    legend: Mapping[str, Any],
    classes: Sequence[int],
    unannotated: str | None,
    many_classes: bool,
) -> tuple[Labels, list[Drawing]]:
    """Draw the pages through a model's ``legend`` and ``classes``, and add what is new.

    There are drawings, for folds to hold out, only where the rest is unlabeled.
    """
    pages = _classified(pages, legend, classes)
    shapes = _teaching(pages)
    uses = Counter(shape.label for shape in shapes)
    if not uses:
        raise InputError(f"{pages[0].name} has no shape with a class. Draw some.")
    if not (many_classes or classes) and _name_objects(pages):
        raise InputError(
            f"{pages[0].name}: nearly every shape has a class of its own, such as "
            f"{listed([*uses][:3])}. For numbered objects, use fit objects. Else pick another "
            "field with --label (for Fiji, group), or give --many-classes."
        )
    rest = unannotated or legend.get("unannotated") or _custom(files, shapes, classes)
    if rest == UNLABELED or unannotated:
        pages = _without(pages, _bounds(pages), "regions around objects")
    labels = {*uses} | ({BACKGROUND} if rest == BACKGROUND else set())
    number, names = _numbered(labels, files, legend, classes, rest)
    background = number[BACKGROUND] if rest == BACKGROUND else None
    if len({*number.values()}) < 2 and not classes:
        raise InputError(
            f"{pages[0].name} has only the class {listed(uses)}. Draw another, such as "
            "background; or, if all the rest is that, give --unannotated background."
        )
    dtype = np.result_type(*map(np.min_scalar_type, number.values()))
    masks, drawings, start = [], [], 0
    for page in pages:
        values = np.ma.array(
            [number.get(shape.label or BACKGROUND, 0) for shape in page.shapes],
            dtype,
            mask=[shape.role == "ignored" for shape in page.shapes],
        )
        canvas = Canvas(page.image, page.shapes, np.arange(len(values)))
        masks.append(canvas.drawn(page.name, values, background))
        groups = np.arange(start, start := start + len(values), dtype=np.int32)
        drawings.append(Drawing(page.name, canvas, values, groups))
    result = {**legend, "unannotated": rest}
    if names:
        result["names"] = names
    if not classes:
        result["colors"] = _colors(number, files, background)
    are_codes = all(map(NUMBER.fullmatch, uses)) and not {*uses} & {*names.values()}
    read = Labels(masks, result, [_said(rest, pages)], are_codes=are_codes)
    return read, drawings * (background is None)


def _teaching(pages: Sequence[Page]) -> list[Shape]:
    return [s for page in pages for s in page.shapes if s.role != "ignored" and not s.is_bound]


def _name_objects(pages: Sequence[Page]) -> bool:
    """Tell whether each shape has a label of its own, or each of an image its own number."""
    shapes = _teaching(pages)
    labels = {shape.label for shape in shapes}
    if len(labels) >= _MANY and len(labels) > 0.9 * len(shapes):
        return True
    numbered = [s for s in shapes if s.role == "area" and s.label[-1:].isdigit()]
    stems = Counter(label.rstrip("0123456789") for label in {s.label for s in numbered})
    n_own = sum(len({s.label for s in _teaching([page])}) for page in pages)
    return max(stems.values(), default=0) >= _MANY_NUMBERED and n_own > 0.9 * len(shapes)


def _classified(
    pages: Sequence[Page], legend: Mapping[str, Any], classes: Sequence[int]
) -> list[Page]:
    """Leave out shapes without a class, unless none has one: then they are a class together."""
    shapes = _teaching(pages)
    if any(shape.label and not _is_background(shape.label) for shape in shapes):
        pages = _unlabeled(pages, {id(s) for s in shapes if not s.label}, "shapes without a class")
        return _relabeled(pages, one_spelling([s.label for s in shapes], legend))
    titles = [legend.get("names", {}).get(value, str(value)) for value in classes]
    known = [title for title in titles if not _is_background(title)]
    label = known[0] if len(known) == 1 else _UNNAMED
    unnamed = {id(s) for s in shapes if not s.label}
    giants = set().union(*map(_giants, pages)) & unnamed
    return _relabeled(_unlabeled(pages, giants, "regions without objects"), {"": label})


def _relabeled(pages: Sequence[Page], labels: Mapping[str, str]) -> list[Page]:
    def relabeled(shape: Shape) -> Shape:
        is_kept = shape.is_bound or labels.get(shape.label, shape.label) == shape.label
        return shape if is_kept else replace(shape, label=labels[shape.label])

    return [page._replace(shapes=list(map(relabeled, page.shapes))) for page in pages]


def _custom(files: Sequence[Annotations], shapes: Sequence[Shape], classes: Sequence[int]) -> str:
    """Tell what a user who drew these shapes, in these tools, means by the rest."""
    labels = {shape.label for shape in shapes} - {_ERASER}
    if all(shape.role == "stroke" for shape in shapes) or any(map(_is_background, labels)):
        return UNLABELED
    is_all = all(file.exhaustive for file in files) or len(labels) == 1
    return BACKGROUND if is_all and (not classes or 0 in classes) else UNLABELED


def _numbered(
    labels: set[str],
    files: Sequence[Annotations],
    legend: Mapping[str, Any],
    classes: Sequence[int],
    rest: str,
) -> tuple[dict[str, int], dict[int, str]]:
    """Return each label's class, and the classes' names with the new ones."""
    names = dict(legend.get("names", {}))
    number = {name: value for value, name in names.items() if name in labels}
    zero = next((value for value, name in names.items() if _is_background(name)), 0)
    for label in labels - {*number}:
        if label == _ERASER or (_is_background(label) and (rest == BACKGROUND or classes)):
            number[label] = zero
    new = sorted(labels - {*number})
    if not names and all(map(NUMBER.fullmatch, new)):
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
    if classes and all(NUMBER.fullmatch(label) and int(label) in classes for label in new):
        return number | {label: int(label) for label in new}, names
    if not classes and len(values) == len(stated) == len(dict(stated)) == len(new):
        number |= stated
    else:
        number |= zip(new, count(max([0, *names, *classes]) + 1))
    return number, dict(sorted((names | {number[label]: label for label in new}).items()))


def _colors(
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
