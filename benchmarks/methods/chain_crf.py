"""CRFsuite's linear-chain conditional random field."""

from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
import pycrfsuite
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets.sequences import WORD_COLUMN, LabeledTable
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
        self._window, self._penalty = window, {}
        self._encoder = make_pipeline(
            numeric_encoder(),
            SimpleImputer(strategy="median", add_indicator=True),
            StandardScaler(),
        )

    def fit(self, training: LabeledTable) -> Self:
        codes, classes = pd.factorize(training.labels, sort=True)
        self._classes = np.asarray(classes)
        features = self._features(training.table, learn=True)
        trainer = pycrfsuite.Trainer("lbfgs", _TRAINER_SETTINGS | self._penalty, verbose=False)
        for rows in sequence_rows(training.table):
            labeled = rows[codes[rows] >= 0]
            if len(labeled):
                trainer.append(self._items(features[labeled]), codes[labeled].astype(str).tolist())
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
            codes[rows] = [int(tag) for tag in self._tagger.tag(self._items(features[rows]))]
        return self._classes[codes]

    def _features(self, table: pd.DataFrame, learn: bool = False) -> np.ndarray:
        encode = self._encoder.fit_transform if learn else self._encoder.transform
        return windowed(encode(table), table, self._window)

    def _items(self, features: np.ndarray) -> list:
        names = [str(column) for column in range(features.shape[1])]
        return [dict(zip(names, row, strict=True), bias=1.0) for row in features.tolist()]


class WordCrf(ChainCrf):
    """On the identity, affixes and shape of a word, and some of those of the words beside it."""

    def __init__(self, jobs: int, c1: float, c2: float) -> None:
        self._penalty = {"c1": c1, "c2": c2}

    def _features(self, table: pd.DataFrame, learn: bool = False) -> np.ndarray:
        return table[WORD_COLUMN].to_numpy(object)

    def _items(self, features: np.ndarray) -> list:
        own = [_spelling(word) for word in features]
        beside = [["edge"], *(each[:4] for each in own), ["edge"]]
        return [
            ["bias", *mine, *(f"-{x}" for x in before), *(f"+{x}" for x in after)]
            for mine, before, after in zip(own, beside, beside[2:], strict=False)
        ]


def _spelling(word: str) -> list[str]:
    lower = word.lower()
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word
    )
    return [
        f"word {lower}",
        f"shape {''.join(kind for kind, _ in groupby(kinds))}",
        *(f"last {n} {lower[-n:]}" for n in (2, 3, 1, 4)),
        *(f"first {n} {lower[:n]}" for n in (1, 2, 3)),
    ]
