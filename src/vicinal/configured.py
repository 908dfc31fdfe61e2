"""scikit-learn's protocol for settings, without its import. Its `clone` and searches take these."""

from collections import defaultdict
from inspect import Parameter, signature
from typing import Any, Self


class Configured:
    """Its constructor's arguments are its settings, and are attributes of the same names."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        arguments = sorted(signature(cls).parameters.items())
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
