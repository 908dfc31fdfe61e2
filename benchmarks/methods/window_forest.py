"""The usual way with raw signals: features of sliding windows, for a method that labels rows."""

from typing import Self

import numpy as np
import pandas as pd
from scipy.signal import periodogram

from benchmarks.datasets.sequences import SEQUENCE_COLUMN, LabeledTable
from benchmarks.datasets.signals import TIME_COLUMN
from benchmarks.methods.forest_hmm import ForestHmm
from benchmarks.methods.row_forest import RowForest
from benchmarks.methods.row_windows import sequence_rows

_STEP, _WINDOW = 0.5, 2.56  # seconds
_BANDS = (0, 1, 2, 3, 5, 8, 12)  # their lower ends, in Hz


class WindowForest:
    """A forest on statistics and band powers."""

    _method: type = RowForest

    def __init__(self, jobs: int, window: int) -> None:
        self._rows = self._method(jobs, window)

    def fit(self, training: LabeledTable) -> Self:
        windows, centers, _ = _described(training.table)
        self._rows.fit(LabeledTable(windows, training.labels[centers].reset_index(drop=True)))
        return self

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        windows, _, window_of = _described(table)
        return self._rows.predict(windows)[window_of]


class WindowForestHmm(WindowForest):
    """The same, with Viterbi after it."""

    _method = ForestHmm


def _described(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return a row for each window, the row at its center, and each row's window."""
    rate = 1 / table[TIME_COLUMN].diff().median()
    step, length = max(round(_STEP * rate), 1), max(round(_WINDOW * rate), 4)
    channels = table.drop(columns=[SEQUENCE_COLUMN, TIME_COLUMN]).to_numpy(float)
    channels = np.c_[channels, np.linalg.norm(channels, axis=1)]
    spans, window_of = [], np.empty(len(table), int)
    for rows in sequence_rows(table):
        window_of[rows] = sum(map(len, spans)) + np.arange(len(rows)) // step
        starts = np.arange(0, len(rows), step) + (step - length) // 2
        spans.append(rows.take(starts[:, None] + np.arange(length), mode="clip"))
    values, centers = channels[np.vstack(spans)], np.vstack(spans)[:, length // 2]
    frequencies, power = periodogram(values, rate, "hann", axis=1)
    band = np.digitize(frequencies, _BANDS)
    centered = (values - values.mean(axis=1, keepdims=True)) / (values.std(axis=1)[:, None] + 1e-9)
    features = [
        values.mean(axis=1),
        values.std(axis=1),
        np.abs(np.diff(values, axis=1)).mean(axis=1),
        values[:, length // 2 :].mean(axis=1) - values[:, : length // 2].mean(axis=1),
        (centered * np.roll(centered, 1, axis=2)).mean(axis=1),
        *np.quantile(values, [0, 0.1, 0.5, 0.9, 1], axis=1),
        *(power[:, band == each].sum(axis=1) for each in range(1, len(_BANDS) + 1)),
    ]
    windows = pd.DataFrame(np.hstack(features)).rename(columns=str)
    windows[SEQUENCE_COLUMN] = table[SEQUENCE_COLUMN].to_numpy()[centers]
    return windows, centers, window_of
