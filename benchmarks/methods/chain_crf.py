"""CRFsuite's linear-chain conditional random field."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
import pycrfsuite
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets.sequences import LabeledTable
from benchmarks.methods.row_windows import numeric_encoder, sequence_rows, windowed

_TRAINER_SETTINGS = {
    "c2": 1.0,
    "max_iterations": 100,
    "feature.possible_transitions": True,
    # The default of 0 drops every attribute whose values sum to less than zero.
    "feature.minfreq": -1e30,
}


class ChainCrf:
    """L-BFGS on standardized columns, without the unlabeled rows. CRFsuite has one thread."""

    def __init__(self, jobs: int, window: int) -> None:
        self._window = window
        self._encoder = make_pipeline(
            numeric_encoder(),
            SimpleImputer(strategy="median", add_indicator=True),
            StandardScaler(),
        )

    def fit(self, training: LabeledTable) -> Self:
        codes, classes = pd.factorize(training.labels, sort=True)
        self._classes = np.asarray(classes)
        self._encoder.fit(training.table)
        features = self._features(training.table)
        trainer = pycrfsuite.Trainer("lbfgs", _TRAINER_SETTINGS, verbose=False)
        for rows in sequence_rows(training.table):
            labeled = rows[codes[rows] >= 0]
            if len(labeled):
                trainer.append(_items(features[labeled]), codes[labeled].astype(str).tolist())
        with TemporaryDirectory() as folder:
            path = Path(folder, "model.crfsuite")
            trainer.train(str(path))
            # The tagger borrows these bytes, so they must live as long as it does.
            self._model = path.read_bytes()
        self._tagger = pycrfsuite.Tagger()
        self._tagger.open_inmemory(self._model)
        return self

    def predict(self, table: pd.DataFrame) -> np.ndarray:
        features = self._features(table)
        codes = np.empty(len(table), dtype=np.intp)
        for rows in sequence_rows(table):
            codes[rows] = [int(tag) for tag in self._tagger.tag(_items(features[rows]))]
        return self._classes[codes]

    def _features(self, table: pd.DataFrame) -> np.ndarray:
        return windowed(self._encoder.transform(table), table, self._window)


def _items(features: np.ndarray) -> list[dict[str, float]]:
    names = [str(column) for column in range(features.shape[1])]
    return [dict(zip(names, row, strict=True), bias=1.0) for row in features.tolist()]
