"""Drawn shapes, and the pixels that they cover."""

import gzip
import json
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.io.images.image_file import Color, ImageFile, Window, Windowed
from vicinal.lattice.raster import Raster

_FARTHEST = 2**24  # pixels from the origin
_TIE = 1e-8
# A crowd is many objects in one outline, and a region is where objects were looked for.
Role = Literal["area", "stroke", "crowd", "region", "ignored"]
_FEWEST_HELD = 3  # outlines in a region. Fewer may be the nuclei of a cell.
_TRIED_ROWS = 256


class Figure(NamedTuple):
    """A ``box`` (top, left, bottom, right), and what it ``covers`` of rows and columns in that."""

    box: tuple[int, int, int, int]
    covers: Callable[[slice, slice], NDArray]


def as_points(coordinates: Any) -> NDArray:
    """Return x and y (n, 2), without any third coordinate."""
    points = np.atleast_2d(np.asarray(coordinates, float))[:, :2]
    if points.shape[1] != 2 or not (np.abs(points) < _FARTHEST).all():
        raise ValueError("a shape's coordinates are missing, or are no positions in an image")
    return points


def box_around(points: NDArray, margin: float = 0) -> tuple[int, int, int, int]:
    left, top = np.floor(points.min(axis=0) - margin).astype(int).tolist()
    right, bottom = np.ceil(points.max(axis=0) + margin).astype(int).tolist()
    return top, left, bottom, right


def bitmap(pixels: NDArray, top: int, left: int) -> Figure:
    def covers(y: slice, x: slice) -> NDArray:
        return pixels[y.start - top : y.stop - top, x.start - left : x.stop - left]

    return Figure((top, left, top + pixels.shape[0], left + pixels.shape[1]), covers)


def filled(rings: Sequence[Any]) -> Figure:
    """Cover the pixels whose centers lie in an odd number of rings, which leaves holes open.

    As in ImageJ, a center on a right or lower border is inside, so neighbors share no pixel.
    """
    outlines = [as_points(ring) for ring in rings]
    starts = np.concatenate(outlines)
    ends = np.concatenate([np.roll(ring, -1, axis=0) for ring in outlines])

    def covers(y: slice, x: slice) -> NDArray:
        rows = np.floor(np.sort([starts[:, 1], ends[:, 1]], axis=0) + 0.5)
        first, last = rows.clip(y.start, y.stop).astype(int)
        counts = last - first
        edges = np.repeat(np.arange(len(starts)), counts)
        row = np.arange(len(edges)) + (last - counts.cumsum())[edges]
        (x0, y0), (x1, y1) = starts[edges].T, ends[edges].T
        crossings = x0 + (row + 0.5 - y0) * (x1 - x0) / (y1 - y0)
        column = np.floor(crossings + 0.5 + _TIE).clip(x.start, x.stop).astype(int)
        flips = np.zeros((y.stop - y.start, x.stop - x.start + 1), bool)
        np.logical_xor.at(flips, (row - y.start, column - x.start), True)
        return np.logical_xor.accumulate(flips, axis=1)[:, :-1]

    return Figure(box_around(starts), covers)


def rounded(box: tuple[int, int, int, int], width: float, height: float) -> Figure:
    """Cover a box whose corners are the quarters of an ellipse of this size."""
    top, left, bottom, right = box

    def into_corner(side: slice, start: int, stop: int, size: float) -> NDArray:
        radius = max(min(size, stop - start) / 2, _TIE)
        centers = np.arange(side.start, side.stop) + 0.5
        return np.maximum(start + radius - centers, centers - stop + radius).clip(0) / radius

    def covers(y: slice, x: slice) -> NDArray:
        down, across = into_corner(y, top, bottom, height), into_corner(x, left, right, width)
        return down[:, None] ** 2 + across**2 <= 1

    return Figure(box, covers)


def dotted(coordinates: Any) -> Figure:
    """Cover the pixels that hold the points."""
    pixels = np.floor(as_points(coordinates)).astype(int)

    def covers(y: slice, x: slice) -> NDArray:
        result = np.zeros((y.stop - y.start, x.stop - x.start), bool)
        near = pixels - (x.start, y.start)
        columns, rows = near[((near >= 0) & (near < result.shape[::-1])).all(axis=1)].T
        result[rows, columns] = True
        return result

    return Figure(box_around(pixels + 0.5), covers)


def stroked(coordinates: Any, width: float = 1) -> Figure:
    """Cover a line through the points: a chain of pixels, or a band with flat ends."""
    points = as_points(coordinates)
    segments = [(a, b) for a, b in pairwise(points) if (a != b).any()]
    if width <= 1 or not segments:
        steps = [np.linspace(a, b, int(np.ceil(np.abs(b - a).max())) + 1) for a, b in segments]
        return dotted(np.concatenate([points, *steps]))

    def covers(y: slice, x: slice) -> NDArray:
        result = np.zeros((y.stop - y.start, x.stop - x.start), bool)
        for index, (a, b) in enumerate(segments):
            top, left, bottom, right = box_around(np.array([a, b]), width / 2)
            rows = np.arange(max(top, y.start), min(bottom, y.stop))[:, None]
            columns = np.arange(max(left, x.start), min(right, x.stop))
            step = complex(*(b - a))
            offsets = (columns + 0.5 - a[0] + 1j * (rows + 0.5 - a[1])) * abs(step) / step
            along, across = offsets.real + _TIE, offsets.imag + _TIE
            band = (np.abs(across) <= width / 2) & (along >= 0) & (along <= abs(step))
            joint = (np.abs(offsets) <= width / 2) & (index > 0)
            result[rows - y.start, columns - x.start] |= band | joint
        return result

    return Figure(box_around(points, width / 2), covers)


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


