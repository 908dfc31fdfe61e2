"""scikit-learn's classifiers, with one output for each tag and ancestor."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from joblib import parallel_config
from sklearn.ensemble import RandomForestClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler
from sklearn.svm import SVC

from benchmarks.datasets.tags import Items, TaggedItems, with_ancestors
from benchmarks.methods.histogram_hog import describe_images


class _TagPeer(ABC):
    """Gives the tags that score above a threshold, and always the best one."""

    def __init__(self, jobs: int, classifier: Any, threshold: float) -> None:
        self._jobs = jobs
        self._classifier = classifier
        self._threshold = threshold
        self._scaler = StandardScaler()
        self._nodes = MultiLabelBinarizer()

    def fit(self, training: TaggedItems) -> Self:
        features = self._scaler.fit_transform(self._features(training.items))
        indicator = self._nodes.fit_transform(with_ancestors(training.tags))
        # libsvm frees the GIL, and the memory of worker processes would go uncounted.
        with parallel_config(backend="threading"):
            self._classifier.fit(features, indicator)
        return self

    def predict(self, items: Items) -> list[set[str]]:
        scores = self._scores(self._scaler.transform(self._features(items)))
        chosen = scores > self._threshold
        chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return list(map(set, self._nodes.inverse_transform(chosen)))

    def _features(self, items: Items) -> np.ndarray:
        return describe_images(items, self._jobs) if isinstance(items, list) else items

    @abstractmethod
    def _scores(self, features: np.ndarray) -> np.ndarray:
        """Return a score for each item and node."""


class TagSvc(_TagPeer):
    """One-vs-rest SVC with an RBF kernel, on standardized features."""

    def __init__(self, jobs: int, C: float, threshold: float = 0) -> None:
        super().__init__(jobs, OneVsRestClassifier(SVC(C=C), n_jobs=jobs), threshold)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        return self._classifier.decision_function(features)


class TagForest(_TagPeer):
    """100 trees, each of which predicts every node."""

    def __init__(self, jobs: int, threshold: float) -> None:
        super().__init__(jobs, RandomForestClassifier(100, n_jobs=jobs, random_state=0), threshold)

    def _scores(self, features: np.ndarray) -> np.ndarray:
        # The last column, since a node that every item has gets only one.
        return np.column_stack([each[:, -1] for each in self._classifier.predict_proba(features)])
