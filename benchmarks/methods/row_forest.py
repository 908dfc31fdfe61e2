"""A random forest on a row or a window of rows."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.datasets.sequences import LabeledTable
from benchmarks.methods.row_windows import numeric_encoder, windowed


class RowForest:
    """100 trees on every labeled row; the trees handle missing values themselves."""

    def __init__(self, jobs: int, window: int) -> None:
        self._window = window
        self._encoder = numeric_encoder()
        self._forest = RandomForestClassifier(100, n_jobs=jobs, random_state=0)

    def fit(self, training: LabeledTable) -> Self:
        codes, classes = pd.factorize(training.labels, sort=True)
        self.classes = np.asarray(classes)
        self._encoder.fit(training.table)
        self._forest.fit(self._features(training.table)[codes >= 0], codes[codes >= 0])
        return self

    def predict_proba(self, table: pd.DataFrame) -> np.ndarray:
        return self._forest.predict_proba(self._features(table))

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        return self.classes[self.predict_proba(table).argmax(axis=1)]

    def _features(self, table: pd.DataFrame) -> np.ndarray:
        return windowed(self._encoder.transform(table).astype(np.float32), table, self._window)
