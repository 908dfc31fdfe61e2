"""Raw signals at a coarser step: each epoch of rows is described by the windows around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import rfft
from sklearn.ensemble import ExtraTreesClassifier

from vicinal.archive.names import saved_as
from vicinal.features.tables import TableSchema
from vicinal.settings import number, whole_number
from vicinal.stack.scene import UNLABELED

_LONGEST = 2**16
_WINDOWS = (2, 6)  # in epochs
_QUANTILES = {"least": 0, "low": 0.1, "median": 0.5, "high": 0.9, "most": 1}
_MOMENTS = ("mean", "spread", "skew", "kurtosis", "roughness", "trend")
_BANDS = 8
_PAIRED = 6  # more channels are correlated only with the next
_MOST_CELLS = 2**19  # of the windows that are at hand at a time

_SHORTEST = 4  # rows of an epoch that is worth trying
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


def statistic_names(channels: Sequence[str], length: int) -> list[str]:
    """Name the rows that `window_statistics` gives."""
    bands = [f"band {n}" for n in range(1, len(_band_starts(length)) + 1)]
    own = [*channels, *["magnitude"] * _has_magnitude(len(channels))]
    names = [f"{each} {name}" for name in (*_MOMENTS, *_QUANTILES, *bands) for each in own]
    return names + [f"{channels[a]} with {channels[b]}" for a, b in _pairs(len(channels))]


def window_statistics(signals: NDArray, starts: NDArray, length: int) -> NDArray:
    """Describe the windows of ``signals`` (n_channels, n) that begin at ``starts``.

    Returns (n_statistics, n_windows). The first and last rows repeat past the edges. A missing
    value counts as its window's mean, and a channel that has none there gives NaN.
    """
    count = max(_MOST_CELLS // (length * len(signals)), 1)
    found = []
    for first in range(0, len(starts), count):
        rows = starts[first : first + count, None] + np.arange(length)
        with np.errstate(all="ignore"):
            values = _statistics(signals.take(rows, axis=1, mode="clip").astype(float))
            found.append(values.astype(np.float32))
    joined = np.hstack(found)
    joined[np.isinf(joined)] = np.nan
    return joined


def _statistics(windows: NDArray) -> NDArray:
    n_channels, _, length = windows.shape
    if (absent := np.isnan(windows)).any():
        means = np.nansum(windows, axis=-1, keepdims=True) / (~absent).sum(axis=-1, keepdims=True)
        windows = np.where(absent, means, windows)
    if _has_magnitude(n_channels):
        windows = np.concatenate([windows, np.sqrt(np.square(windows).sum(axis=0))[None]])
    mean = windows.mean(axis=-1)
    centered = windows - mean[..., None]
    squares = np.square(centered)
    spread = np.sqrt(squares.mean(axis=-1))
    unit = np.where(spread > 0, spread, 1)
    moments = [
        mean,
        np.cbrt(spread),  # as are the powers, so that a linear learner can use them
        (squares * centered).mean(axis=-1) / unit**3,
        np.square(squares).mean(axis=-1) / unit**4,
        np.cbrt(np.abs(np.diff(windows)).mean(axis=-1)),
        (centered * np.linspace(-1, 1, length)).mean(axis=-1),
    ]
    ranks = np.rint(np.multiply([*_QUANTILES.values()], length - 1)).astype(int)
    quantiles = np.moveaxis(np.sort(windows.astype(np.float32))[..., ranks], -1, 0)
    spectrum = rfft(centered * np.hanning(length + 2)[1:-1])
    power = np.add.reduceat(spectrum.real**2 + spectrum.imag**2, _band_starts(length), axis=-1)
    bands = np.moveaxis(np.cbrt(np.sqrt(power) / length), -1, 0)
    joint = [
        (centered[a] * centered[b]).mean(axis=-1) / (unit[a] * unit[b])
        for a, b in _pairs(n_channels)
    ]
    return np.vstack([*moments, *quantiles, *bands, *joint])


@cache
def _band_starts(length: int) -> NDArray:
    starts = np.geomspace(1, length // 2 + 1, _BANDS + 1)[:-1].round().astype(int)
    return np.unique(starts.clip(max=length // 2))


def _has_magnitude(n_channels: int) -> bool:
    """Two or three channels may be one vector, whose length doesn't depend on how it is held."""
    return n_channels in (2, 3)


def _pairs(n_channels: int) -> list[tuple[int, int]]:
    pairs = combinations(range(n_channels), 2)
    return [(a, b) for a, b in pairs if n_channels <= _PAIRED or b == a + 1]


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


def labels_last(codes: NDArray, cuts: list[slice]) -> bool:
    """Tell whether the labels are states that last for many rows, so that no one row matters."""
    _, lengths, kinds = bouts_in(codes, [cut.start for cut in cuts])
    medians = (np.median(lengths[kinds == kind]) for kind in np.unique(kinds[kinds != UNLABELED]))
    return min(medians) >= _IN_A_SHORT_BOUT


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
