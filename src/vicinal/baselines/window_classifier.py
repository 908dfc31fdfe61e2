"""The classifier that the two sliding windows apply to each row's window."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier

from vicinal.learners.fitted import Fitted, Foreign
from vicinal.learners.learner import ClassifierLearner
from vicinal.learners.lightgbm import import_lightgbm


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


def fit_classifier(
    classifier: Any, windows: NDArray, codes: NDArray, classes: NDArray, seed: int, threads: int
) -> Fitted:
    """Fit a copy of ``classifier``, or else boosted trees, to ``windows`` (n, n_columns)."""
    present, renumbered = np.unique(codes, return_inverse=True)
    if len(present) == 1:
        classifier = DummyClassifier()
    elif classifier is None:
        classifier = _boosted_trees(len(windows), windows.shape[1], len(present))
    estimator = ClassifierLearner(classifier, seed).copy_for(classes[present], threads)
    model = Foreign(estimator.fit(windows, renumbered), windows.shape[1], None)
    return Fitted(model, np.isin(np.arange(len(classes)), present))


def classify(fitted: Fitted, windows: NDArray) -> NDArray:
    """Return the class probabilities (n, n_classes) of ``windows`` (n, n_columns)."""
    return fitted.probabilities_of(windows.T, np.arange(len(windows))).T
