"""The best scores of a guess that knows only how common each label is."""

import warnings

import numpy as np
from numpy.typing import NDArray

AT_CHANCE = "The model may have learned nothing"
# Of the way from chance to a perfect score. Labels that belong to other data get about this far.
_LEAST_SKILL = 0.1
# A held-out stroke may be the only one on its material, so good strokes can score low.
_LEAST_SKILL_OF_STROKES = 0.03


def chance_accuracy(counts: NDArray, weighted: bool) -> float:
    """Always guess the commonest class, or by the classes' shares if weights discourage that."""
    shares = counts / counts.sum()
    return float(shares @ shares if weighted else shares.max())


def chance_mean_iou(counts: NDArray) -> float:
    """Guess each class in proportion to its odds, which is the best that one can do."""
    shares = counts[counts > 0] / counts.sum()
    odds = shares / np.maximum(1 - shares, 1e-12)
    guessed = odds / odds.sum()
    return float(np.mean(shares * guessed / (shares + guessed - shares * guessed)))


def chance_micro_f1(counts: NDArray, n_items: int) -> float:
    """Give every item the commonest tags, as many as is best."""
    hits = np.cumsum(np.sort(counts)[::-1])
    return float(np.max(2 * hits / (n_items * np.arange(1, len(hits) + 1) + hits[-1])))


def warn_if_at_chance(
    metric: str, score: float, chance: float, doubt: str, are_strokes: bool = False
) -> None:
    least_skill = _LEAST_SKILL_OF_STROKES if are_strokes else _LEAST_SKILL
    if score < chance + least_skill * (1 - chance):
        warnings.warn(
            f"{AT_CHANCE}: on labels that it hadn't seen, its {metric} is {score:.3f}, and "
            f"guessing gives {chance:.3f}. Check that {doubt}, or label more.",
            UserWarning,
            stacklevel=3,
        )
