"""The steps between rows in the order column, and where they break a sequence."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from math import inf
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.sequences.rows import Arrangement, Rows
from vicinal.settings import is_auto, number

GAP_STEPS = 10
_DURATIONS = str | timedelta | np.timedelta64


@dataclass(frozen=True)
class Timing:
    """The ``median`` step to a later row, and the ``mean`` step where there is no gap.

    They differ where a coarse clock gives many rows one time. If the order is ``timed``, they are
    in seconds. Without an order they are 1.
    """

    median: float = 1.0
    mean: float = 1.0
    timed: bool = False
    ordered: bool = False

    @classmethod
    def of(cls, rows: Rows, order: Any, arranged: Arrangement) -> "Timing":
        if arranged.positions is None:
            return cls()
        timed = rows.table[order].infer_objects().dtype.kind in "Mm"
        return cls(*typical_steps(steps_of(arranged)), timed, True)

    def duration(self, name: str, value: Any) -> float:
        """Read a duration as seconds, which an order column of plain numbers is taken to be in."""
        if not self.ordered:
            raise InputError(f"{name} must be a number, since `order` holds no times: {value!r}.")
        try:
            seconds = pd.Timedelta(value).total_seconds()
        except ValueError:
            raise InputError(
                f"{name} must be a number or a duration such as '5min', not {value!r}."
            ) from None
        return number(name, seconds, 0)

    def distance(self, name: str, value: Any, of_signal: bool = False) -> float:
        """Read a setting in the order column's units, which for a signal may be plain seconds."""
        if isinstance(value, _DURATIONS) and not (self.timed or of_signal):
            raise InputError(f"{name} must be a number, since `order` holds no times: {value!r}.")
        return number(
            name, self.duration(name, value) if isinstance(value, _DURATIONS) else value, 1e-300
        )

    def largest_step(self, max_gap: Any, epoch: int = 1) -> float:
        if is_auto(max_gap):
            return GAP_STEPS * (max(self.median, epoch * self.mean) if epoch > 1 else self.median)
        return inf if max_gap is None or max_gap == inf else self.distance("max_gap", max_gap)


def steps_of(arranged: Arrangement) -> NDArray:
    """Return the steps within the sequences of a table that has an order column."""
    assert arranged.positions is not None
    return np.concatenate([np.diff(arranged.positions[rows]) for rows in arranged.sequences])


def typical_steps(steps: NDArray) -> tuple[float, float]:
    """Return a `Timing`'s median and mean."""
    if not (steps > 0).any():
        return 1.0, 1.0
    median = float(np.median(steps[steps > 0], overwrite_input=True))
    return median, float(steps.mean(where=steps <= GAP_STEPS * median))


def stretches(positions: NDArray | None, sequences: list[slice], max_gap: float) -> list[slice]:
    """Cut the sequences, which are parts of the sorted rows, at their gaps."""
    if positions is None:
        return sequences
    after_gaps = np.flatnonzero(np.diff(positions) > max_gap) + 1
    starts = np.union1d([rows.start for rows in sequences], after_gaps).tolist()
    return [slice(*pair) for pair in pairwise([*starts, len(positions)])]
