"""Imports that wait for their first use.

Labeling a small image takes less time than importing scikit-learn or pandas, and needs neither.
SciPy and scikit-image defer their submodules themselves, after a plain ``import scipy``.
"""

import gc
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

__all__ = ["exports", "function", "importing", "pd"]


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)


if TYPE_CHECKING:
    import pandas as pd
else:
    pd = _Module("pandas")


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, which would search the new modules in vain, again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Together, these make all objects old without a search.
        gc.unfreeze()
        if was_on:
            gc.enable()


def function(path: str) -> Callable[..., Any]:
    """Stand in for the function at ``module:name`` within this package."""
    return lambda *given, **named: resolve_name(f"vicinal.{path}")(*given, **named)


def exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a package's ``__getattr__``, which finds each name in a module of the package."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find
