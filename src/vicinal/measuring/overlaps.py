"""How much the objects of two time points overlap, without keeping their images."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from vicinal.lattice.geometry import Box, Shape, extent, starts, tiles


class Runs(NamedTuple):
    """The stretches along x that objects cover, in order, in an image of this ``shape``.

    Each starts at a flat index, and belongs to one of the ``rows`` of a table.
    """

    shape: Shape
    firsts: NDArray
    lengths: NDArray
    rows: NDArray

    @classmethod
    def of(cls, numbers: Callable[[Box], NDArray], shape: Shape, objects: NDArray) -> "Runs":
        """Read the ``numbers`` of a label image. ``objects`` has each row's."""
        order, parts = np.argsort(objects), []
        for box in tiles(shape):
            values = numbers(box)
            is_first = np.ones(values.shape, bool)
            is_first[..., 1:] = values[..., 1:] != values[..., :-1]
            firsts = np.flatnonzero(is_first)
            lengths, own = np.diff(firsts, append=values.size), values.ravel()[firsts]
            is_kept = np.isin(own, objects)
            places = np.add(
                np.unravel_index(firsts[is_kept], extent(box)), np.c_[list(starts(box))]
            )
            rows = order[np.searchsorted(objects, own[is_kept], sorter=order)]
            parts.append(np.array([np.ravel_multi_index(places, shape), lengths[is_kept], rows]))
        firsts, lengths, rows = np.hstack(parts)
        order = np.argsort(firsts)
        return cls(shape, firsts[order], *np.array([lengths[order], rows[order]], np.int32))

    def _rows_at(self, places: NDArray) -> NDArray:
        run = np.searchsorted(self.firsts, places, "right") - 1
        is_inside = (run >= 0) & (places < (self.firsts + self.lengths)[run])
        return np.where(is_inside, self.rows[run], -1)

    def shares_on(self, earlier: "Runs") -> tuple[NDArray, NDArray, NDArray]:
        """Return ``earlier`` rows, own rows, and the share of each own object that lies on that."""
        if self.shape != earlier.shape or not (len(self.rows) and len(earlier.rows)):
            return np.zeros(0, int), np.zeros(0, int), np.zeros(0)
        ends = [each.firsts + more for each in (self, earlier) for more in (0, each.lengths)]
        cuts = np.sort(np.concatenate(ends))
        before, own = earlier._rows_at(cuts[:-1]), self._rows_at(cuts[:-1])
        both = (before >= 0) & (own >= 0)
        if not both.any():
            return before[both], own[both], np.zeros(0)
        shared = coo_array((np.diff(cuts)[both], (before[both], own[both])))
        shared.sum_duplicates()
        sizes = np.bincount(self.rows, self.lengths)
        return shared.row, shared.col, shared.data / sizes[shared.col]
