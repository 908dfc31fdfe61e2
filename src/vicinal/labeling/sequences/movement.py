"""Columns that trace a path, such as a gaze or a track: how they move, and whether that counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.labeling.sequences.epochs import Epochs, folds_of_runs, quick_error
from vicinal.lattice.fields import ArrayField, Local
from vicinal.lattice.planes import Planes
from vicinal.stack.scene import UNLABELED

WINDOWS = (2, 4, 8, 16, 32, 64, 128, 256)  # in rows
_HEADING = 16  # the window that gives the direction of travel
_SMOOTH = 0.05  # a path's usual step is less than this share of its range
_SAME_UNITS = 2  # adjacent columns whose steps differ by a smaller factor are one vector
_MOST_PATHS = 8
_PIECE, _MOST_PIECES, _TRIED_ROWS, _FEWEST_ROWS = 4096, 64, 4000, 200
_AROUND = (-16, -3, 0, 3, 16)  # the rows that stand in for the neighbors and the local means
# The share of the error that movement may leave, and that may be there without the positions.
_GAIN, _LEVEL = 0.8, 1.15
_NOISE = 0.005  # of a trial's error


@saved_as("movement")
@dataclass(frozen=True, eq=False)
class Movement:
    """Each of the ``paths`` lists the columns of one vector.

    Unless the model ``sees_position``, it gets nothing of them but how they move.
    """

    paths: list[list[int]]
    sees_position: bool = True

    @property
    def hidden(self) -> list[int]:
        return [] if self.sees_position else [column for path in self.paths for column in path]

    @property
    def name(self) -> str:
        """What was chosen, for a model's summary."""
        return "movement" if self.sees_position else "movement without position"

    def planes(self, values: NDArray, ahead: int | None) -> list[Planes]:
        """Describe ``values`` (n_columns, n) by windows before, around and after each row."""
        paths, layout = [ArrayField(values[path][:, None, None]) for path in self.paths], []
        for window in WINDOWS:
            count = len(paths) * (2 + (window > _HEADING))
            field = Local(partial(_of_paths, window), paths, count, (0, 0, window))
            offsets = np.outer(_ends(window, ahead), (0, 0, 1))
            layout.append(Planes(f"movement, {window} rows", field, offsets=offsets, kind="column"))
        return layout


