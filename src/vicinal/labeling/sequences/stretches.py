"""Unbroken stretches of sorted rows, spaced evenly by their times and read a part at a time.

A model counts in the steps of its training data. So each row gets a place on a grid of such steps,
and the model sees the signal at the grid's points. Rows that come steadily at about that rate are
the grid's points themselves.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.sequences.rows import OTHER_RATE
from vicinal.labeling.sequences.scenes import SequenceSchema

BATCH = 2**18  # rows that are at hand at a time
_BLOCK = 2**12  # steps whose rate is judged together
_ONE = 2**16  # Places are whole multiples of a step's so-manyth part, so that their sums are exact.
_BURST = 4  # Rows that follow so many times faster than the mean were stamped on arrival.


@dataclass(frozen=True, eq=False)
class SortedRows:
    """Rows by sequence and order, of which any slice can be read, and the ``cuts`` at their gaps.

    ``values`` gives (n_columns, n), and ``positions`` gives the order column, if there is one.
    """

    values: Callable[[slice], NDArray]
    positions: Callable[[slice], NDArray] | None
    cuts: list[slice]
    n_sequences: int


class Stretch:
    """The rows in one ``cut``, on a grid of this ``step``. Without a step, they count as even.

    Attributes
    ----------
    length : int
        The grid's points.
    n_samples : int
        The grid's epochs, or else its points.
    """

    def __init__(
        self, rows: SortedRows, cut: slice, schema: SequenceSchema, step: float | None
    ) -> None:
        self._rows, self._first, self._schema, self._step = rows, cut.start, schema, step
        self.n_rows = self.length = cut.stop - cut.start
        self._marks: NDArray | None = None  # the places at which the blocks start and end
        if step is not None and rows.positions is not None:
            sums, is_even = [np.zeros(1, np.int64)], True
            for start in range(0, self.n_rows - 1, BATCH):
                steps = self._steps(start, start + BATCH)
                sums.append(np.add.reduceat(steps, np.arange(0, len(steps), _BLOCK)))
                is_even &= bool((steps == _ONE).all())
            if not is_even:
                self._marks = np.concatenate(sums).cumsum()
                self.length = int(_rounded(self._marks[-1])) + 1
        self.n_samples = -(-self.length // schema.epoch)

    @property
    def pace(self) -> float:
        """How many rows there are for each step of the grid, on average."""
        return 1 if self._marks is None else (self.n_rows - 1) * _ONE / max(self._marks[-1], 1)

    def samples(self, start: int, stop: int) -> NDArray:
        """Return the values (n_features, stop − start) of these epochs, or else points."""
        epochs, size = self._schema.epochs, self._schema.epoch
        count, found = max(int(BATCH / size / max(self.pace, 1)), 1), []
        for first in range(start, stop, count):
            last = min(first + count, stop) - 1
            if epochs is None:
                found.append(self.values(first, last + 1))
                continue
            low = max(first * size + min(by for by, _ in epochs.windows), 0)
            high = last * size + max(size, *(by + length for by, length in epochs.windows))
            values = self.values(low, min(high, self.length))
            firsts = np.arange(first, last + 1) * size - low
            found.append(epochs.described(values, self._schema.table.is_numeric, firsts))
        return np.hstack(found)

    def values(self, start: int, stop: int) -> NDArray:
        """Return the columns (n_columns, stop − start) at these points of the grid.

        A row within half a step counts as it is, since interpolating would smooth its noise.
        """
        if self._marks is None:
            return self._rows.values(slice(self._first + start, self._first + stop))
        points = np.arange(start, stop) * _ONE
        first, places = self._places(*self._blocks(points[0], points[-1]))
        own = self._rows.values(slice(self._first + first, self._first + first + len(places)))
        before, nearest = _around(places, points)
        found = own.take(nearest, axis=1)
        between = np.flatnonzero(np.abs(places[nearest] - points) > _ONE // 2)
        before = before[between]
        share = (points[between] - places[before]) / (places[before + 1] - places[before])
        for column in np.flatnonzero(self._schema.table.is_numeric):
            low, high = own[column, before], own[column, before + 1]
            found[column, between] = (1 - share) * low + share * high
        return found

    def middles(self) -> NDArray:
        """Return the row, among all sorted ones, that is nearest to the middle of each sample."""
        size = self._schema.epoch
        points = np.minimum(np.arange(self.n_samples) * size + size // 2, self.length - 1)
        if self._marks is None:
            return self._first + points
        return self._first + _around(self._places(0, len(self._marks) - 1)[1], points * _ONE)[1]

    def samples_of_rows(self, start: int, stop: int) -> Iterator[NDArray]:
        """Yield the sample of each row that belongs to one from ``start`` to ``stop``."""
        size = self._schema.epoch
        low, high = start * size, min(stop * size, self.length)
        if self._marks is None:
            for first in range(low, high, BATCH):
                yield np.arange(first, min(first + BATCH, high)) // size
            return
        blocks = range(*self._blocks((low - 1) * _ONE, high * _ONE))
        for block in blocks[:: BATCH // _BLOCK]:
            end = min(block + BATCH // _BLOCK, blocks.stop)
            points = _rounded(self._places(block, end)[1])
            points = points if end == len(self._marks) - 1 else points[:-1]
            yield points[(points >= low) & (points < high)] // size

    def _blocks(self, low: int, high: int) -> tuple[int, int]:
        """Return the range of blocks whose rows surround these places."""
        assert self._marks is not None
        n_blocks = len(self._marks) - 1
        first = int(np.clip(np.searchsorted(self._marks, low) - 1, 0, n_blocks - 1))
        return first, min(int(np.searchsorted(self._marks, high, "right")), n_blocks)

    def _places(self, start: int, stop: int) -> tuple[int, NDArray]:
        """Return the first row of these blocks, and the places from there to the next block's."""
        assert self._marks is not None
        steps = self._steps(start * _BLOCK, stop * _BLOCK)
        return start * _BLOCK, np.append(self._marks[start], steps).cumsum()

    def _steps(self, start: int, stop: int) -> NDArray:
        assert self._rows.positions is not None
        rows = slice(self._first + start, self._first + min(stop + 1, self.n_rows))
        steps = np.diff(self._rows.positions(rows)) / self._step
        blocks = np.split(steps, range(_BLOCK, len(steps), _BLOCK))
        return np.rint(np.concatenate([_on_grid(each) for each in blocks]) * _ONE).astype(np.int64)


