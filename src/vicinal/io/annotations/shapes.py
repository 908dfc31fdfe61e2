"""Drawn shapes, the pixels that each covers, and the masks that they make together.

A shape can be drawn in any window of an image. Its border follows the rule of the tool that made
it, which for a pixel's center on an edge isn't that of scikit-image, Pillow or GDAL.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.io.images.image_file import Color, Window, Windowed
from vicinal.lattice.geometry import within
from vicinal.lattice.raster import Raster

Bounds = tuple[int, int, int, int]  # top, left, bottom, right
# A crowd is many objects in one outline, and a region is where objects were looked for.
Role = Literal["area", "stroke", "crowd", "region", "ignored"]
# In place of a shape's index: a pixel where no shape was drawn, and one that nobody looked at.
EMPTY, UNSEEN = -2, -1
_FARTHEST = 2**24  # pixels from the origin
_TIE = 1e-8
_FEWEST_HELD = 3  # outlines in a region. Fewer may be the nuclei of a cell.


@dataclass(eq=False)
class Shape:
    """``covers`` takes rows and columns within the ``box``, and tells which pixels are inside.

    ``label`` is its class, which may be empty, and ``title`` is what messages call it. Planes count
    from 0, and ``page`` counts through all of them, for tools that don't tell Z from T. Shapes that
    are ``part_of`` the same thing are one object, as are those of one ``name`` in a volume.
    A stroke that was clicked has ``points`` (n, 2), as x and y.
    """

    box: Bounds
    covers: Callable[[slice, slice], NDArray]
    role: Role = "area"
    _: KW_ONLY
    title: str = ""
    label: str = ""
    name: str = ""
    part_of: Hashable = None
    z: int | None = None
    t: int | None = None
    page: int | None = None
    points: NDArray | None = None

    @property
    def box_area(self) -> int:
        top, left, bottom, right = self.box
        return (bottom - top) * (right - left)

    @property
    def is_bare_region(self) -> bool:
        """Tell whether it has no class, and only says which part of the image was annotated."""
        return self.role == "region" and not self.label


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """One image's ``shapes``, the later on top, and its path and height and width if stated.

    A project also states the length of each of the image's ``axes``, in stored order, or 0 if it is
    unknown. It may hold the image itself, as a ``dataset``.
    """

    shapes: list[Shape]
    name: str = ""
    size: tuple[int, int] | None = None
    axes: dict[str, int] = field(default_factory=dict)
    dataset: str | None = None


@dataclass(frozen=True, eq=False)
class Annotations:
    """A file's ``images``, with the classes' ``colors`` and ``numbers`` where it gives any.

    The users of an ``exhaustive`` tool outline everything, so the rest is background. A tool that
    shows images ``upright`` follows their orientation tag. A file that ``lists_images`` is paired
    by the names in it, and not by its own. Unless its places are surely ``in_pixels``, they are in
    the image's unit, if that has one.
    """

    path: Path
    images: list[AnnotatedImage]
    _: KW_ONLY
    colors: dict[str, Color] = field(default_factory=dict)
    numbers: dict[str, int] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    exhaustive: bool = False
    upright: bool = False
    lists_images: bool = False
    in_pixels: bool = True


@dataclass(frozen=True, eq=False)
class Drawing:
    """The shapes or map polygons on one image, from which masks are drawn a window at a time.

    ``sizes`` are the lengths of the image's spatial axes, in its order. ``top_shapes`` gives each
    pixel of a window the index of the shape on top of it, or `EMPTY` or `UNSEEN`. Each shape has
    one of the ``classes``, which may be masked, and one of the ``groups`` that folds hold out.
    """

    name: str
    sizes: dict[str, int]
    top_shapes: Callable[[Window], NDArray]
    classes: NDArray
    groups: NDArray

    def mask(self, only: NDArray | None = None, background: int | None = None) -> Raster:
        """Draw the classes of all shapes, or ``only`` of those groups. The rest is unlabeled."""
        hidden = False if only is None else ~np.isin(self.groups, only)
        return self._painted(np.ma.array(self.classes, mask=hidden), background)

    def group_array(self) -> Raster:
        return self._painted(self.groups, None)

    def _painted(self, values: NDArray, background: int | None) -> Raster:
        table = np.ma.concatenate([values, np.ma.zeros(2, values.dtype)])
        table[UNSEEN] = np.ma.masked
        table[EMPTY] = np.ma.masked if background is None else background
        shape, axes = tuple(self.sizes.values()), "".join(self.sizes)
        array = Windowed(shape, values.dtype, lambda window: table[self.top_shapes(window)])
        return Raster(self.name, shape, values.dtype, lambda: array, axes)


def stacked(
    shapes: Sequence[Shape], sizes: dict[str, int], sees_all_slices: bool = False
) -> Callable[[Window], NDArray]:
    """Return the ``top_shapes`` of a `Drawing`, with later shapes on top.

    Nobody looked at a volume's slices without any shape, nor around a region without a class.
    But somebody who clicks each object once ``sees_all_slices``.
    """
    z, top, left, bottom, right = np.reshape([(s.z or 0, *s.box) for s in shapes], (-1, 5)).T
    depth = sizes.get("Z", 1)
    ground = np.full(depth, EMPTY if depth == 1 or sees_all_slices else UNSEEN, np.int32)
    ground[[shape.z or 0 for shape in shapes]] = EMPTY
    ground[[shape.z or 0 for shape in shapes if shape.is_bare_region]] = UNSEEN

    def top_shapes(window: Window) -> NDArray:
        sides = {"Z": slice(0, 1), **dict(zip(sizes, window, strict=True))}
        d, y, x = (sides[letter] for letter in "ZYX")
        found = np.empty((d.stop - d.start, y.stop - y.start, x.stop - x.start), np.int32)
        found[:] = ground[d, None, None]
        near = (left < x.stop) & (right > x.start) & (top < y.stop) & (bottom > y.start)
        for i in np.flatnonzero(near & (z >= d.start) & (z < d.stop)).tolist():
            rows = slice(max(int(top[i]), y.start), min(int(bottom[i]), y.stop))
            columns = slice(max(int(left[i]), x.start), min(int(right[i]), x.stop))
            part = found[within((slice(z[i], z[i] + 1), rows, columns), (d, y, x))][0]
            part[shapes[i].covers(rows, columns)] = i
        if "Z" not in sizes:
            return found[0].transpose(["YX".index(letter) for letter in sizes])
        return found.transpose(["ZYX".index(letter) for letter in sizes])

    return top_shapes


def bitmap(pixels: NDArray, top: int, left: int) -> Shape:
    """Cover the true ones of the ``pixels`` (y, x), whose first lies at ``top`` and ``left``."""

    def covers(y: slice, x: slice) -> NDArray:
        return pixels[y.start - top : y.stop - top, x.start - left : x.stop - left]

    return Shape((top, left, top + pixels.shape[0], left + pixels.shape[1]), covers)


def filled(rings: Sequence[Any]) -> Shape:
    """Cover the pixels whose centers lie in an odd number of rings, which leaves holes open.

    As in ImageJ, a center on a right or lower border is inside, so neighbors share no pixel.
    """
    outlines = [as_points(ring) for ring in rings]
    starts = np.concatenate(outlines)
    ends = np.concatenate([np.roll(ring, -1, axis=0) for ring in outlines])

    def covers(y: slice, x: slice) -> NDArray:
        # Wherever an edge crosses a row, the pixels to its right flip between outside and inside.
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

    return Shape(box_around(starts), covers)


def rounded(box: Bounds, width: float, height: float) -> Shape:
    """Cover a box whose corners are the quarters of an ellipse of this size."""
    top, left, bottom, right = box

    def into_corner(side: slice, start: int, stop: int, size: float) -> NDArray:
        radius = max(min(size, stop - start) / 2, _TIE)
        centers = np.arange(side.start, side.stop) + 0.5
        return np.maximum(start + radius - centers, centers - stop + radius).clip(0) / radius

    def covers(y: slice, x: slice) -> NDArray:
        down, across = into_corner(y, top, bottom, height), into_corner(x, left, right, width)
        return down[:, None] ** 2 + across**2 <= 1

    return Shape(box, covers)


def dotted(coordinates: Any) -> Shape:
    """Cover the pixels that hold the points."""
    pixels = np.floor(as_points(coordinates)).astype(int)

    def covers(y: slice, x: slice) -> NDArray:
        result = np.zeros((y.stop - y.start, x.stop - x.start), bool)
        near = pixels - (x.start, y.start)
        columns, rows = near[((near >= 0) & (near < result.shape[::-1])).all(axis=1)].T
        result[rows, columns] = True
        return result

    return Shape(box_around(pixels + 0.5), covers, "stroke", points=pixels + 0.5)


def stroked(coordinates: Any, width: float = 1) -> Shape:
    """Cover a line through the points: a chain of pixels, or a band with flat ends."""
    points = as_points(coordinates)
    segments = [(a, b) for a, b in pairwise(points) if (a != b).any()]
    if width <= 1 or not segments:
        steps = [np.linspace(a, b, int(np.ceil(np.abs(b - a).max())) + 1) for a, b in segments]
        return replace(dotted(np.concatenate([points, *steps])), points=None)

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

    return Shape(box_around(points, width / 2), covers, "stroke")


def as_points(coordinates: Any) -> NDArray:
    """Return x and y (n, 2), without any third coordinate."""
    points = np.atleast_2d(np.asarray(coordinates, float))[:, :2]
    if points.shape[1] != 2 or not (np.abs(points) < _FARTHEST).all():
        raise ValueError("a shape's coordinates are missing, or are no positions in an image")
    return points


def box_around(points: NDArray, margin: float = 0) -> Bounds:
    left, top = np.floor(points.min(axis=0) - margin).astype(int).tolist()
    right, bottom = np.ceil(points.max(axis=0) + margin).astype(int).tolist()
    return top, left, bottom, right


def smallest_on_top(shapes: list[Shape]) -> list[Shape]:
    """Order shapes so that none hides one that lies within it, and no area hides a stroke."""
    layers = {"ignored": 0, "crowd": 1, "area": 2, "region": 2, "stroke": 3}
    return sorted(shapes, key=lambda shape: (layers[shape.role], -shape.box_area))


def mark_regions(shapes: list[Shape], detections: Sequence[Shape] = ()) -> None:
    """Make regions of the areas that hold one of the ``detections``, or several other areas.

    For an area without a class, it is enough to hold one with a class.
    """
    areas = [shape for shape in shapes if shape.role == "area"]
    _mark_holders(areas, detections, 1)
    _mark_holders(areas, areas, _FEWEST_HELD)
    _mark_holders([s for s in areas if not s.label], [s for s in areas if s.label], 1)


def _mark_holders(areas: Sequence[Shape], others: Sequence[Shape], count: int) -> None:
    """Mark the areas that hold the middles of so many other shapes of under half their size."""
    others = sorted(others, key=lambda shape: shape.box[0] + shape.box[2])
    top, left, bottom, right = np.reshape([each.box for each in others], (-1, 4)).T
    y, x, sizes = (top + bottom) // 2, (left + right) // 2, (bottom - top) * (right - left)
    for area in areas:
        near = np.arange(*np.searchsorted(y, area.box[::2]))
        is_inside = (x[near] >= area.box[1]) & (x[near] < area.box[3])
        held = (
            i
            for i in near[is_inside & (2 * sizes[near] < area.box_area)]
            if (others[i].z, others[i].t, others[i].page) == (area.z, area.t, area.page)
            and area.covers(slice(y[i], y[i] + 1), slice(x[i], x[i] + 1)).any()
        )
        if len(list(islice(held, count))) == count:
            area.role = "region"


def refuse_field(path: Path, given: str | None) -> None:
    if given is not None:
        raise InputError(f"{path} has only one field of classes. Leave out --label.")
