"""What the MEMM and the CRF share: a row's scores are linear in the attributes around it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from vicinal.baselines.base import Lesson, MarkovBaseline
from vicinal.baselines.chains import Chains, checked_radius
from vicinal.baselines.shares import ClassShares

Weights = tuple[NDArray, NDArray]

_MOST_INDICATED = 256  # rarer categories of a column count only by their classes' shares
_MOST_DEVIATIONS = 5  # a linear score would follow an outlier anywhere


@dataclass(eq=False, repr=False, kw_only=True)
class LogLinearBaseline(MarkovBaseline):
    """Flags stay flags, categories become them, and other numbers are standardized."""

    radius: int = 3

    def _learn_weights(self, attributes: NDArray, codes: NDArray, chains: Chains) -> Weights:
        """Return the weights (n_attributes, n_classes) and transitions from the labeled rows."""
        raise NotImplementedError

    def _learn(self, lesson: Lesson) -> None:
        self._radius = checked_radius(self.radius)
        self._shares = ClassShares(self._table, _MOST_INDICATED)
        columns = self._indicated(lesson.values, self._shares.learn(lesson))
        labeled = lesson.labeled
        flags = (np.isin(columns, (0, 1)) | np.isnan(columns)).all(axis=0)
        self._encoder = make_column_transformer(
            (SimpleImputer(keep_empty_features=True), flags),
            (make_pipeline(StandardScaler(), SimpleImputer()), ~flags),
            (MissingIndicator(error_on_new=False), np.ones_like(flags)),
        ).fit(columns)
        attributes = self._attributes(columns, lesson.chains)[labeled]
        self._weights, self._transitions = self._learn_weights(
            attributes, lesson.codes[labeled], lesson.chains.among(labeled)
        )

    def _scores(self, values: NDArray, chains: Chains) -> NDArray:
        columns = self._indicated(values, self._shares.planes(values))
        return self._attributes(columns, chains) @ self._weights

    def _indicated(self, values: NDArray, shares: NDArray) -> NDArray:
        """Return (n_rows, n) with a flag for each category."""
        columns = [
            column == np.arange(len(kinds))[:_MOST_INDICATED, None] if kinds else column
            for column, kinds in zip(values, self._table.categories, strict=True)
        ]
        return np.vstack([*columns, shares], dtype=float).T

    def _attributes(self, columns: NDArray, chains: Chains) -> NDArray:
        """Return (n_rows, n_attributes). The last is always one."""
        own = self._encoder.transform(columns)
        windows = chains.windows(own.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS).T, self._radius)
        return np.column_stack([windows, np.ones(len(windows))])
