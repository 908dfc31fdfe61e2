"""The critical-difference diagram of Nemenyi's test."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from vicinal.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INK, _LEADER, _BAR = "#1d2430", "#8a93a1", "#0072b2"
_ROW_INCHES = 0.26
_BAR_PITCH = 0.5  # In rows.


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
