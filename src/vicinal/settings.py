"""Checks of constructor settings, with messages that name the setting."""

from collections.abc import Collection, Iterable
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

from vicinal.errors import InputError


def _bounds(low: float, high: float) -> str:
    return f"of at least {low:g}" if high == inf else f"from {low:g} to {high:g}"


def whole_number(name: str, value: Any, low: int, high: float = inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number {_bounds(low, high)}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float, high: float = inf) -> float:
    if not isinstance(value, Real) or not isfinite(value) or not low <= float(value) <= high:
        raise InputError(f"{name} must be a number {_bounds(low, high)}, not {value!r}.")
    return float(value)


def numbers(name: str, values: Any, low: float, high: float) -> list[float]:
    listed = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    if len(listed) > 64:
        raise InputError(f"{name} may hold up to 64 numbers, not {len(listed)}.")
    return [number(f"Each of {name}", value, low, high) for value in listed]


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def spelled(estimator: Any) -> str:
    """Return an estimator and its settings on one line."""
    return " ".join(repr(estimator).split())
