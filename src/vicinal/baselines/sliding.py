"""The sliding window."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.baselines.base import Lesson, SequenceBaseline
from vicinal.baselines.chains import Chains, checked_radius
from vicinal.baselines.shares import ClassShares
from vicinal.baselines.window_classifier import classify, fit_classifier
from vicinal.features.tables import INDICATED
from vicinal.learners.fitted import Fitted
from vicinal.runtime import threads_of


@dataclass(eq=False, repr=False, kw_only=True)
class SlidingWindow(SequenceBaseline):
    """Classify each row from its own columns and those of the rows around it.

    Parameters
    ----------
    classifier : scikit-learn classifier, optional
        By default, boosted trees. It gets an array of numbers, with NaN for missing values.
    radius : int, default=3
        How many rows each way. With 0, this is the classifier alone.
    sequence, order, text, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int

    Examples
    --------
    >>> signal = np.random.default_rng(0).integers(2, size=(300, 1))
    >>> delayed = np.append(0, signal[:-1])
    >>> SlidingWindow(radius=1).fit(signal, delayed).score(signal, delayed) > 0.99
    True
    """

    classifier: Any = field(default=None, kw_only=False)
    radius: int = 3

    def _learn(self, lesson: Lesson) -> None:
        self._radius = checked_radius(self.radius)
        self._model = self._fitted(self._training_windows(lesson), lesson, lesson.labeled)

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        return classify(self._model, self._windows(values, chains))

    def _training_windows(self, lesson: Lesson) -> NDArray:
        self._shares = ClassShares(self._table, INDICATED)
        return self._windows(lesson.values, lesson.chains, self._shares.learn(lesson))

    def _windows(self, values: NDArray, chains: Chains, shares: NDArray | None = None) -> NDArray:
        shares = self._shares.planes(values) if shares is None else shares
        columns = np.vstack([values, self._table.recoded(values), shares])
        return chains.windows(columns, self._radius)

    def _fitted(self, windows: NDArray, lesson: Lesson, rows: NDArray) -> Fitted:
        codes, threads = lesson.codes[rows], threads_of(self.n_jobs)
        return fit_classifier(
            self.classifier, windows[rows], codes, self.classes_, lesson.seed, threads
        )
