"""Raw signals at a coarser step: each epoch of rows is described by the windows around it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.features.signals import statistic_names, window_statistics
from vicinal.features.tables import TableSchema
from vicinal.settings import number, whole_number

LONGEST = 2**16
_WINDOWS = (2, 6)  # in epochs


@saved_as("epochs")
@dataclass(frozen=True)
class Epochs:
    """An epoch has ``rows`` rows, which lay ``step`` apart in the training's order column.

    In a live model, its windows end at most ``ahead`` rows after its first row.
    """

    rows: int
    step: float
    ahead: int | None = None

    def __post_init__(self) -> None:
        whole_number("The rows of an epoch", self.rows, 2, LONGEST)
        whole_number("lookahead", self.ahead or 0, 0)
        number("The step between rows", self.step, 1e-300)

    @property
    def windows(self) -> list[tuple[int, int]]:
        """Each window's start, counted from the epoch's first row, and its length."""
        lengths = [self.rows * each for each in _WINDOWS]
        centered = [((self.rows - length) // 2, length) for length in lengths]
        if self.ahead is None:
            return centered
        return [(min(start, self.ahead + 1 - length), length) for start, length in centered]

    def table(self, raw: TableSchema) -> TableSchema:
        """Return the columns of `described`: the categorical ones, and then the statistics."""
        pairs = list(zip(raw.columns, raw.categories, strict=True))
        channels = [str(name) for name, known in pairs if known is None]
        kept = [(name, known) for name, known in pairs if known is not None] + [
            (f"{name}, {length} rows", None)
            for _, length in self.windows
            for name in statistic_names(channels, length)
        ]
        return TableSchema([name for name, _ in kept], [known for _, known in kept], raw.named)

    def described(self, values: NDArray, is_numeric: NDArray, firsts: NDArray) -> NDArray:
        """Describe the epochs that start at the rows ``firsts`` of ``values`` (n_columns, n)."""
        signals = values if is_numeric.all() else values[is_numeric]
        middle = self.rows // 2 if self.ahead is None else min(self.rows // 2, self.ahead)
        categories = values.take(firsts + middle, axis=1, mode="clip")[~is_numeric]
        found = (window_statistics(signals, firsts + by, length) for by, length in self.windows)
        return np.vstack([categories, *found])


def resampled(values: NDArray, is_numeric: NDArray, stride: float) -> NDArray:
    """Return ``values`` (n_columns, n) at every ``stride``-th row, which needn't be whole."""
    rows = np.arange(values.shape[1])
    places = np.arange(int(rows[-1] / stride) + 1) * stride
    out = values.take(places.astype(int), axis=1)
    for column in np.flatnonzero(is_numeric):
        out[column] = np.interp(places, rows, values[column])
    return out
