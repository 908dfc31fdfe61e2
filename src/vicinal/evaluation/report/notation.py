"""How the page writes numbers."""

from math import isnan
from numbers import Integral

_NONE = "–"


def number(value: float) -> str:
    """Write a count in full, and a score to three decimals."""
    if isinstance(value, Integral):
        return f"{value:,}"
    return _NONE if isnan(value) else f"{value:z.3f}"


def gain(value: float) -> str:
    return f"{value:+z.3f}".replace("-", "−")


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else number(value)


def seconds(value: float) -> str:
    return f"{value:,.{2 if value < 1 else 1}f} s"
