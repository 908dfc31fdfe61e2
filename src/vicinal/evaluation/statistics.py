"""Rank tests of whether methods differ, from their scores on the same units."""

from collections.abc import Hashable
from itertools import combinations
from math import exp, inf, lgamma, sqrt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from vicinal.errors import InputError
from vicinal.settings import number

ALPHA = 0.05


class Friedman(NamedTuple):
    """The result of `friedman`."""

    chi_square: float
    iman_davenport: float
    p_value: float
    mean_ranks: dict[Any, float]


class Nemenyi(NamedTuple):
    """The result of `nemenyi`."""

    critical_difference: float
    different: list[tuple[Hashable, Hashable]]
    mean_ranks: dict[Any, float]


def friedman(scores: Any, *, higher_is_better: bool = True) -> Friedman:
    """Test whether any of several methods differ, by their ranks on each unit.

    Parameters
    ----------
    scores : DataFrame or array-like of shape (n_units, n_methods)
        A unit is an image, a sequence or a whole data set.
    higher_is_better : bool, default=True
        False for errors.

    Returns
    -------
    chi_square : float
        Friedman's statistic. Ties share their mean rank, with no further correction.
    iman_davenport : float
        Its F form, which is infinite if every unit ranks the methods alike.
    p_value : float
        From the F distribution or, if F is infinite, the exact chance of such agreement.
    mean_ranks : dict
        By column. The best possible is 1.

    Examples
    --------
    >>> friedman({"a": [0.9, 0.8, 0.7, 0.6], "b": [0.7, 0.7, 0.6, 0.9]}).mean_ranks
    {'a': 1.25, 'b': 1.75}
    """
    ranks = _ranks(scores, higher_is_better)
    n, k = ranks.shape
    # Rank sums are multiples of a half, so this is exact, and so is the test for agreement.
    scatter = 12 * float(((ranks.sum() - n * (k + 1) / 2) ** 2).sum())
    chi_square = scatter / (n * k * (k + 1))
    if scatter == n * n * k * (k * k - 1):
        return Friedman(chi_square, inf, exp((1 - n) * lgamma(k + 1)), ranks.mean().to_dict())
    f = (n - 1) * chi_square / (n * (k - 1) - chi_square)
    p_value = float(stats.f.sf(f, k - 1, (k - 1) * (n - 1)))
    return Friedman(chi_square, f, p_value, ranks.mean().to_dict())


def nemenyi(scores: Any, *, alpha: float = ALPHA, higher_is_better: bool = True) -> Nemenyi:
    """Find the pairs of methods whose mean ranks differ. Use it once `friedman` says some do.

    Parameters
    ----------
    scores : DataFrame or array-like of shape (n_units, n_methods)
    alpha : float, default=0.05
        The chance of any false difference among all pairs.
    higher_is_better : bool, default=True

    Returns
    -------
    critical_difference : float
        Mean ranks further apart than this differ.
    different : list of (better, worse)
    mean_ranks : dict

    Examples
    --------
    >>> nemenyi({"a": [1] * 6, "b": [2] * 6, "c": [3] * 6}).different
    [('c', 'a')]
    """
    ranks = _ranks(scores, higher_is_better)
    n, k = ranks.shape
    q = stats.studentized_range.isf(number("alpha", alpha, 1e-6, 0.5), k, inf) / sqrt(2)
    critical = float(q * sqrt(k * (k + 1) / (6 * n)))
    means = ranks.mean().to_dict()
    pairs = combinations(sorted(means, key=means.__getitem__), 2)
    return Nemenyi(critical, [(a, b) for a, b in pairs if means[b] - means[a] > critical], means)


def wilcoxon(first: ArrayLike, second: ArrayLike) -> float:
    """Return the two-sided p-value of Wilcoxon's signed-rank test of two methods.

    Units on which they tie are left out. If that is all of them, it is 1.

    Parameters
    ----------
    first, second : array-like of shape (n_units,)
        Their scores on the same units.

    Examples
    --------
    >>> wilcoxon([2, 4, 6, 8, 10, 12], [1, 2, 3, 4, 5, 6])
    0.03125
    """
    differences = _differences(first, second)
    return float(stats.wilcoxon(differences).pvalue) if len(differences) else 1.0


def signed_rank_sum(first: ArrayLike, second: ArrayLike) -> float:
    """Return a number that is positive if `wilcoxon`'s evidence favors ``first``."""
    differences = _differences(first, second)
    return float(np.sign(differences) @ stats.rankdata(np.abs(differences)))


def holm(p_values: pd.Series) -> pd.Series:
    """Adjust p-values so that the chance of any false finding among them stays at alpha."""
    scaled = p_values.sort_values() * np.arange(len(p_values), 0, -1)
    return scaled.cummax().clip(upper=1).reindex(p_values.index)


def _differences(first: ArrayLike, second: ArrayLike) -> NDArray:
    first, second = np.asarray(first, float), np.asarray(second, float)
    if first.ndim != 1 or first.shape != second.shape or not np.isfinite([first, second]).all():
        raise InputError(
            f"The scores have shapes {first.shape} and {second.shape}. Give each method one "
            "finite score for each of the same units."
        )
    return (first - second)[first != second]


def _ranks(scores: Any, higher_is_better: bool) -> pd.DataFrame:
    table = pd.DataFrame(scores, dtype=float)
    if min(table.shape) < 2 or not np.isfinite(table.to_numpy()).all():
        raise InputError(
            f"The scores have shape {table.shape}. Give a row for each of at least two units and "
            "a column for each of at least two methods, with no score missing."
        )
    return table.rank(axis=1, ascending=not higher_is_better)