def _on_grid(steps: NDArray) -> NDArray:
    """Return how far each of a block's rows moves on, given its clock's steps in the grid's."""
    ticks = np.flatnonzero(steps > steps.mean() / _BURST)
    if len(ticks) < len(steps):
        if len(ticks) < 3:  # The clock is too coarse to tell the rate.
            return np.ones(len(steps))
        steps = _spread(steps, ticks)
    mean = steps.mean()
    is_steady = np.abs((steps - mean).cumsum()).max() < 1
    return np.ones(len(steps)) if is_steady and 1 / OTHER_RATE < mean < OTHER_RATE else steps


def _spread(steps: NDArray, ticks: NDArray) -> NDArray:
    """Share out each tick of a coarse clock among the rows before it, which have one time."""
    firsts = np.union1d([0], ticks[ticks < len(steps) - 1] + 1)
    counts = np.diff(firsts, append=len(steps))
    sums = np.add.reduceat(steps, firsts)
    shares = sums / counts
    for end in 0, -1:  # The block may cut these groups in two.
        if counts[end] <= 2 * counts[1:-1].max():
            shares[end] = sums[1:-1].sum() / counts[1:-1].sum()
    return shares.repeat(counts)


def _around(places: NDArray, points: NDArray) -> tuple[NDArray, NDArray]:
    """Return the row before each point, and the nearest."""
    before = (np.searchsorted(places, points, "right") - 1).clip(0, len(places) - 2)
    return before, before + (places[before + 1] - points < points - places[before])


def _rounded(places: NDArray) -> NDArray:
    return (places + _ONE // 2) // _ONE
