"""What every tool's annotations are read into."""

import gzip
import json
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal
from zipfile import ZipFile

import numpy as np

from vicinal.errors import InputError
from vicinal.formats.drawings.figures import Figure
from vicinal.formats.images.image_file import Color

# A crowd is many objects in one outline, and a region is where objects were looked for.
Role = Literal["area", "stroke", "crowd", "region", "ignored"]
_FEWEST_HELD = 3  # outlines in a region. Fewer may be the nuclei of a cell.


@dataclass(frozen=True)
class Shape:
    """A ``figure`` of the class ``label``, which may be empty. Messages call it by its ``title``.

    Planes count from 0. ``page`` counts through all of them, for tools that don't tell Z from T.
    Shapes that are ``part_of`` the same are one object, as are those of one ``name`` in a volume.
    """

    title: str
    label: str
    figure: Figure
    role: Role = "area"
    _: KW_ONLY
    z: int | None = None
    t: int | None = None
    page: int | None = None
    part_of: Hashable = None
    name: str = ""

    @property
    def is_bound(self) -> bool:
        """Tell whether it only says which part of the image was annotated."""
        return self.role == "region" and not self.label


@dataclass(frozen=True, eq=False)
class Sheet:
    """One image's ``shapes``, the later on top, and its path and height and width if stated.

    A project also states the length of each of the image's ``axes``, in stored order, or 0 if it is
    unknown. It may hold the image itself, as a ``dataset``.
    """

    shapes: list[Shape]
    image: str = ""
    size: tuple[int, int] | None = None
    axes: dict[str, int] = field(default_factory=dict)
    dataset: str | None = None


@dataclass(frozen=True, eq=False)
class Annotations:
    """A file's ``sheets``, with the classes' ``colors`` and ``numbers`` where it gives any.

    In a tool that is ``exhaustive``, what has no shape is background by custom. One that shows
    images ``upright`` follows their orientation tag. A file that ``lists_images`` is paired by
    the names in it, and not by its own.
    """

    path: Path
    sheets: list[Sheet]
    _: KW_ONLY
    colors: dict[str, Color] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    exhaustive: bool = False
    upright: bool = False
    lists_images: bool = False


def smallest_on_top(shapes: list[Shape]) -> list[Shape]:
    """Order shapes so that none hides one that lies within it, and no area hides a stroke."""

    def height(shape: Shape) -> tuple[int, int]:
        top, left, bottom, right = shape.figure.box
        layer = {"ignored": 0, "crowd": 1, "stroke": 3}.get(shape.role, 2)
        return layer, -(bottom - top) * (right - left)

    return sorted(shapes, key=height)


def with_regions(shapes: list[Shape], detections: Sequence[Shape] = ()) -> list[Shape]:
    """Mark as regions the areas that hold one of the ``detections``, or several other areas.

    For an area without a class, one with a class is enough.
    """
    areas = [shape for shape in shapes if shape.role == "area"]
    regions = _holding(areas, detections, 1) | _holding(areas, areas, _FEWEST_HELD)
    regions |= _holding([s for s in areas if not s.label], [s for s in areas if s.label], 1)
    return [replace(s, role="region") if id(s) in regions else s for s in shapes]


def _holding(areas: Sequence[Shape], others: Sequence[Shape], count: int) -> set[int]:
    """Return the ids of the areas that hold the middles of so many boxes under half their size."""
    others = sorted(others, key=lambda shape: shape.figure.box[0] + shape.figure.box[2])
    boxes = np.reshape([each.figure.box for each in others], (-1, 4))
    (y, x), sizes = (boxes[:, :2] + boxes[:, 2:]).T // 2, (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    y, found = np.ascontiguousarray(y), set()
    for area in areas:
        top, left, bottom, right = area.figure.box
        near = np.arange(*np.searchsorted(y, (top, bottom)))
        is_smaller = 2 * sizes[near] < (bottom - top) * (right - left)
        held = (
            i
            for i in near[is_smaller & (x[near] >= left) & (x[near] < right)]
            if (others[i].z, others[i].t, others[i].page) == (area.z, area.t, area.page)
            and area.figure.covers(slice(y[i], y[i] + 1), slice(x[i], x[i] + 1)).any()
        )
        if len(list(islice(held, count))) == count:
            found.add(id(area))
    return found


def load_json(path: Path) -> Any:
    """Read plain or compressed JSON. Return None for an archive that holds none."""
    if path.suffix.lower() == ".gz":
        return json.loads(gzip.decompress(path.read_bytes()))
    if path.suffix.lower() != ".zip":
        return json.loads(path.read_bytes())
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
        names = [name for name in names if name.lower().endswith((".json", ".geojson"))]
        if len(names) > 1:
            raise InputError(f"{path} holds {len(names)} JSON files. Unpack it, and give those.")
        return json.loads(archive.read(names[0])) if names else None


def refuse_field(path: Path, given: str | None) -> None:
    if given is not None:
        raise InputError(f"{path} has only one field of classes. Leave out --label.")
