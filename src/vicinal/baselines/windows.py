"""The sliding window, and its recurrent form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier

from vicinal.baselines.base import (
    Chains,
    ClassShares,
    SequenceBaseline,
    TrainingRows,
    checked_radius,
    indicators,
)
from vicinal.features.tables import INDICATED
from vicinal.learners.classifiers import BoostedTrees, ClassifierLearner
from vicinal.learners.learner import FittedClassifier, ForeignClassifier
from vicinal.settings import choice, threads_of

_FOLDS = 2


@dataclass(eq=False, repr=False, kw_only=True)
class SlidingWindow(SequenceBaseline):
    """Classify each row from its own columns and those of the rows around it.

    Parameters
    ----------
    classifier : scikit-learn classifier, optional
        By default, boosted trees. It gets an array of numbers, with NaN for missing values.
    radius : int, default=3
        How many rows each way. With 0, this is the classifier alone.
    sequence, order, text, words, ignore_label, n_jobs, random_state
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

    def _learn(self, training: TrainingRows) -> None:
        self._radius = checked_radius(self.radius)
        self._model = self._fitted(self._training_windows(training), training, training.labeled)

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        return _classify(self._model, self._windows(values, chains))

    def _training_windows(self, training: TrainingRows) -> NDArray:
        self._shares = ClassShares(self._table, INDICATED)
        return self._windows(training.values, training.chains, self._shares.learn(training))

    def _windows(self, values: NDArray, chains: Chains, shares: NDArray | None = None) -> NDArray:
        shares = self._shares.planes(values) if shares is None else shares
        columns = np.vstack([values, self._table.recoded(values), shares])
        return chains.windows(columns, self._radius)

    def _fitted(self, windows: NDArray, training: TrainingRows, rows: NDArray) -> FittedClassifier:
        """Fit a copy of the classifier, or else boosted trees, to these rows' windows."""
        windows, classifier = windows[rows], self.classifier
        present, codes = np.unique(training.codes[rows], return_inverse=True)
        if len(present) == 1:
            classifier = DummyClassifier()
        elif classifier is None:
            classifier = BoostedTrees()
        learner = ClassifierLearner(classifier, training.seed)
        estimator = learner.copy_for(self.classes_[present], threads_of(self.n_jobs))
        model = ForeignClassifier(estimator.fit(windows, codes), windows.shape[1], None)
        return FittedClassifier(model, np.isin(np.arange(len(self.classes_)), present))


def _classify(fitted: FittedClassifier, windows: NDArray) -> NDArray:
    """Return the class probabilities (n, n_classes) of ``windows`` (n, n_columns)."""
    return fitted.probabilities_of(windows.T, np.arange(len(windows))).T


@dataclass(eq=False, repr=False, kw_only=True)
class RecurrentSlidingWindow(SlidingWindow):
    """A sliding window that also sees the labels that it gave to the rows just before.

    Parameters
    ----------
    classifier : scikit-learn classifier, optional
        By default, boosted trees. It gets an array of numbers, with NaN for missing values.
    radius : int, default=3
        How many rows each way lend their columns, and how many rows back their labels.
    history : {"predicted", "true"}, default="predicted"
        The earlier labels that it learns from: a plain sliding window's out-of-fold predictions,
        or the true ones, which it comes to trust too much.
    sequence, order, text, words, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    """

    history: str = "predicted"

    def _learn(self, training: TrainingRows) -> None:
        self._radius = radius = checked_radius(self.radius, least=1)
        windows, labeled = self._training_windows(training), training.labeled
        if choice("history", self.history, ["predicted", "true"]) == "predicted":
            history = training.chains.history(self._out_of_fold(windows, training), radius)
        else:
            history = np.full((len(windows), radius), -1)
            history[labeled] = training.chains.among(labeled).history(
                training.codes[labeled], radius
            )
        self._model = self._fitted(self._joined(windows, history), training, labeled)

    def _out_of_fold(self, windows: NDArray, training: TrainingRows) -> NDArray:
        codes = np.empty(len(windows), int)
        for held in training.held_out(_FOLDS):
            first = self._fitted(windows, training, training.labeled & ~held)
            codes[held] = _classify(first, windows[held]).argmax(axis=1)
        return codes

    def _joined(self, windows: NDArray, history: NDArray) -> NDArray:
        return np.hstack([windows, indicators(history, len(self.classes_))])

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        windows = self._windows(values, chains)

        def probabilities(rows: Any, history: NDArray) -> NDArray:
            return _classify(self._model, self._joined(windows[rows], history))

        codes = walk(lambda *asked: probabilities(*asked).argmax(axis=1), chains, self._radius)
        return probabilities(slice(None), chains.history(codes, self._radius))


def walk(answer: Callable[[NDArray, NDArray], NDArray], chains: Chains, radius: int) -> NDArray:
    """Return the codes that labeling row after row would give, in few calls to ``answer``.

    ``answer`` classifies rows (n,), given their histories (n, radius). A pass guesses each answer
    that it lacks, and then asks for all of those at once. Rows before a chain's first guess are
    final, so every pass advances, and the result is exact whatever the guesses were.
    """
    codes = [0] * int(chains.bounds[-1])
    answers: dict[tuple[int, tuple[int, ...]], int] = {}
    guesses: dict[tuple[int, int], int] = {}  # by a row and the one label before it
    unfinished = [(start, (-1,) * radius, stop) for start, stop in pairwise(chains.bounds.tolist())]
    while True:
        questions, resumptions = [], []
        for start, history, stop in unfinished:
            certain = True
            for row in range(start, stop):
                code = answers.get((row, history))
                if code is None:
                    if certain:
                        resumptions.append((row, history, stop))
                    certain = False
                    questions.append((row, history))
                    code = guesses.get((row, history[0]), max(history[0], 0))
                codes[row], history = code, (code, *history[:-1])
        if not questions:
            return np.array(codes)
        replies = answer(*map(np.array, zip(*questions, strict=True))).tolist()
        for (row, history), code in zip(questions, replies, strict=True):
            answers[row, history] = guesses[row, history[0]] = code
        unfinished = resumptions
