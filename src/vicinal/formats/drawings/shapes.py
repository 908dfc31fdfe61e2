"""What every tool's annotations are read into."""

import json
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

from vicinal.errors import InputError
from vicinal.formats.drawings.figures import Figure
from vicinal.formats.images.image_file import Color

# A crowd is many objects in one outline, and a region is where objects were looked for.
Role = Literal["area", "stroke", "crowd", "region", "ignored"]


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


def load_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def refuse_field(path: Path, given: str | None) -> None:
    if given is not None:
        raise InputError(f"{path} has only one field of classes. Leave out --label.")
