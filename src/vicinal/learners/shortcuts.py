"""Finding how soon boosted trees can stop for the samples that they are sure of."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal.learners.fitted import Fitted
from vicinal.learners.forest import Forest, Shortcut

_SHARES = (0, 0.1, 0.2, 0.35)  # of the rounds; the first alone may be the last stage's answer
_FIRM = 2.0  # the lead, in log-odds, beyond which a later stage has little to gain from more
_CUT_SHORT = 0.02  # the share of the rows without such a lead that may stop early
_QUEUEING = 10  # costs as much as this many trees


def with_shortcut(fitted: Fitted, columns: NDArray, weights: NDArray, decision: NDArray) -> Fitted:
    """Add the shortcut that saves most on the rows of ``columns``, which have these ``weights``.

    ``decision`` is what the probabilities will be multiplied by.
    """
    forest = fitted.model
    if not (isinstance(forest, Forest) and forest.boosted and forest.n_rounds):
        return fitted
    final, favor = _margins(forest, columns), np.log(decision[fitted.seen])
    options = [(float(forest.n_rounds), Shortcut(forest.n_rounds, 0 * favor, 1 + 0 * favor))]
    for rounds in sorted({max(round(share * forest.n_rounds), 1) for share in _SHARES}):
        early = _margins(forest.shortened(rounds), columns)
        bars, stretches, is_open = _bars(early, final, favor)
        late = np.average(is_open, weights=weights) * (forest.n_rounds - rounds)
        cost = rounds + late + _QUEUEING / forest.n_outputs
        options.append((cost, Shortcut(rounds, bars, stretches)))
    _, best = min(options, key=lambda option: option[0])
    return replace(fitted, model=replace(forest, shortcut=best))


def _margins(forest: Forest, columns: NDArray) -> NDArray:
    scores = forest.scores(columns)
    return np.vstack([0 * scores, scores]) if len(scores) == 1 else scores


def _lead(margins: NDArray, codes: NDArray) -> NDArray:
    """Return by how much each row's class in ``codes`` is ahead of the best other one."""
    is_own = np.arange(len(margins))[:, None] == codes
    return margins[codes, np.arange(len(codes))] - np.where(is_own, -np.inf, margins).max(axis=0)


def _bars(early: NDArray, final: NDArray, favor: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return each class's bar and stretch, and the rows that stay below their bar."""
    best = early.argmax(axis=0)
    lead, final_lead = _lead(early, best), _lead(final, best)
    is_doubtful = _lead(final + favor[:, None], best) < _FIRM
    bars, stretches = np.full(len(favor), np.inf), np.ones(len(favor))
    for code in np.unique(best):
        own = best == code
        doubtful = np.sort(lead[own & is_doubtful])[::-1]
        # Where training has no doubts, other images will: hence the second and the third bound.
        bars[code] = max(
            doubtful[int(_CUT_SHORT * len(doubtful))] + 1e-2 if len(doubtful) else 0,
            np.median(lead[own]) / 2,
            _FIRM / 4 + favor.max() - favor[code],
        )
        if (sure := own & (lead >= bars[code])).any():
            stretches[code] = max(np.median(final_lead[sure] / lead[sure]), 1)
    return bars, stretches, lead < bars[best]
