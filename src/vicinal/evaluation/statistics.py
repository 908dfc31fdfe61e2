"""Rank tests of whether methods differ, and the critical-difference diagram."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations
from math import exp, inf, lgamma, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from vicinal.errors import InputError
from vicinal.settings import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ALPHA = 0.05
_INK, _LEADER, _BAR = "#1d2430", "#8a93a1", "#0072b2"
_ROW_INCHES = 0.26
_BAR_PITCH = 0.5  # In rows.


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


def critical_difference_diagram(
    mean_ranks: Mapping[str, float], critical_difference: float, ax: "Axes | None" = None
) -> "Axes":
    """Draw methods by their mean rank, and join those that Nemenyi's test can't tell apart.

    Parameters
    ----------
    mean_ranks : mapping from a method's name to its mean rank
        Rank 1 is the best.
    critical_difference : float
        Methods whose ranks are at most this far apart are joined by a bar.
    ax : matplotlib.axes.Axes, optional
        By default, the axes of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        Write it to a file with ``ax.figure.savefig(path, bbox_inches="tight")``.

    Examples
    --------
    >>> ax = critical_difference_diagram({"forest": 2.6, "stack": 1.2, "CRF": 2.2}, 1.05)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['stack (1.20)', 'CRF (2.20)', 'forest (2.60)']
    """
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    methods = sorted(mean_ranks.items(), key=lambda item: item[1])
    ranks = [rank for _, rank in methods]
    if len(ranks) < 2 or not np.isfinite(ranks).all():
        raise InputError(f"Give the finite mean ranks of two or more methods, not {ranks}.")
    if not 0 < critical_difference < np.inf:
        raise InputError(
            f"critical_difference must be a positive number, not {critical_difference!r}."
        )
    groups = _indistinguishable(ranks, critical_difference)

    # The rank axis is at y = 0, and y runs down in rows: first the bars, then the methods.
    bars = _BAR_PITCH * np.arange(1, len(groups) + 1)
    rows = _BAR_PITCH * len(groups) + np.arange(1, len(ranks) + 1)
    depth = rows[-1] + 0.5
    if ax is None:
        ax = Figure((5, 0.8 + _ROW_INCHES * depth), layout="constrained").add_subplot()
    first = min(1, ranks[0])
    last = max(len(ranks), ranks[-1], first + critical_difference)
    margin = 0.03 * (last - first)

    for rank, row in zip(ranks, rows, strict=True):
        ax.plot([rank, rank, first - margin], [0, row, row], color=_LEADER, linewidth=0.9)
    for group, y in zip(groups, bars, strict=True):
        ax.plot(group, [y, y], color=_BAR, linewidth=4, solid_capstyle="round", gid="joined")
    _draw_ruler(ax, first, critical_difference)

    ax.set(xlim=(first - margin, last + margin), ylim=(depth, 0))
    ax.xaxis.tick_top()
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    ax.set_yticks(rows, [f"{name} ({rank:.2f})" for name, rank in methods], parse_math=False)
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    return ax


def _indistinguishable(ranks: Sequence[float], difference: float) -> list[tuple[float, float]]:
    """Return the ends of the longest runs of sorted ranks that span at most ``difference``."""
    groups = []
    reached = 0
    for start, rank in enumerate(ranks):
        end = sum(other - rank <= difference for other in ranks) - 1
        if end > max(start, reached):
            groups.append((rank, ranks[end]))
            reached = end
    return groups


def _draw_ruler(ax: "Axes", start: float, length: float) -> None:
    """Show the critical difference above the axis, to scale."""
    from matplotlib.transforms import ScaledTranslation

    above = ax.get_xaxis_transform() + ScaledTranslation(0, 27 / 72, ax.figure.dpi_scale_trans)
    ax.plot(
        [start, start + length],
        [1, 1],
        color=_INK,
        linewidth=1,
        marker="|",
        transform=above,
        clip_on=False,
    )
    ax.annotate(
        f"critical difference {length:.2f}",
        (start, 1),
        (0, 33),
        xycoords=ax.get_xaxis_transform(),
        textcoords="offset points",
        color=_INK,
    )
