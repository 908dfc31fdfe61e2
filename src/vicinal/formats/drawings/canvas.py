"""Lays a sheet's shapes on the planes of an image, and draws them window by window."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.drawings.shapes import Annotations, Shape, Sheet
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.windowed import Window, Windowed
from vicinal.lattice.raster import Raster

_TRIED_ROWS = 256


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
