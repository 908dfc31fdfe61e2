"""The pixels that outlines, lines and points cover. Pixel (0, 0) reaches from (0, 0) to (1, 1)."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FARTHEST = 2**24  # pixels from the origin
_TIE = 1e-8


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
