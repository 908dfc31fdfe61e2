"""Whether a table is a raw signal, and how long its epochs should be."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from vicinal.labeling.sequences.epochs import LONGEST, Epochs
from vicinal.labeling.stack.targets import UNLABELED

_SHORTEST = 4
_IN_A_SHORT_BOUT, _IN_A_USUAL_BOUT, _FEWEST_EPOCHS = 6, 30, 600
_TRIED_ROWS = 3000
_TRIED_CELLS = 2**25
_PIECES = 12
# The share of the rows' error that epochs may leave. From this length on, a bout is longer than
# a context of single rows can see, and epochs need only keep up.
_MARGIN, LONG_EPOCH, _MARGIN_IF_LONG = 0.75, 24, 1.1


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
    starts = np.union1d(np.flatnonzero(codes[1:] != codes[:-1]) + 1, [cut.start for cut in cuts])
    labeled = codes[starts] != UNLABELED
    lengths, kinds = np.diff(starts, append=len(codes))[labeled], codes[starts][labeled]
    briefest = min(lengths[kinds == kind].max() for kind in np.unique(kinds))  # no class is lost
    short, usual = np.quantile(lengths, [0.05, 0.5], weights=lengths, method="inverted_cdf")
    bounds = short / _IN_A_SHORT_BOUT, usual / _IN_A_USUAL_BOUT, lengths.sum() / _FEWEST_EPOCHS
    return int(min(*bounds, briefest / 2, LONGEST))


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
