"""A sequence's truth, prediction and errors, as SVG paths in a box one unit high."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.evaluation.assessment import Case
from vicinal.evaluation.report.palette import Palette

_MAX_COLUMNS = 1000
_LOWEST_ERROR = 0.3  # The height of a column with one wrong row among very many.


@dataclass(frozen=True)
class Band:
    """Everywhere that one class is."""

    label: Any
    color: str
    path: str


@dataclass(frozen=True)
class Ribbons:
    """A column is a row, or in a long sequence several, of which it shows the commonest class.

    Every column with a wrong row is in ``errors``, the higher the more of its rows are wrong.
    """

    columns: int
    bands: dict[str, list[Band]]
    scored: str
    errors: str


def ribbons_of(case: Case, palette: Palette) -> Ribbons:
    truth = palette.codes(case.truth, case.scored)
    predicted = palette.codes(case.predicted)
    n_columns = min(len(truth), _MAX_COLUMNS)
    column = np.arange(len(truth)) * n_columns // len(truth)
    scored = np.bincount(column, case.scored)
    wrong = np.bincount(column, case.scored & (truth != predicted)) / np.maximum(scored, 1)
    return Ribbons(
        n_columns,
        {
            "Truth": list(_bands(truth, column, palette)),
            "Prediction": list(_bands(predicted, column, palette)),
        },
        _path(scored > 0),
        _path(np.where(wrong > 0, _LOWEST_ERROR + (1 - _LOWEST_ERROR) * wrong, 0).round(2)),
    )


def _bands(codes: NDArray, column: NDArray, palette: Palette) -> Iterator[Band]:
    votes = np.zeros((column[-1] + 1, len(palette.classes)), int)
    np.add.at(votes, (column[codes >= 0], codes[codes >= 0]), 1)
    commonest = np.where(votes.any(axis=1), votes.argmax(axis=1), -1)
    for code in np.unique(commonest[commonest >= 0]):
        yield Band(palette.classes[code], palette.colors[code], _path(commonest == code))


def _path(heights: NDArray) -> str:
    """Return a rectangle, standing on y = 1, for each run of columns of one height."""
    heights = heights.astype(float)
    starts = np.flatnonzero(np.diff(heights, prepend=-1))
    ends = [*starts[1:], len(heights)]
    return "".join(
        f"M{start} 1v-{heights[start]:g}H{end}V1z"
        for start, end in zip(starts, ends, strict=True)
        if heights[start]
    )
