"""The usual way with eye movements: how the gaze moves, and not where it is."""

from typing import Self

import numpy as np
import pandas as pd

from benchmarks.datasets.sequences import GAZE_COLUMNS, SEQUENCE_COLUMN, LabeledTable
from benchmarks.methods.forest_hmm import ForestHmm
from benchmarks.methods.row_forest import RowForest

_WINDOWS = (3, 9, 25, 75, 225)  # rows


class SpeedForest:
    """A forest on the mean speed, the net speed and the spread in each of five windows."""

    _method: type = RowForest

    def __init__(self, jobs: int) -> None:
        self._rows = self._method(jobs, window=1)

    def fit(self, training: LabeledTable) -> Self:
        self._rows.fit(LabeledTable(_described(training.table), training.labels))
        return self

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return self._rows.predict(_described(table))


class SpeedForestHmm(SpeedForest):
    """The same, with Viterbi after it."""

    _method = ForestHmm


def _described(table: pd.DataFrame) -> pd.DataFrame:
    recordings = table.groupby(SEQUENCE_COLUMN, sort=False)[list(GAZE_COLUMNS)]
    features = pd.concat(_movement(points) for _, points in recordings).loc[table.index]
    return features.assign(**{SEQUENCE_COLUMN: table[SEQUENCE_COLUMN]})


def _movement(points: pd.DataFrame) -> pd.DataFrame:
    steps, features = points.diff(), {}
    for window in _WINDOWS:
        around = {"window": window, "center": True, "min_periods": 1}
        features[f"speed {window}"] = _length(steps).rolling(**around).mean()
        features[f"net speed {window}"] = _length(steps.rolling(**around).mean())
        features[f"spread {window}"] = _length(points.rolling(**around).std())
    return pd.DataFrame(features)


def _length(vectors: pd.DataFrame) -> pd.Series:
    return (vectors**2).sum(axis=1, skipna=False) ** 0.5
