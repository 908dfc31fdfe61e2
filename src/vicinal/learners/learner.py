"""Fitting one stage's classifier to each fold's rows."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.workspace import Workspace, single_threaded_libraries
from vicinal.learners.fitted import Fitted, Model, Presenter
from vicinal.learners.forest import Forest
from vicinal.learners.head_start import HeadStart


@dataclass(frozen=True, eq=False)
class Examples:
    """A stage's training sample: ``columns`` (n_columns, n), and class ``codes`` (n,).

    A learner that picks its columns at random should seldom miss the ``decisive`` ones.
    """

    columns: NDArray
    codes: NDArray
    weights: NDArray | None
    classes: NDArray
    presenter: Presenter | None
    head_start: HeadStart | None = None
    decisive: Sequence[int] = ()


# Fits (rows, their classes renumbered from zero, a thread count).
Trainer = Callable[[NDArray, NDArray, int], Model]


class Learner:
    """Fits classifiers. A ``quantized`` one gets bytes, and as a rule returns trees.

    If it ``bears_favor``, its answers can be corrected for a draw that favors rare classes.
    A slow one's folds get at most ``rows_for_a_score``, where they give nothing but a score.
    """

    name: str
    quantized: bool
    bears_favor = True
    rows_for_a_score: int | None = None

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        raise NotImplementedError

    def fit(
        self, examples: Examples, subsets: Sequence[NDArray], work: Workspace, task: str
    ) -> list[Fitted]:
        """Fit once to each subset of the rows, side by side."""
        # LightGBM and PyTorch each bring an OpenMP, and on a Mac the threads of the two crash.
        own_threads = 1 if "torch" in sys.modules else work.threads
        train = self._trainer(examples, own_threads)

        def fit_subset(rows: NDArray) -> Fitted:
            codes = examples.codes[rows]
            seen = np.bincount(codes, minlength=len(examples.classes)) > 0
            if seen.sum() == 1:
                return Fitted(Forest.constant(1, boosted=False), seen)
            threads = max(own_threads // len(subsets), 1)
            return Fitted(train(rows, (np.cumsum(seen) - 1)[codes], threads), seen)

        with single_threaded_libraries():
            return work.map(fit_subset, subsets, task)
