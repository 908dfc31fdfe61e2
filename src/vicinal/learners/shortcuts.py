"""Finding how soon boosted trees can stop for the samples that they are sure of."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal.learners.fitted import Fitted
from vicinal.learners.forest import Forest, Shortcut

_SHARES = (0, 0.1, 0.2, 0.35)  # of the rounds; the first alone may be the last stage's answer
_FIRM = 2.0  # the log-odds beyond which neither the decision nor a later stage gains from more
_CUT_SHORT = 0.02  # the share of the rows short of that which may stop early
_QUEUEING = 20  # costs as much as this many trees


def with_shortcut(fitted: Fitted, columns: NDArray, weights: NDArray, decision: NDArray) -> Fitted:
    """Add the shortcut that saves most on the rows of ``columns``, which have these ``weights``.

    ``decision`` is what the probabilities will be multiplied by. With more than two classes, all
    trees run: the next stage needs the runners-up of a sure sample too.
    """
    forest = fitted.model
    if not (isinstance(forest, Forest) and forest.boosted and forest.n_rounds):
        return fitted
    options = [(float(forest.n_rounds), Shortcut(forest.n_rounds))]
    if forest.n_outputs == 1:
        (final,), (favor,) = forest.scores(columns), np.diff(np.log(decision[fitted.seen]))
        for rounds in sorted({max(round(share * forest.n_rounds), 1) for share in _SHARES}):
            (early,) = forest.shortened(rounds).scores(columns)
            (low, down), (high, up) = (_bar(s * early, s * final, s * favor) for s in (-1, 1))
            is_open = (early > -low) & (early < high)
            late = np.average(is_open, weights=weights) * (forest.n_rounds - rounds)
            options.append((rounds + late + _QUEUEING, Shortcut(rounds, (-low, high), (down, up))))
    _, best = min(options, key=lambda option: option[0])
    return replace(fitted, model=replace(forest, shortcut=best))


def _bar(early: NDArray, final: NDArray, favor: float) -> tuple[float, float]:
    """Return the bar and the stretch of the class that positive margins speak for."""
    if not (leads := early > 0).any():
        return np.inf, 1.0
    doubtful = np.sort(early[leads & (final + favor < _FIRM)])[::-1]
    # Where training has no doubts, other images will: hence the second and the third bound.
    bar = max(
        doubtful[int(_CUT_SHORT * len(doubtful))] + 1e-2 if len(doubtful) else 0,
        np.median(early[leads]) / 2,
        _FIRM / 4 + max(-favor, 0),
    )
    sure = early >= bar
    stretch = np.median(final[sure] / early[sure]) if sure.any() else 1
    return float(bar), float(max(stretch, 1))
