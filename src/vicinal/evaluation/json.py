"""Scores as data that JSON can hold."""

from math import isfinite
from typing import Any


def without_nan(value: Any) -> Any:
    """Put None for each number that isn't finite."""
    if isinstance(value, dict):
        return {key: without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_nan(each) for each in value]
    return None if isinstance(value, float) and not isfinite(value) else value
