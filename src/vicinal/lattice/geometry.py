"""The shape of a lattice, boxes on it, and its division into tiles.

Every lattice has three axes, (z, y, x). A sequence uses only x, and an image y and x.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
Box = tuple[slice, ...]

TILE_SAMPLES = 2**18


@dataclass(frozen=True)
class Geometry:
    """How many axes are in use, and their spacing relative to the finest of them."""

    ndim: int
    aspect: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def of(cls, ndim: int, spacing: Iterable[float] | None = None) -> "Geometry":
        if spacing is None:
            return cls(ndim)
        steps = [float(step) for step in spacing]
        # Rounded, so that the last digits of a file's header can't change a prediction.
        aspect = tuple(round(step / min(steps), 3) for step in steps)
        return cls(ndim, (1.0,) * (3 - ndim) + aspect)

    @property
    def axes(self) -> range:
        return range(3 - self.ndim, 3)

    def zoomed(self, zoom: float) -> "Geometry":
        """Return the geometry on which every length spans ``zoom`` times as many samples."""
        return Geometry(self.ndim, tuple(step / zoom for step in self.aspect))

    def samples(self, length: float) -> tuple[float, ...]:
        """Convert a length, in steps of the finest axis, to samples along each axis."""
        return tuple(length / self.aspect[axis] if axis in self.axes else 0.0 for axis in range(3))

    @property
    def usual_margin(self) -> Shape:
        """How far beyond a tile the finest filters read."""
        return tuple({1: 0, 2: 12, 3: 4}[self.ndim] * (axis in self.axes) for axis in range(3))

    def offsets(self, displacements: NDArray, length: float) -> NDArray:
        """Scale ``displacements`` (n, ndim) to whole offsets (n, 3). None shrinks to zero."""
        padded = np.zeros((len(displacements), 3))
        padded[:, 3 - self.ndim :] = displacements
        size = np.abs(padded) * self.samples(length)
        return (np.sign(padded) * np.maximum(np.floor(size + 0.5), 1)).astype(np.int64)


def compass(ndim: int) -> NDArray:
    """Return the center and its neighbors (n, ndim); in 3-D, only the six across a face."""
    cube = np.argwhere(np.ones((3,) * ndim)) - 1
    return cube[np.abs(cube).sum(axis=1) <= 1] if ndim == 3 else cube


def three_axes(shape: Shape) -> Shape:
    return (1,) * (3 - len(shape)) + tuple(shape)


def whole(shape: Shape) -> Box:
    return tuple(slice(0, length) for length in shape)


def starts(box: Box) -> Shape:
    return box[0].start, box[1].start, box[2].start


def extent(box: Box) -> Shape:
    return box[0].stop - box[0].start, box[1].stop - box[1].start, box[2].stop - box[2].start


def bounding_box(points: NDArray) -> Box:
    return tuple(map(slice, points.min(axis=0).tolist(), (points.max(axis=0) + 1).tolist()))


# These three are spelled out axis by axis, since a small image needs a thousand boxes.


def _side(first: int, last: int, length: int) -> slice:
    return slice(
        0 if first < 0 else first if first < length else length - 1,
        1 if last < 0 else last + 1 if last < length else length,
    )


def clipped(firsts: Sequence[int], lasts: Sequence[int], shape: Shape) -> Box:
    """Return the box that reads from ``firsts`` to ``lasts`` touch when edges repeat."""
    return (
        _side(firsts[0], lasts[0], shape[0]),
        _side(firsts[1], lasts[1], shape[1]),
        _side(firsts[2], lasts[2], shape[2]),
    )


def grown(box: Box, before: Shape, after: Shape, shape: Shape) -> Box:
    z, y, x = box
    return (
        _side(z.start - before[0], z.stop - 1 + after[0], shape[0]),
        _side(y.start - before[1], y.stop - 1 + after[1], shape[1]),
        _side(x.start - before[2], x.stop - 1 + after[2], shape[2]),
    )


def within(box: Box, outer: Box) -> Box:
    """Express ``box`` relative to the start of ``outer``."""
    (z, y, x), (front, top, left) = box, starts(outer)
    return (
        slice(z.start - front, z.stop - front),
        slice(y.start - top, y.stop - top),
        slice(x.start - left, x.stop - left),
    )


def moved(box: Box, by: Shape) -> Box:
    return tuple(slice(s.start + step, s.stop + step) for s, step in zip(box, by, strict=True))


def overlap(first: Box, second: Box) -> Box:
    pairs = zip(first, second, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def tiles(shape: Shape, samples: int | None = None) -> list[Box]:
    """Cover a lattice with equal, compact boxes of at most ``samples`` samples."""
    samples = max(samples or TILE_SAMPLES, 1)
    if prod(shape) <= samples:
        return [whole(shape)]
    counts = [1, 1, 1]
    sides = list(shape)
    while prod(sides) > samples:
        # Rows are kept longer, because kernels vectorize along them.
        axis = int(np.argmax([side / (2 if axis == 2 else 1) for axis, side in enumerate(sides)]))
        axis = axis if sides[axis] > 1 else 2
        counts[axis] += 1
        sides[axis] = -(-shape[axis] // counts[axis])
    return grid_of_boxes(shape, sides)


def grid_of_boxes(shape: Shape, sides: Iterable[int]) -> list[Box]:
    """Cover any number of axes with boxes of these ``sides`` in C order, cut at the far ends."""
    by_axis = [
        [slice(start, min(start + side, length)) for start in range(0, length, side)]
        for side, length in zip(sides, shape, strict=True)
    ]
    return list(product(*by_axis))
