"""Class weights for the final decision, set on out-of-fold probabilities."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from vicinal.metrics.confusion import tally

Metric = Callable[[NDArray], float]

_FACTORS = np.exp([-1.2, -0.6, -0.3, 0.3, 0.6, 1.2])
_SWEEPS = 2
_WORTHWHILE = 2e-4  # a smaller gain is more likely noise
_MOST_ROWS = 30_000


def weighted_score(
    metric: Metric, probabilities: NDArray, codes: NDArray, weights: NDArray, decision: NDArray
) -> float:
    """Score the decisions from ``probabilities`` (n_classes, n) times ``decision``."""
    predicted = (probabilities * decision[:, None].astype(np.float32)).argmax(axis=0)
    return metric(tally(codes, predicted, len(decision), weights))


def tuned_decision(
    metric: Metric,
    probabilities: NDArray,
    codes: NDArray,
    weights: NDArray,
    start: NDArray,
    fixed: list[int],
) -> NDArray:
    """From ``start``, change one weight at a time while the metric gains; not those ``fixed``."""
    every = slice(None, None, -(-len(codes) // _MOST_ROWS))
    rows = probabilities[:, every].copy(), codes[every], weights[every]
    decision, best = start, weighted_score(metric, *rows, start)
    for code in [code for code in range(len(start)) if code not in fixed] * _SWEEPS:
        trials = [decision * np.where(np.arange(len(start)) == code, f, 1) for f in _FACTORS]
        scores = [weighted_score(metric, *rows, trial) for trial in trials]
        if max(scores) > best + _WORTHWHILE:
            decision, best = trials[int(np.argmax(scores))], max(scores)
    return decision