@dataclass(frozen=True, eq=False)
class Canvas:
    """The ``shapes`` on one time point of an ``image``, each with its slice, the later on top.

    ``rows`` say where each shape's value is in a table of values.
    """

    image: ImageFile
    shapes: list[Shape]
    rows: NDArray

    def drawn(self, name: str, values: NDArray, background: int | None = None) -> Raster:
        """Give a pixel the value of its top shape, and else the ``background``, or mask it.

        There is no background in a volume's slices without any shape, nor around a region that
        has no class.
        """
        sizes, axes = sizes_of(self.image), _axes_of(self.image).replace("C", "")
        boxes = np.reshape([(s.z or 0, *s.figure.box) for s in self.shapes], (-1, 5))
        z, top, left, bottom, right = boxes.T
        unseen = np.ma.masked_all(1, values.dtype)
        empty = unseen if background is None else np.ma.array([background], values.dtype)
        table = np.ma.concatenate([unseen, empty, values[self.rows]])
        is_seen = np.isin(np.arange(sizes["Z"]), z) | (sizes["Z"] == 1)
        is_seen[[shape.z or 0 for shape in self.shapes if shape.is_bound]] = False

        def draw(window: Window) -> NDArray:
            sides = {"Z": slice(0, 1), **dict(zip(axes, window, strict=True))}
            d, y, x = (sides[letter] for letter in "ZYX")
            numbers = np.empty((d.stop - d.start, y.stop - y.start, x.stop - x.start), np.int32)
            numbers[:] = is_seen[d, None, None]
            near = (left < x.stop) & (right > x.start) & (top < y.stop) & (bottom > y.start)
            for i in np.flatnonzero(near & (z >= d.start) & (z < d.stop)).tolist():
                rows = slice(max(int(top[i]), y.start), min(int(bottom[i]), y.stop))
                columns = slice(max(int(left[i]), x.start), min(int(right[i]), x.stop))
                part = numbers[z[i] - d.start, _from(y, rows), _from(x, columns)]
                part[self.shapes[i].figure.covers(rows, columns)] = i + 2
            ordered = numbers if "Z" in axes else numbers[0]
            return table[ordered.transpose([sorted(axes, reverse=True).index(a) for a in axes])]

        array = Windowed(tuple(sizes[letter] for letter in axes), values.dtype, draw)
        return Raster(name, array.shape, array.dtype, lambda: array, axes)


def _from(origin: slice, side: slice) -> slice:
    return slice(side.start - origin.start, side.stop - origin.start)


def _axes_of(image: ImageFile) -> str:
    if image.axes is None and len(image.shape) != 2:
        raise InputError(
            f"{image.name} has the shape {image.shape} and doesn't name its axes, so annotations "
            "can't be placed on it. Name them with --axes."
        )
    return image.axes or "YX"


def sizes_of(image: ImageFile) -> dict[str, int]:
    return {"Z": 1, **dict(zip(_axes_of(image), image.shape, strict=True))}


def lay_out(
    file: Annotations, sheet: Sheet, frames: list[ImageFile]
) -> tuple[list[list[Shape]], list[str]]:
    """Return each time point's shapes, and the titles of those that cover none of the pixels."""
    image, sizes = frames[0], sizes_of(frames[0])
    if image.unturned and not file.upright:
        raise InputError(
            f"{image.name} is turned by an orientation tag, which the tool that made {file.path} "
            "may not have followed. Save the image from that tool as a TIFF, and give that."
        )
    if sheet.size not in (None, size := (sizes["Y"], sizes["X"])):
        raise InputError(
            "{} was drawn on an image of {} × {} pixels, but {} has {} × {}. Give the image as it "
            "was annotated.".format(file.path, *(sheet.size or ())[::-1], image.name, *size[::-1])
        )
    placed: list[list[Shape]] = [[] for _ in frames]
    outside = []
    for shape in sheet.shapes:
        z, t = _plane(shape, sizes["Z"], len(frames))
        if z is None or t is None:
            raise InputError(
                f"{file.path}: {shape.title} names no {'slice' if z is None else 'time point'}, "
                f"but {image.name} has several. Give the plane that it was drawn on as the image; "
                "or, in Fiji's ROI Manager, set its position under Properties."
            )
        if 0 <= z < sizes["Z"] and 0 <= t < len(frames) and _shows(shape, *size):
            placed[t].append(replace(shape, z=z))
        else:
            outside.append(shape.title)
    return placed, outside


def _plane(shape: Shape, depth: int, duration: int) -> tuple[int | None, int | None]:
    z, t = shape.z, shape.t
    if z is None and t is None and shape.page is not None and depth * duration > 1:
        t, z = divmod(shape.page, depth)
    elif depth == 1 < duration and z and not t:  # Tools take a plain stack for either.
        z, t = 0, z
    elif duration == 1 < depth and t and not z:
        z, t = t, 0
    return (z or 0) if depth == 1 else z, (t or 0) if duration == 1 else t


def _shows(shape: Shape, height: int, width: int) -> bool:
    top, left, bottom, right = shape.figure.box
    columns, bottom = slice(max(left, 0), min(right, width)), min(bottom, height)
    return columns.start < columns.stop and any(
        shape.figure.covers(slice(row, min(row + _TRIED_ROWS, bottom)), columns).any()
        for row in range(max(top, 0), bottom, _TRIED_ROWS)
    )
