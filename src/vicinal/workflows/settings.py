"""Applies ``name=value`` settings to an estimator."""

import ast
from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator

from vicinal import context
from vicinal._errors import InputError


def apply_settings(model: BaseEstimator, settings: Sequence[str]) -> None:
    """Set parameters by their ``set_params`` names, each part before its own parameters."""
    values = dict(map(_parse, settings))
    for name in sorted(values, key=lambda name: name.count("__")):
        known = model.get_params()
        if name not in known:
            owner = name.partition("__")[0]
            hint = " Choose one first, as in --set context=Window." if owner == "context" else ""
            raise InputError(
                f"--set {name}: there is no such setting.{hint} The settings are: "
                f"{', '.join(known)}."
            )
        model.set_params(**{name: values[name]})


def _parse(setting: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise InputError(f"--set {setting} has no value. Write it like --set stages=3.")
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        value = text
    if name == "context" and isinstance(value, str) and value != "auto":
        value = _context_named(value)
    return name, value


def _context_named(name: str) -> Any:
    choices = [each for each in context.__all__ if getattr(context, each) is not context.Context]
    if name not in choices:
        raise InputError(f"--set context={name}: no such context. Use auto, {', '.join(choices)}.")
    return getattr(context, name)()
