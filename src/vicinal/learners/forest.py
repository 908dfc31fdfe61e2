"""Fitted trees as plain arrays, run by our own kernel."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.pointwise import sigmoid, softmax
from vicinal.kernels.trees import PITCH, as_levels, boosted_scores, first_leaves, forest_scores
from vicinal.kernels.vectors import FLIP, TABLE
from vicinal.lattice.planes import Tile

# A tree's columns, thresholds and left-leaf counts by split, and its values by leaf.
Tree = tuple[NDArray, NDArray, NDArray, NDArray]

_MOST_OUTPUTS = 2**15


@saved_as("shortcut")
@dataclass(frozen=True, eq=False)
class Shortcut:
    """Of two classes, a margin that is beyond ``bars`` after ``rounds`` skips the other trees.

    It is multiplied by that side's stretch, which stands for what those would have added.
    """

    rounds: int
    bars: tuple[float, float] = (-np.inf, np.inf)
    stretches: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        (low, high), (down, up) = self.bars, self.stretches
        is_real = {type(each) for each in (low, high, down, up)} == {float}
        if not (is_real and low < 0 < high and 1 <= down < 1e6 and 1 <= up < 1e6):
            raise ValueError("its shortcut is inconsistent")


@saved_as("forest")
@dataclass(frozen=True, eq=False)
class Forest:
    """Trees on byte columns, laid out as `vicinal.kernels.trees` describes.

    A sample goes right when its column exceeds the threshold. ``values`` is (n_leaves, width),
    and trees take turns at the ``n_outputs`` outputs. A ``boosted`` forest sums to margins, any
    other to probabilities. Small trees' values are rounded to 16 bits if there is a ``shortcut``,
    and else to 32. Everything is checked here, because the kernel checks nothing.
    """

    starts: NDArray
    split_columns: NDArray
    thresholds: NDArray
    left_leaves: NDArray
    values: NDArray
    n_outputs: int
    boosted: bool
    shortcut: Shortcut | None = None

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
        if not sound or not (self.shortcut is None or self._can_take(self.shortcut)):
            raise ValueError("its trees are inconsistent")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Inside a user's own object, it is stored with the cached layouts of an older kernel.
        vars(self).update({each.name: state.get(each.name) for each in fields(self)})

    def _can_take(self, shortcut: Shortcut) -> bool:
        least = 1 if self.n_outputs == 1 else max(self.n_rounds, 1)
        return type(shortcut.rounds) is int and least <= shortcut.rounds <= self.n_rounds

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
    def n_rounds(self) -> int:
        """The rounds of small trees with one value a leaf, or 0 if it has other trees."""
        sizes = np.diff(self.starts) + 1
        rounds, spare = divmod(len(sizes), self.n_outputs)
        return 0 if spare or self.values.shape[1] > 1 or (sizes > TABLE).any() else rounds

    def shortened(self, rounds: int) -> "Forest":
        """Return its first ``rounds``."""
        starts = self.starts[: rounds * self.n_outputs + 1]
        by_split = (
            a[: starts[-1]] for a in (self.split_columns, self.thresholds, self.left_leaves)
        )
        columns, thresholds, lefts = by_split
        values = self.values[: len(columns) + len(starts) - 1]
        return Forest(starts, columns, thresholds, lefts, values, self.n_outputs, self.boosted)

    @cached_property
    def _small_trees(self) -> tuple[Any, ...]:
        """The arguments of `boosted_scores` that follow the tile's."""
        sizes, n_words = np.diff(self.starts) + 1, 1 if self.shortcut else 2
        is_by_level, levels, leaves = as_levels(self.starts, self._splits, self.left_leaves)
        values = self.values[(np.cumsum(sizes) - sizes)[:, None] + leaves, 0]
        lowest = values.min(axis=1, keepdims=True)
        unit = float((values - lowest).max() / (2 ** (16 * n_words) - 1)) or 1.0
        whole = np.rint((values - lowest) / unit).astype(f"<u{2 * n_words}").view(np.uint8)
        tables = whole.reshape(-1, self.n_outputs, TABLE, n_words, 2).transpose(1, 3, 0, 4, 2)
        way = self.shortcut or Shortcut(self.n_rounds)
        parts = np.split(lowest.reshape(-1, self.n_outputs), [way.rounds])
        is_early = np.isin(self.columns, self.shortened(way.rounds).columns)
        return (
            (self.starts, self._splits, tables.copy(), unit, is_by_level, levels),
            way.rounds,
            (np.flatnonzero(is_early), np.flatnonzero(~is_early)),
            np.array([part.sum(axis=0) for part in parts]),
            tuple(way.bars),
            tuple(way.stretches),
        )

    def _sums(self, tile: Tile) -> NDArray:
        if self.n_rounds:
            return boosted_scores(tile.buffer, tile.taps, tile.shape, *self._small_trees)
        out = np.empty((self.n_outputs, tile.size))
        trees = self.starts, self._splits, self.left_leaves, self.values
        forest_scores(tile.buffer, tile.taps, tile.shape, *trees, out)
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


def forest_from_sklearn(classifier: Any) -> Forest:
    """Convert a tree or forest of scikit-learn's that was fitted to byte columns."""
    members = getattr(classifier, "estimators_", [classifier])
    trees = [_sklearn_tree(member.tree_, 1 / len(members)) for member in members]
    return Forest.of(trees, members[0].n_classes_, boosted=False)


def _sklearn_tree(tree: Any, share: float) -> Tree:
    nodes = np.arange(tree.node_count)
    as_child = np.where(tree.children_left < 0, ~nodes, nodes)
    left, right = as_child[tree.children_left].tolist(), as_child[tree.children_right].tolist()
    splits, lefts, leaves = in_preorder(left, right, int(as_child[0]))
    return (
        tree.feature[splits],
        tree.threshold[splits],
        np.array(lefts, int),
        tree.value[leaves, 0] * share,
    )
