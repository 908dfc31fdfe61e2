"""Sequences laid end to end, and what lies around each of their rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.settings import whole_number

_MOST_RADIUS = 100


def checked_radius(radius: Any, least: int = 0) -> int:
    return whole_number("radius", radius, least, _MOST_RADIUS)


@dataclass(frozen=True, eq=False)
class Chains:
    """``bounds`` are the first row of each unbroken run of rows, then the number of rows."""

    bounds: NDArray

    @property
    def starts(self) -> NDArray:
        return self.bounds[:-1]

    def among(self, kept: NDArray) -> "Chains":
        """Return the chains that the ``kept`` rows form when the others are cut out."""
        return Chains(np.unique(np.concatenate([[0], np.cumsum(kept)])[self.bounds]))

    def room(self) -> tuple[NDArray, NDArray]:
        """Return how many rows of its chain come before each row, and how many after."""
        rows, lengths = np.arange(self.bounds[-1]), np.diff(self.bounds)
        return rows - self.starts.repeat(lengths), self.bounds[1:].repeat(lengths) - 1 - rows

    def history(self, codes: NDArray, radius: int) -> NDArray:
        """Return the ``codes`` before each row (n_rows, radius), latest first, or -1 if none."""
        steps = np.arange(1, radius + 1)
        earlier = codes.astype(int).take(np.arange(len(codes))[:, None] - steps, mode="clip")
        return np.where(self.room()[0][:, None] >= steps, earlier, -1)

    def windows(self, columns: NDArray, radius: int) -> NDArray:
        """Return, a row each, the ``columns`` (n_columns, n_rows) of ``radius`` rows each way.

        Past a chain's end its last row repeats, and a flag for that place says so.
        """
        before, after = self.room()
        offsets = np.arange(-radius, radius + 1)
        inside = offsets.clip(-before[:, None], after[:, None])
        around = columns.T[np.arange(len(inside))[:, None] + inside].reshape(len(inside), -1)
        return np.hstack([around, (inside != offsets)[:, offsets != 0]], dtype=np.float32)


def indicators(history: NDArray, n_classes: int) -> NDArray:
    """Turn codes (n, radius) into flags (n, radius * n_classes). A code of -1 sets none."""
    return (history[:, :, None] == np.arange(n_classes)).reshape(len(history), -1)
