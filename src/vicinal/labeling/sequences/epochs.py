"""Raw signals at a coarser step: each epoch of rows is described by the windows around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from vicinal.archive.names import saved_as
from vicinal.features.signals import statistic_names, window_statistics
from vicinal.features.tables import TableSchema
from vicinal.settings import number, whole_number
from vicinal.stack.scene import UNLABELED

_LONGEST = 2**16
_WINDOWS = (2, 6)  # in epochs
_SHORTEST = 4
_IN_A_SHORT_BOUT, _IN_A_USUAL_BOUT, _FEWEST_EPOCHS = 6, 30, 600
_TRIED_ROWS = 3000
_TRIED_CELLS = 2**25
_PIECES = 12
# The share of the rows' error that epochs may leave. From this length on, a bout is longer than
# a context of single rows can see, and epochs need only keep up.
_MARGIN, LONG_EPOCH, _MARGIN_IF_LONG = 0.75, 24, 1.1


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
        whole_number("The rows of an epoch", self.rows, 2, _LONGEST)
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


class Bouts(NamedTuple):
    """The runs of one class code, or of `UNLABELED`."""

    starts: NDArray
    lengths: NDArray
    codes: NDArray


def bouts_in(codes: NDArray, firsts: Sequence[int] = (0,)) -> Bouts:
    """Find the runs in the ``codes`` of sequences that start at the rows ``firsts``."""
    starts = np.union1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, firsts)
    return Bouts(starts, np.diff(starts, append=len(codes)), codes[starts])


def rows_of_an_epoch(
    values: NDArray, is_numeric: NDArray, codes: NDArray, cuts: list[slice], seed: int, threads: int
) -> int:
    """Return a length that resolves the short bouts, or 1 if windows tell no more than rows do."""
    rows = _by_bouts(codes, cuts)
    if rows < _SHORTEST or not is_numeric.any():
        return 1
    signals, epochs = values[is_numeric], Epochs(rows, 1)
    labeled = np.flatnonzero(codes != UNLABELED)
    count = int(np.clip(_TRIED_CELLS // (8 * rows * len(signals)), 300, _TRIED_ROWS))
    places = labeled[:: -(-len(labeled) // count)]
    described = epochs.described(signals, np.ones(len(signals), bool), places - rows // 2)
    # Context averages what single rows say, so their learner gets the windows' means too.
    plain = np.vstack([signals[:, places], described[: len(signals)]])
    fold = folds_of_runs(len(places))
    errors = [quick_error(each, codes[places], fold, seed, threads) for each in (described, plain)]
    margin = _MARGIN_IF_LONG if rows >= LONG_EPOCH else _MARGIN
    return rows if errors[0] < margin * errors[1] else 1


def _by_bouts(codes: NDArray, cuts: list[slice]) -> int:
    """Return the longest epoch that the labeled bouts allow."""
    _, lengths, kinds = bouts_in(codes, [cut.start for cut in cuts])
    lengths, kinds = lengths[kinds != UNLABELED], kinds[kinds != UNLABELED]
    briefest = min(lengths[kinds == kind].max() for kind in np.unique(kinds))  # no class is lost
    short, usual = np.quantile(lengths, [0.05, 0.5], weights=lengths, method="inverted_cdf")
    bounds = short / _IN_A_SHORT_BOUT, usual / _IN_A_USUAL_BOUT, lengths.sum() / _FEWEST_EPOCHS
    return int(min(*bounds, briefest / 2, _LONGEST))


def folds_of_runs(count: int) -> NDArray:
    """Deal ``count`` rows to three folds, in long runs."""
    return np.arange(count) * _PIECES // count % 3


def quick_error(columns: NDArray, codes: NDArray, fold: NDArray, seed: int, threads: int) -> float:
    """Return a quick forest's error on each ``fold`` of rows that it didn't learn from."""
    wrong = 0
    for held in (fold == each for each in np.unique(fold)):
        forest = ExtraTreesClassifier(30, random_state=seed, n_jobs=threads)
        forest.fit(columns.T[~held], codes[~held]).set_params(n_jobs=1)
        wrong += int((forest.predict(columns.T[held]) != codes[held]).sum())
    return wrong / len(codes)
