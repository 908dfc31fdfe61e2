"""The recurrent sliding window."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.baselines.base import Lesson
from vicinal.baselines.chains import Chains, checked_radius, indicators
from vicinal.baselines.sliding import SlidingWindow, classify
from vicinal.baselines.splits import dealt
from vicinal.settings import choice

_FOLDS = 2

History = tuple[int, ...]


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
    sequence, order, text, ignore_label, n_jobs, random_state
        As for `vicinal.SequenceLabeler`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    """

    history: str = "predicted"

    def _learn(self, lesson: Lesson) -> None:
        self._radius = radius = checked_radius(self.radius, least=1)
        windows, labeled = self._training_windows(lesson), lesson.labeled
        if choice("history", self.history, ["predicted", "true"]) == "predicted":
            history = lesson.chains.history(self._out_of_fold(windows, lesson), radius)
        else:
            history = np.full((len(windows), radius), -1)
            history[labeled] = lesson.chains.among(labeled).history(lesson.codes[labeled], radius)
        self._model = self._fitted(self._joined(windows, history), lesson, labeled)

    def _out_of_fold(self, windows: NDArray, lesson: Lesson) -> NDArray:
        folds = dealt(lesson.units, lesson.labeled, _FOLDS, lesson.seed)
        codes = np.empty(len(windows), int)
        for held in (folds == fold for fold in np.unique(folds)):
            first = self._fitted(windows, lesson, lesson.labeled & ~held)
            codes[held] = classify(first, windows[held]).argmax(axis=1)
        return codes

    def _joined(self, windows: NDArray, history: NDArray) -> NDArray:
        return np.hstack([windows, indicators(history, len(self.classes_))])

    def _probabilities(self, values: NDArray, chains: Chains) -> NDArray:
        windows = self._windows(values, chains)

        def probabilities(rows: Any, history: NDArray) -> NDArray:
            return classify(self._model, self._joined(windows[rows], history))

        codes = walk(lambda *asked: probabilities(*asked).argmax(axis=1), chains, self._radius)
        return probabilities(slice(None), chains.history(codes, self._radius))


def walk(answer: Callable[[NDArray, NDArray], NDArray], chains: Chains, radius: int) -> NDArray:
    """Return the codes that labeling row after row would give, in few calls to ``answer``.

    That takes rows (n,) and their histories (n, radius). A pass walks on where it lacks an answer,
    by guessing, and then asks all its open questions at once. Rows before a chain's first guess are
    final, so every pass advances, and the result is exact whatever the guesses were.
    """
    codes = [0] * int(chains.bounds[-1])
    answers: dict[tuple[int, History], int] = {}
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
