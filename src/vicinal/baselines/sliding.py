"""The sliding window."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier

from vicinal.baselines.base import Lesson, SequenceBaseline
from vicinal.baselines.chains import Chains, checked_radius
from vicinal.baselines.shares import ClassShares
from vicinal.features.tables import INDICATED
from vicinal.learners.estimators import ClassifierLearner
from vicinal.learners.fitted import Fitted, Foreign
from vicinal.learners.lightgbm import import_lightgbm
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
        """Fit a copy of the classifier, or else boosted trees, to these rows' windows."""
        windows, classifier = windows[rows], self.classifier
        present, codes = np.unique(lesson.codes[rows], return_inverse=True)
        if len(present) == 1:
            classifier = DummyClassifier()
        elif classifier is None:
            classifier = _boosted_trees(len(windows), windows.shape[1], len(present))
        learner = ClassifierLearner(classifier, lesson.seed)
        estimator = learner.copy_for(self.classes_[present], threads_of(self.n_jobs))
        model = Foreign(estimator.fit(windows, codes), windows.shape[1], None)
        return Fitted(model, np.isin(np.arange(len(self.classes_)), present))


def _boosted_trees(n_rows: int, n_columns: int, n_classes: int) -> Any:
    rounds = round(200 / np.sqrt(n_classes - 1))  # a round has a tree per class
    return import_lightgbm().LGBMClassifier(
        n_estimators=rounds,
        learning_rate=min(8 / rounds, 0.2),
        min_child_samples=int(np.clip(n_rows // 500, 2, 100)),
        reg_lambda=min(n_rows / 3000, 15),
        colsample_bytree=min(3 / np.sqrt(n_columns), 1),
        max_bin=63,
        min_data_in_bin=1,
        max_delta_step=3,
    )


def classify(fitted: Fitted, windows: NDArray) -> NDArray:
    """Return the class probabilities (n, n_classes) of ``windows`` (n, n_columns)."""
    return fitted.probabilities_of(windows.T, np.arange(len(windows))).T
