"""The familiarity of a table's numeric columns, be its rows sequences or items to tag."""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from vicinal.familiarity.findings import Finding
from vicinal.familiarity.ranges import RUN, Margins, Ranges, Sample

_CHECKED, _LEARNED = 2**8, 2**11  # runs of rows
_MOST_UNITS = 64
# The fewer people or wells the training had, the farther out the next one may lie.
_MARGIN, _MARGIN_OF_ONE = 0.5, 1.5


def table_ranges(
    values: NDArray, lengths: Sequence[int], by_step: NDArray | bool = False
) -> Ranges | None:
    """Learn from the rows (n_columns, n) of sequences of these ``lengths``.

    Columns that go ``by_step`` are judged by how far they move, wherever they are.
    """
    # Many short sequences are taken together.
    stops = np.cumsum(lengths)[:-1]
    units = np.split(values, stops[:: len(stops) // _MOST_UNITS + 1], axis=1)
    samples = [_sample(each, _LEARNED // len(units), by_step) for each in units]
    return Ranges.learn(samples, Margins(_MARGIN + _MARGIN_OF_ONE / len(units)))


def table_finding(
    ranges: Ranges | None,
    values: NDArray,
    columns: Sequence[Hashable],
    is_checked: NDArray,
    order: NDArray | None = None,
    by_step: NDArray | bool = False,
) -> Finding | None:
    """Measure the rows (n_columns, n), or those in ``order``, by the columns that are checked."""
    if ranges is None:
        return None
    pairs = compress(zip(columns, is_checked & by_step, strict=True), is_checked)
    names = [f"{'the movement in ' * bool(moves)}column {name!r}" for name, moves in pairs]
    sample = Sample(*(each[is_checked] for each in _sample(values, _CHECKED, by_step, order)))
    return ranges.finding(sample, names).named("The table")


def _sample(
    values: NDArray, runs: int, by_step: NDArray | bool, order: NDArray | None = None
) -> Sample:
    """Take evenly spread runs of rows."""
    n = values.shape[1] if order is None else len(order)
    places = np.arange(min(n, runs * RUN))
    if n > len(places):
        places = (np.linspace(0, n - RUN, runs).astype(int)[:, None] + np.arange(RUN)).ravel()
    rows = np.stack([places, np.minimum(places + 1, n - 1)])
    own, following = values[:, rows if order is None else order[rows]].astype(float).swapaxes(0, 1)
    steps = np.abs(following - own)
    return Sample(np.where(np.reshape(by_step, (-1, 1)), steps, own), steps)
