"""Estimators' settings: the checks that return a valid value or name the mistake."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from inspect import Parameter, signature
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs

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


def bytes_of(memory: Any) -> int:
    """Read a number of bytes, or text such as "2GB" or "512 MiB"."""
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", str(memory).lower())
    if found is None:
        raise InputError(f"memory must be a size such as '2GB' or '800MB', not {memory!r}.")
    power = " kmgt".index(found[2] or " ")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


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


def seed_of(random_state: Any) -> int:
    from sklearn.utils import check_random_state  # slow, and not needed for threads

    if not isinstance(random_state, np.random.RandomState | None):
        whole_number("random_state", random_state, 0, 2**32 - 1)
    return int(check_random_state(random_state).randint(2**31 - 1))


def threads_of(n_jobs: int | None) -> int:
    if n_jobs is not None and whole_number("n_jobs", n_jobs, -1024, 1024) == 0:
        raise InputError("n_jobs must not be 0. Give a number of threads, or None for all.")
    return int(effective_n_jobs(-1 if n_jobs is None else n_jobs))


class Configured:
    """Settings as in scikit-learn's ``BaseEstimator``, which is too slow to import for predicting.

    The constructor's arguments are the settings, and are kept as attributes of the same names.
    """

    def _defaults(self) -> dict[str, Any]:
        arguments = sorted(signature(type(self)).parameters.items())
        return {name: p.default for name, p in arguments if p.kind is not Parameter.VAR_KEYWORD}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings by name and, if ``deep``, theirs as ``name__setting``."""
        settings = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(settings.items()):
            if deep and hasattr(value, "get_params") and not isinstance(value, type):
                settings |= {f"{name}__{inner}": each for inner, each in value.get_params().items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Change settings, by the names that `get_params` gives."""
        known, nested = list(self._defaults()), defaultdict[str, dict[str, Any]](dict)
        for path, value in settings.items():
            name, _, inner = path.partition("__")
            if name not in known:
                raise ValueError(f"Invalid parameter {name!r} for {self}. It has: {known}.")
            if inner:
                nested[name][inner] = value
            else:
                setattr(self, name, value)
        for name, own in nested.items():
            getattr(self, name).set_params(**own)
        return self

    def _copy(self) -> Self:
        from sklearn.base import clone

        return clone(self)

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        usual = {name: repr(value) for name, value in self._defaults().items()}
        changed = (f"{name}={text}" for name, text in shown.items() if text != usual[name])
        return f"{type(self).__name__}({', '.join(changed)})"
