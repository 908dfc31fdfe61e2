"""Fitted trees as plain arrays, run by our own kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.forest import boosted_scores, first_leaves, forest_scores
from vicinal.kernels.probabilities import sigmoid, softmax
from vicinal.kernels.taps import PITCH
from vicinal.kernels.vectors import FLIP, TABLE
from vicinal.lattice.planes import Tile

# A tree's columns, thresholds and left-leaf counts by split, and its values by leaf.
Tree = tuple[NDArray, NDArray, NDArray, NDArray]

_MOST_OUTPUTS = 2**15


@saved_as("forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """Trees on byte columns, laid out as `vicinal.kernels.forest` describes.

    A sample goes right when its column exceeds the threshold. ``values`` is (n_leaves, width),
    and trees take turns at the ``n_outputs`` outputs. A ``boosted`` forest sums to margins, any
    other to probabilities. Everything is checked here, because the kernel checks nothing.
    """

    starts: NDArray
    split_columns: NDArray
    thresholds: NDArray
    left_leaves: NDArray
    values: NDArray
    n_outputs: int
    boosted: bool

    def __post_init__(self) -> None:
        n_splits, n_trees = len(self.thresholds), len(self.starts) - 1
        by_split = (self.split_columns, self.thresholds, self.left_leaves)
        sound = (
            [a.dtype for a in (self.starts, *by_split, self.values)]
            == [np.int64, np.int32, np.uint8, np.int32, np.float64]
            and all(a.shape == (n_splits,) for a in by_split)
            and self.starts.ndim == 1
            and n_trees >= 0
            and (self.starts[0], self.starts[-1]) == (0, n_splits)
            and (self.starts[1:] >= self.starts[:-1]).all()
            and ((self.split_columns >= 0) & (self.split_columns < 2**32 // PITCH)).all()
            and isinstance(self.n_outputs, int)
            and 1 <= self.n_outputs <= _MOST_OUTPUTS
            and self.values.shape in ((n_splits + n_trees, w) for w in (1, self.n_outputs))
            and (np.abs(self.values) < 1e30).all()
            and (first_leaves(self.starts, self.left_leaves) >= 0).all()
        )
        if not sound:
            raise ValueError("its trees are inconsistent")

    @classmethod
    def of(cls, trees: Iterable[Tree], n_outputs: int, boosted: bool) -> "Forest":
        columns, thresholds, lefts, values = zip(*trees, strict=True)
        return cls(
            np.cumsum([0, *map(len, columns)], dtype=np.int64),
            np.concatenate(columns).astype(np.int32),
            # Columns are whole numbers, so exceeding a threshold is exceeding its floor.
            np.clip(np.floor(np.concatenate(thresholds)), 0, 255).astype(np.uint8),
            np.concatenate(lefts).astype(np.int32),
            np.concatenate(values).astype(np.float64),
            int(n_outputs),
            boosted,
        )

    @classmethod
    def constant(cls, value: float, boosted: bool) -> "Forest":
        nothing = np.zeros(0)
        return cls.of([(nothing, nothing, nothing, np.full((1, 1), value))], 1, boosted)

    @property
    def reads_bytes(self) -> bool:
        return len(self.columns) > 0

    @cached_property
    def columns(self) -> NDArray:
        """The columns that some split reads. A tile holds just these, in this order."""
        return np.unique(self.split_columns).astype(np.int64)

    @property
    def n_classes(self) -> int:
        return 2 if self.boosted and self.n_outputs == 1 else self.n_outputs

    @cached_property
    def _splits(self) -> NDArray:
        first = first_leaves(self.starts, self.left_leaves)
        as_bytes = np.stack([self.thresholds ^ FLIP, first, first + self.left_leaves], axis=1) & 255
        position = np.searchsorted(self.columns, self.split_columns) * PITCH
        return np.column_stack([position, as_bytes * 0x01010101]).astype(np.uint32)

    @cached_property
    def _fixed_point(self) -> tuple[NDArray, float, NDArray] | None:
        """For small trees with one value a leaf: byte tables, their unit, each output's base."""
        sizes = np.diff(self.starts) + 1
        if (
            self.values.shape[1] > 1
            or not len(sizes) > 0
            or len(sizes) % self.n_outputs
            or sizes.max() > TABLE
        ):
            return None
        firsts = np.cumsum(sizes) - sizes
        values = self.values[firsts[:, None] + np.minimum(np.arange(TABLE), sizes[:, None] - 1), 0]
        lowest = values.min(axis=1, keepdims=True)
        unit = float((values - lowest).max() / (2**32 - 1)) or 1.0
        whole = np.rint((values - lowest) / unit).astype("<u4")
        tables = whole.view(np.uint8).reshape(-1, self.n_outputs, TABLE, 4).transpose(1, 0, 3, 2)
        return tables.copy(), unit, lowest.reshape(-1, self.n_outputs).sum(axis=0)[:, None]

    def _sums(self, tile: Tile) -> NDArray:
        out = np.empty((self.n_outputs, tile.size))
        shared = (tile.buffer, tile.taps, tile.shape, self.starts, self._splits)
        if self._fixed_point is None:
            forest_scores(*shared, self.left_leaves, self.values, out)
            return out
        tables, unit, base = self._fixed_point
        boosted_scores(*shared, tables, out)
        out *= unit
        out += base
        return out

    def scores(self, columns: NDArray) -> NDArray:
        """Return the summed leaves (n_outputs, n) for all the byte ``columns`` (n_columns, n)."""
        pieces = range(0, columns.shape[1], 2**14)
        tiles = (Tile.of_columns(columns[self.columns, at : at + 2**14]) for at in pieces)
        return np.concatenate([self._sums(tile) for tile in tiles], axis=1)

    def probabilities(self, tile: Tile) -> NDArray:
        """Return the class probabilities (n_classes, n) for a tile of `columns`."""
        sums = self._sums(tile)
        if not self.boosted:
            return sums.astype(np.float32)
        return sigmoid(sums[0]) if self.n_outputs == 1 else softmax(sums)


def in_preorder(
    left: list[int], right: list[int], root: int
) -> tuple[list[int], list[int], list[int]]:
    """Order a tree whose children are splits if >= 0, and else leaf ``~child``.

    Returns the splits in pre-order, the number of leaves left of each, and the leaves in order.
    """
    splits: list[int] = []
    lefts: list[int] = []
    leaves: list[int] = []
    pending = [(root, -1)]  # a node, and the position of the split whose right child it is
    while pending:
        node, parent = pending.pop()
        if parent >= 0:
            lefts[parent] += len(leaves)
        if node < 0:
            leaves.append(~node)
        else:
            pending += [(right[node], len(splits)), (left[node], -1)]
            splits.append(node)
            lefts.append(-len(leaves))
    return splits, lefts, leaves
