"""Categories as byte planes, on which a few thresholds tell thousands of levels apart.

A level is described by the classes that went with it in training. Each fold gets descriptions made
without its own rows, so that no row is told its label, and the trees meet unseen levels too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.features.tables import INDICATED, UNSEEN
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, extent

# A table's first levels; the column's own follow, commonest first.
_UNSEEN, _MISSING, _PAST_THE_EDGE, _FIRST = range(4)
_FEW_LEVELS = 8  # a plane for each says all there is to say
_STEPS = 30  # coarse, lest a level's exact shares give away which fold was left out
REPEATED = 3  # rows, from which a level that only one fold has is worth learning
_MOST_CELLS = 2**23  # of a table; rarer levels count as unseen
_MOST_CELLS_OF_A_NEIGHBOR = 2**17


def levels_of(codes: NDArray) -> NDArray:
    """Number the levels of categorical columns (n_columns, n), as `TableSchema.values` has them."""
    special = np.where(codes == UNSEEN, _UNSEEN, _MISSING)
    return np.where(codes >= 0, codes + _FIRST, special).astype(np.int32)


def levels_at(levels: NDArray, rows: NDArray) -> NDArray:
    """Return ``levels[..., rows]``, for rows that may lie outside the sequence."""
    inside = (rows >= 0) & (rows < levels.shape[-1])
    return np.where(inside, levels.take(rows, axis=-1, mode="clip"), _PAST_THE_EDGE)


@saved_as("categories")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    """What the level of one categorical ``column``, ``offset`` rows away, says of a row.

    ``table`` (n_planes, n_levels) holds how often a level was seen, a flag for each common one,
    and the shares of the classes.
    """

    column: int
    offset: int
    table: NDArray

    def __post_init__(self) -> None:
        if self.table.dtype != np.uint8 or self.table.ndim != 2 or self.table.shape[1] < _FIRST:
            raise ValueError("a vocabulary is inconsistent")

    @classmethod
    def learn(
        cls,
        column: int,
        offset: int,
        levels: NDArray,
        codes: NDArray,
        shape: tuple[int, int],
        share: float = 1.0,
    ) -> Self:
        """Learn from rows' ``levels`` and class ``codes``; ``shape`` is (n_classes, n_levels).

        The rows are a ``share`` of those that the model's own vocabulary learns from.
        """
        n_classes, n_levels = shape
        most = (_MOST_CELLS_OF_A_NEIGHBOR if offset else _MOST_CELLS) // (n_classes + INDICATED)
        size = _FIRST + min(n_levels, most)
        kept = levels < size
        cells = codes[kept].astype(np.int64) * size + levels[kept]
        counts = np.bincount(cells, minlength=n_classes * size).reshape(n_classes, size)
        totals = counts.sum(axis=0)
        flagged = np.arange(_MISSING, min(size, _FIRST + INDICATED))[:, None]
        # Trees learn on the folds' counts and then read the model's, so the two must be alike.
        often = np.log2(1 + totals / share).clip(0, 5) if n_levels > _FEW_LEVELS else totals > 0
        planes = [often[None], (flagged == np.arange(size)) & (totals > 0)]
        if n_levels > _FEW_LEVELS:
            prior = counts.sum(axis=1, keepdims=True) / max(totals.sum(), 1)
            shares = (counts + prior / 2) / (totals + 1 / 2)
            planes.append(np.rint(_STEPS * (shares[1:] if n_classes == 2 else np.sqrt(shares))))
        return cls(column, offset, np.vstack(planes).astype(np.uint8))

    def reminded(self, whole: Self, levels: NDArray) -> Self:
        """Take from the ``whole`` vocabulary the repeated ``levels`` that this one never saw."""
        size = self.table.shape[1]
        lost = (np.bincount(levels, minlength=size)[:size] >= REPEATED) & (self.table[0] == 0)
        return replace(self, table=np.where(lost, whole.table, self.table)) if lost.any() else self

    @property
    def if_unseen(self) -> NDArray:
        return self.table[:, _UNSEEN]

    def planes(self, levels: NDArray, rows: NDArray) -> NDArray:
        """Return (n_planes, n) for ``rows`` of a sequence whose ``levels`` are (n_columns, ·)."""
        found = levels_at(levels[self.column], rows + self.offset)
        return self.table.take(np.where(found < self.table.shape[1], found, _UNSEEN), axis=1)


class Described(Field):
    """The planes of some vocabularies, along a sequence."""

    def __init__(self, levels: NDArray, vocabularies: Sequence[Vocabulary]) -> None:
        count = sum(len(each.table) for each in vocabularies)
        super().__init__(count, (1, 1, levels.shape[1]), dtype=np.uint8)
        self.levels, self.vocabularies = levels, vocabularies

    def read(self, box: Box) -> NDArray:
        rows = np.arange(box[2].start, box[2].stop)
        planes = np.vstack([each.planes(self.levels, rows) for each in self.vocabularies])
        return planes.reshape(-1, *extent(box))
