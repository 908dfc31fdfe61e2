"""Fields: stacks of planes that are computed on demand, a box at a time.

A field's value at a sample never depends on the box that it is read through. That is why tiled
and whole results are equal, and why keeping a field in memory is only a matter of speed.
"""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from math import ceil, prod
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal.kernels.filters import correlate
from vicinal.lattice import geometry
from vicinal.lattice.geometry import (
    Box,
    Shape,
    clipped,
    extent,
    grown,
    moved,
    overlap,
    starts,
    tiles,
    whole,
    within,
)
from vicinal.lattice.workspace import ChunkedArray, OnDemand, Workspace

ALL = slice(None)
NO_HALO = (0, 0, 0)
_REMEMBERED = 3
_recent = threading.local()


class Field:
    """``count`` planes of one ``shape``, computed from the fields ``inputs``."""

    def __init__(
        self,
        count: int,
        shape: Shape,
        inputs: Sequence["Field"] = (),
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.count, self.shape, self.inputs, self.dtype = count, shape, inputs, dtype

    def prepare(self, work: Workspace) -> None:
        """Do whatever takes a pass over the whole lattice. After that, threads may read."""
        for field in self.inputs:
            field.prepare(work)

    def read(self, box: Box) -> NDArray:
        """Return the values (count, z, y, x) in a box, which callers must not change."""
        raise NotImplementedError

    def holding(self, box: Box) -> tuple[NDArray, Box]:
        """Return contiguous values that cover a box, and the box that they fill.

        That may be a larger one, if it saves a copy.
        """
        return np.ascontiguousarray(self.read(box)), box

    def tiles(self) -> list[Box]:
        return tiles(self.shape)


class ArrayField(Field):
    """A field whose values are at hand."""

    def __init__(self, values: Any) -> None:
        super().__init__(values.shape[0], values.shape[1:], dtype=values.dtype)
        self.values = values

    def read(self, box: Box) -> NDArray:
        return self.values[ALL, *box]


class Cached(Field):
    """A field that is computed once and stored. An ``optional`` one is stored only if it fits.

    One with a ``name`` picks up where an earlier run in the same scratch folder ended.
    """

    def __init__(self, field: Field, optional: bool = False, name: str = "") -> None:
        super().__init__(field.count, field.shape, [field], field.dtype)
        self.optional, self.name = optional, name
        self.values: Any = None

    def prepare(self, work: Workspace, task: str = "") -> None:
        if self.values is not None:
            return
        (field,) = self.inputs
        shape, boxes = (self.count, *self.shape), field.tiles()
        if work.on_demand:
            field.prepare(work)
            values = (work.in_memory if self.optional else np.empty)(shape, self.dtype)
            self.values = None if values is None else OnDemand(values, field.read)
            return
        if self.optional:
            field.prepare(work)
            values = work.in_memory(shape, self.dtype)
            if values is None:
                return
        else:
            values = work.empty(shape, self.dtype, (self.count, *extent(boxes[0])), self.name)
            if self.name and isinstance(values, ChunkedArray):
                boxes = [box for box in boxes if not values.has((ALL, *box))]
            if boxes:
                field.prepare(work)
        work.map(partial(_write_tile, field, values), boxes, task, remote=True)
        self.values, self.inputs = values, ()  # lets go of everything that it was made from

    def read(self, box: Box) -> NDArray:
        return self.inputs[0].read(box) if self.values is None else self.values[ALL, *box]

    def holding(self, box: Box) -> tuple[NDArray, Box]:
        if isinstance(self.values, np.ndarray):
            return self.values, whole(self.shape)
        return super().holding(box)


class CachedAround(Cached):
    """An optional field that each tile reads many times, with margins of up to ``margin``.

    Where it can't be stored, each thread remembers the last box of the last few such fields.
    """

    def __init__(self, field: Field, margin: Shape) -> None:
        super().__init__(field, optional=True)
        self.margin, self._key = margin, uuid4().hex

    def read(self, box: Box) -> NDArray:
        if self.values is not None:
            return self.values[ALL, *box]
        recent = vars(_recent)
        around, values = recent.pop(self._key, (None, None))
        if around is None or any(
            side.start < held.start or side.stop > held.stop
            for side, held in zip(box, around, strict=True)
        ):
            around = grown(box, self.margin, self.margin, self.shape)
            values = self.inputs[0].read(around)
        recent[self._key] = around, values
        if len(recent) > _REMEMBERED:
            del recent[next(iter(recent))]
        return values[ALL, *within(box, around)]


class Cropped(Field):
    """The part of a field in ``box``."""

    def __init__(self, field: Field, box: Box) -> None:
        super().__init__(field.count, extent(box), [field], field.dtype)
        self.corner = starts(box)

    def read(self, box: Box) -> NDArray:
        return self.inputs[0].read(moved(box, self.corner))


class Local(Field):
    """``function`` of the inputs' arrays, where a sample depends on those within ``halo``.

    The arrays start at a multiple of ``alignment`` from the lattice's origin, and end at one or at
    its edge, so that a function that pools blocks always meets the same ones.
    """

    def __init__(
        self,
        function: Callable[..., NDArray],
        inputs: Sequence[Field],
        count: int,
        halo: Shape = NO_HALO,
        dtype: DTypeLike = np.float32,
        alignment: Shape | None = None,
    ) -> None:
        super().__init__(count, inputs[0].shape, inputs, dtype)
        self.function, self.halo, self.alignment = function, halo, alignment

    def read(self, box: Box) -> NDArray:
        values, around = self.holding(box)
        return values if around == box else values[ALL, *within(box, around)]

    def holding(self, box: Box) -> tuple[NDArray, Box]:
        around = box if self.halo == NO_HALO else grown(box, self.halo, self.halo, self.shape)
        if self.alignment is not None:
            around = tuple(
                slice(side.start - side.start % step, min(side.stop + -side.stop % step, length))
                for side, step, length in zip(around, self.alignment, self.shape, strict=True)
            )
        values = self.function(*(np.ascontiguousarray(f.read(around)) for f in self.inputs))
        return np.ascontiguousarray(values), around

    def then(self, kernel: Callable[[NDArray], NDArray], dtype: DTypeLike) -> "Local":
        """Apply a ``kernel`` to each sample before the halo is cut off, which saves a copy."""
        both = partial(_composed, kernel, self.function)
        return Local(both, self.inputs, self.count, self.halo, dtype, self.alignment)


def _composed(outer: Callable[..., NDArray], inner: Callable[..., NDArray], *given: Any) -> NDArray:
    return outer(np.ascontiguousarray(inner(*given)))


class Pointwise(Field):
    """A ``kernel`` of the inputs that treats each sample by itself, on arrays (n_planes, n).

    A chain of such fields is read in one loop.
    """

    def __init__(
        self,
        kernel: Callable[..., NDArray],
        inputs: Sequence[Field],
        count: int,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(count, inputs[0].shape, inputs, dtype)
        first, *others = inputs
        self.source: Field = first.source if isinstance(first, Pointwise) else first
        earlier = first.steps if isinstance(first, Pointwise) else []
        self.steps: list[tuple[Callable[..., NDArray], list[Field]]] = [*earlier, (kernel, others)]

    def read(self, box: Box) -> NDArray:
        values = self.source.read(box)
        for kernel, others in self.steps:
            arrays = [values, *(field.read(box) for field in others)]
            values = kernel(*(flat(np.ascontiguousarray(each)) for each in arrays))
        return values.reshape(self.count, *extent(box))


class Filtered(Field):
    """``out[j] = Σ_k weights[k] · field[start + j·step + k]`` along each axis; edges repeat."""

    def __init__(
        self, field: Field, weights: tuple[NDArray, ...], start: Shape, step: Shape, shape: Shape
    ) -> None:
        super().__init__(field.count, shape, [field])
        self.weights, self.start, self.step = weights, start, step

    def read(self, box: Box) -> NDArray:
        (field,) = self.inputs
        firsts = [self.start[a] + box[a].start * self.step[a] for a in range(3)]
        lasts = [
            self.start[a] + (box[a].stop - 1) * self.step[a] + len(self.weights[a]) - 1
            for a in range(3)
        ]
        around = clipped(firsts, lasts, field.shape)
        if len(self.weights[0]) == 1:
            source, around = field.holding(around)
        else:  # The pass along z would run over all of a larger array's slices.
            source = np.ascontiguousarray(field.read(around))
        start = tuple(first - at for first, at in zip(firsts, starts(around), strict=True))
        return correlate(source, self.weights, start, self.step, extent(box))

    def tiles(self) -> list[Box]:
        return tiles(self.shape, ceil(geometry.TILE_SAMPLES / prod(self.step)))


class Pieces(Field):
    """``compute`` gives the values in each box of a grid of ``size``, which starts at the origin.

    Any other box is cut from those, so store it before reading it by tiles.
    """

    def __init__(
        self,
        compute: Callable[[Box], NDArray],
        count: int,
        shape: Shape,
        size: Shape,
        inputs: Sequence[Field],
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(count, shape, inputs, dtype)
        self.compute, self.size = compute, size

    def tiles(self) -> list[Box]:
        return self._touching(whole(self.shape))

    def read(self, box: Box) -> NDArray:
        out = np.empty((self.count, *extent(box)), self.dtype)
        for piece in self._touching(box):
            both = overlap(piece, box)
            out[ALL, *within(both, box)] = self.compute(piece)[ALL, *within(both, piece)]
        return out

    def _touching(self, box: Box) -> list[Box]:
        sides = [
            [slice(at, min(at + step, end)) for at in range(s.start // step * step, s.stop, step)]
            for s, step, end in zip(box, self.size, self.shape, strict=True)
        ]
        return list(product(*sides))


def _write_tile(field: Field, values: Any, box: Box) -> None:
    values[ALL, *box] = field.read(box)


def stored(field: Field, work: Workspace, name: str, task: str = "") -> Field:
    """Compute a field that outlives the workspace: in its folder if it has one, else in memory."""
    if work.folder is not None:
        kept = Cached(field, name=name)
        kept.prepare(work, task)
        return kept
    field.prepare(work)
    # Users get these very values, with the planes last.
    values = np.moveaxis(np.empty((*field.shape, field.count), field.dtype), -1, 0)
    work.map(partial(_write_tile, field, values), field.tiles(), task, remote=True)
    return ArrayField(values)


def selected(field: Field, planes: slice) -> Field:
    count = len(range(field.count)[planes])
    return field if count == field.count else Local(lambda values: values[planes], [field], count)


def flat(values: NDArray) -> NDArray:
    """View (count, z, y, x) as (count, n), as pointwise kernels take it."""
    return values.reshape(len(values), prod(values.shape[1:]))