def _ends(window: int, ahead: int | None) -> NDArray:
    return np.unique(np.clip([0, window // 2, window - 1], 0, ahead))


def _of_paths(window: int, *paths: NDArray) -> NDArray:
    return np.array([plane for path in paths for plane in _moves(path, window)], np.float32)


def _moves(path: NDArray, window: int) -> list[NDArray]:
    """Return the speed, the spread and the steadiness of direction in the last ``window`` rows.

    Each window is joined from its halves, so a value is the same in whatever tile it is computed.
    """
    mean = path.astype(float)
    variance = 0 * _squared(mean)
    for length in WINDOWS[: WINDOWS.index(window) + 1]:
        half = length // 2
        shift = mean - _earlier(mean, half)
        squared = _squared(shift)
        mean, variance = _joined(mean, half), _joined(variance, half) + np.nan_to_num(squared) / 4
        if length == _HEADING:
            heading = shift / np.where(squared > 0, np.sqrt(squared), 1)
        elif length > _HEADING:
            heading = _joined(heading, half)
    # Roots, so that a linear learner can use them.
    found = [np.cbrt(np.sqrt(squared)), np.cbrt(np.sqrt(variance))]
    return [*found, np.sqrt(_squared(heading))] if window > _HEADING else found


def _squared(vectors: NDArray) -> NDArray:
    return np.asarray(sum(each * each for each in vectors))


def _earlier(values: NDArray, by: int) -> NDArray:
    found = np.full_like(values, np.nan)
    found[..., by:] = values[..., :-by]
    return found


def _joined(values: NDArray, by: int) -> NDArray:
    """Average each value with an earlier one, or take the one that isn't missing."""
    earlier = _earlier(values, by)
    return (np.fmin(values, earlier) + np.fmax(values, earlier)) / 2


class Piece(NamedTuple):
    """Unbroken rows: their ``values`` (n_columns, n), class ``codes``, and group or sequence."""

    values: NDArray
    codes: NDArray
    unit: int

    def at(self, rows: NDArray) -> "Piece":
        return Piece(self.values[:, rows], self.codes[rows], self.unit)


def pieces_to_try(
    values: NDArray, codes: NDArray, cuts: list[slice], units: NDArray
) -> list[Piece]:
    """Return a bounded number of labeled pieces, from all over the cuts of the sorted rows."""
    pieces = []
    for cut, unit in zip(cuts, units, strict=True):
        for start in range(cut.start, cut.stop, _PIECE):
            rows = slice(start, min(start + _PIECE, cut.stop))
            pieces.append(Piece(values[:, rows], codes[rows], unit))
    pieces = [each for each in pieces if (each.codes != UNLABELED).any()]
    return pieces[:: -(-len(pieces) // _MOST_PIECES)]


def chosen_movement(
    pieces: Sequence[Piece],
    is_numeric: NDArray,
    ahead: int | None,
    epochs: Epochs | None,
    seed: int,
    threads: int,
) -> Movement | None:
    """Try the columns alone, with the movement of their paths, and without the paths' position.

    Where there are ``epochs``, they describe the movement already, but give the position away.
    """
    movement = Movement(_paths([each.values for each in pieces], is_numeric), sees_position=False)
    labeled = [np.flatnonzero(each.codes != UNLABELED) for each in pieces]
    count = sum(map(len, labeled))
    if not movement.paths or count < _FEWEST_ROWS:
        return None
    around, found = np.unique(np.clip(_AROUND, None, ahead)), []
    for (values, codes, unit), rows in zip(pieces, labeled, strict=True):
        rows, paths = rows[:: -(-count // _TRIED_ROWS)], [values[each] for each in movement.paths]
        moves = np.vstack([_at(_of_paths(n, *paths), rows, _ends(n, ahead)) for n in WINDOWS])
        windows = epochs.described(values, is_numeric, rows - epochs.rows // 2) if epochs else moves
        levels = _at(values, rows, around)
        others = _at(np.delete(values, movement.hidden, axis=0), rows, around)
        options = levels, np.vstack([levels, windows]), np.vstack([others, moves])
        found.append((codes[rows], np.full(len(rows), unit), *options))
    truth, units, *columns = map(np.hstack, zip(*found, strict=True))
    units = np.unique(units, return_inverse=True)[1]
    fold = units % 3 if units.any() else folds_of_runs(len(truth))
    plain, both, alone = (quick_error(each, truth, fold, seed, threads) for each in columns)
    if min(both, alone) >= min(_GAIN * plain, plain - _NOISE):
        return None
    # Where the position alone is hardly better than a guess, a narrow win is likely an accident.
    is_telling = plain < _GAIN * (1 - np.bincount(truth).max() / len(truth))
    is_level = alone <= (both if is_telling else _LEVEL * both) + _NOISE
    if epochs:
        return movement if is_level and not is_telling else None
    return replace(movement, sees_position=not is_level)


def _at(planes: NDArray, rows: NDArray, offsets: NDArray) -> NDArray:
    return planes.take(rows + offsets[:, None], axis=1, mode="clip").reshape(-1, len(rows))


def _paths(pieces: Sequence[NDArray], is_numeric: NDArray) -> list[list[int]]:
    """Find the columns that change little from row to row, and group them into vectors."""
    paths: list[list[int]] = []
    last = np.nan
    for column in np.flatnonzero(is_numeric).tolist():
        levels = np.concatenate([each[column] for each in pieces]).astype(float)
        steps = np.abs(np.concatenate([np.diff(each[column].astype(float)) for each in pieces]))
        steps = steps[~np.isnan(steps)]
        # Flags, counters and settings mostly stand still.
        if not len(steps) or (steps > 0).mean() < 0.25:
            continue
        step = np.median(steps[steps > 0])
        if step >= _SMOOTH * np.ptp(np.nanquantile(levels, [0.1, 0.9])):
            continue
        if paths and paths[-1][-1] == column - 1 and 1 / _SAME_UNITS < step / last < _SAME_UNITS:
            paths[-1].append(column)
        else:
            paths.append([column])
        last = step
    return paths[:_MOST_PATHS]
