"""Numbering the objects of a whole lattice, from blocks that each see only their surroundings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.lattice.fields import ALL, Field
from vicinal.lattice.geometry import Box, Shape, extent, grown, overlap, tiles, whole, within
from vicinal.lattice.workspace import Workspace

# Fixed, so that the objects depend neither on memory nor on how other work is tiled.
BLOCK = 2**19
_RING = (1, 1, 1)
OBJECT = "object"  # the kind of objects that have no other


class ObjectKinds(NamedTuple):
    """Each object's kind, as an index into ``names``, and its probability. Object 1 comes first.

    With a single name, all objects are of that kind, and the arrays may be empty.
    """

    names: tuple[str, ...]
    codes: NDArray
    probabilities: NDArray


def windows(shape: Shape, margin: Shape) -> list[tuple[Box, Box]]:
    """Return each block, and the window around it."""
    return [(block, grown(block, margin, margin, shape)) for block in tiles(shape, BLOCK)]


def numbered(
    find: Callable[[Box], NDArray],
    shape: Shape,
    margin: Shape,
    work: Workspace,
    agreement: float = 0.5,
    task: str = "",
) -> "Numbered":
    """Join the objects that ``find`` numbers in each window (z, y, x), where 0 is background.

    A block decides on its own samples. Two blocks' objects are one if they share more than the
    ``agreement`` of the lesser one's samples at their seam. That forgives a border that the two
    draw a sample apart. For connected pieces, 0 is exact.
    """
    blocks, arounds = zip(*windows(shape, tuple(max(each, 1) for each in margin)), strict=True)
    ringed = [grown(block, _RING, _RING, shape) for block in blocks]
    found = [work.empty((1, *extent(box)), np.int32, (1, *extent(box))) for box in ringed]

    def find_in(index: int) -> int:
        labels = find(arounds[index])[within(ringed[index], arounds[index])]
        is_own = np.zeros(labels.max() + 1, bool)
        is_own[labels[within(blocks[index], ringed[index])]] = True
        is_own[0] = False
        found[index][ALL, *whole(labels.shape)] = (np.cumsum(is_own) * is_own)[labels[None]]
        return int(is_own.sum())

    before = np.cumsum([0, *work.map(find_in, range(len(blocks)), task, remote=True)])
    bounds = _bounds(ringed)

    def links(index: int) -> NDArray:
        pairs = [np.zeros((2, 0), int)]
        for other in _touching(bounds[:index], ringed[index]):
            seam = overlap(ringed[other], ringed[index])
            own, theirs = (found[i][ALL, *within(seam, ringed[i])] for i in (index, other))
            pairs.append(_agreeing(own, theirs, agreement) + before[[index, other], None])
        return np.hstack(pairs)

    ends, size = np.hstack(work.map(links, range(len(blocks)), remote=True)), before[-1] + 1
    graph = scipy.sparse.coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(size, size))
    n_found, numbers = scipy.sparse.csgraph.connected_components(graph, directed=False)
    return Numbered(shape, blocks, found, before, numbers, n_found - 1)


def renumbered(numbers: Field, work: Workspace) -> "Numbered":
    """Close the gaps in the ``numbers`` of objects, some of which may have vanished."""
    numbers.prepare(work)
    return numbered(
        lambda box: numbers.read(box)[0].astype(np.int32), numbers.shape, _RING, work, 0
    )


def _bounds(boxes: Sequence[Box]) -> NDArray:
    return np.array([[(side.start, side.stop) for side in box] for box in boxes])


def _touching(bounds: NDArray, box: Box) -> list[int]:
    """Return which of the boxes with these ``bounds`` (n, 3, 2) overlap ``box``."""
    low, high = _bounds([box])[0].T
    return np.flatnonzero(((bounds[..., 0] < high) & (low < bounds[..., 1])).all(axis=1)).tolist()


def _agreeing(first: NDArray, second: NDArray, agreement: float) -> NDArray:
    """Return the pairs (2, n) of two labelings' numbers that are one object."""
    both = (first > 0) & (second > 0)
    first, second = first[both], second[both]
    pairs, shared = np.unique(np.stack([first, second]), axis=1, return_counts=True)
    lesser = np.minimum(np.bincount(first)[pairs[0]], np.bincount(second)[pairs[1]])
    return pairs[:, shared > agreement * lesser]


class Numbered(Field):
    """``n_objects`` objects, numbered from 1 without gaps, in 16 bits if they fit."""

    def __init__(
        self,
        shape: Shape,
        blocks: Sequence[Box],
        found: list[Any],
        before: NDArray,
        numbers: NDArray,
        n_objects: int,
    ) -> None:
        super().__init__(1, shape, dtype=np.dtype(np.uint16 if n_objects < 2**16 else np.uint32))
        self.blocks, self.found, self.before = blocks, found, before
        self.numbers, self.n_objects = numbers.astype(self.dtype), n_objects
        self.bounds = _bounds(blocks)

    def tiles(self) -> list[Box]:
        return list(self.blocks)

    def read(self, box: Box) -> NDArray:
        out = np.empty((1, *extent(box)), self.dtype)
        for index in _touching(self.bounds, box):
            shared = overlap(self.blocks[index], box)
            ringed = grown(self.blocks[index], _RING, _RING, self.shape)
            own = self.found[index][ALL, *within(shared, ringed)]
            out[ALL, *within(shared, box)] = self.numbers[own + self.before[index] * (own > 0)]
        return out
