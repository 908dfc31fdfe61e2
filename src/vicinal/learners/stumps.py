"""Discrete AdaBoost on stumps, for two classes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.learners.forest import Forest
from vicinal.learners.learner import Examples, Learner, Trainer
from vicinal.learners.lightgbm import BYTE_COLUMNS, forest_from_booster, import_lightgbm

_LEAST_ERROR = 1e-6  # caps the vote of a stump that makes no mistake
_STUMP = {
    **BYTE_COLUMNS,
    "objective": "none",
    "max_bin": 256,
    "num_leaves": 2,
    "learning_rate": 1,
    "min_data_in_leaf": 0,
}


@dataclass(frozen=True)
class Stumps(Learner):
    """LightGBM finds each stump; the samples' weights and the stumps' votes are AdaBoost's.

    With the gradient −wy and the Hessian w, LightGBM's gain is the weighted Gini gain, and a leaf
    has the sign of its weighted majority. The leaves hold ``beta`` times the votes, as log-odds.
    """

    count: int
    beta: float

    name = "AdaBoost"
    quantized = True

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        lightgbm = import_lightgbm()
        everything = lightgbm.Dataset(
            examples.columns.T.astype(np.float32), params={**_STUMP, "num_threads": threads}
        ).construct()
        splittable = any(map(everything.feature_num_bin, range(len(examples.columns))))
        sharing = Lock()

        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            with sharing:
                subset = everything.subset(rows.tolist()).construct()
            weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
            signs = 2.0 * codes - 1
            booster = lightgbm.Booster({**_STUMP, "num_threads": threads}, subset)
            votes = _boost(booster, signs, weights, self.count) if splittable else []
            if not votes:
                return self._constant(signs, weights)
            stumps = forest_from_booster(booster)
            votes += [0.0] * (len(stumps.starts) - 1 - len(votes))
            by_leaf = np.repeat(votes, np.diff(stumps.starts) + 1)[:, None]
            return replace(stumps, values=self.beta * by_leaf * np.where(stumps.values > 0, 1, -1))

        return train

    def _constant(self, signs: NDArray, weights: NDArray) -> Forest:
        vote = _vote(float(np.average(signs < 0, weights=weights)))
        return Forest.constant(self.beta * vote, boosted=True)


def _vote(error: float) -> float:
    error = min(max(error, _LEAST_ERROR), 1 - _LEAST_ERROR)
    return float(np.log((1 - error) / error) / 2)


def _boost(booster: Any, signs: NDArray, weights: NDArray, count: int) -> list[float]:
    """Add up to ``count`` stumps to the booster, and return the votes of those that count."""
    weights, before = weights / weights.mean(), np.zeros(len(signs))
    votes: list[float] = []

    def objective(scores: NDArray, _: Any) -> tuple[NDArray, NDArray]:
        """Judge the last stump, which shows in the change of the scores, and ask for the next."""
        nonlocal weights, before
        if booster.current_iteration():
            wrong = (scores > before) != (signs > 0)
            error = float(np.mean(weights * wrong))
            votes.append(_vote(min(error, 0.5)))
            if len(votes) == count or not _LEAST_ERROR < error < 0.5:
                raise StopIteration
            weights = weights * np.where(wrong, 0.5 / error, 0.5 / (1 - error))
            before = scores.copy()
        return -weights * signs, weights

    with suppress(StopIteration):
        while not booster.update(fobj=objective):
            pass
    return votes
