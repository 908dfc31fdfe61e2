"""Applies ``name=value`` settings to an estimator."""

import ast
from collections.abc import Sequence
from typing import Any

from sklearn.base import BaseEstimator

from vicinal.errors import InputError
from vicinal.labeling.settings import PREDICTION_SETTINGS
from vicinal.workflows.expressions import CHOICES, Choices, build_setting, check_classifiers

_EXAMPLES = {"context": "Window", "features": "HOG", "classifier": "OutputCodes"}


def apply_settings(
    model: BaseEstimator,
    settings: Sequence[str],
    choices: Choices = CHOICES,
    examples: dict[str, str] = _EXAMPLES,
) -> None:
    """Set parameters by their ``set_params`` names, each object before its own parameters."""
    texts = dict(map(_split, settings))
    for name in sorted(texts, key=lambda name: name.count("__")):
        known = model.get_params()
        if name not in known:
            owner = name.partition("__")[0]
            is_open = owner in known and not hasattr(known[owner], "get_params")
            example = examples.get(owner) if is_open else None
            hint = f" Choose one first, as in --set {owner}={example}." if example else ""
            raise InputError(
                f"--set {name}: there is no such setting.{hint} The settings are: "
                f"{', '.join(known)}."
            )
        model.set_params(**{name: _value(name, texts[name], choices)})
    if any(name.startswith("classifier") for name in texts):
        check_classifiers(model.classifier)


def apply_prediction_settings(model: BaseEstimator, settings: Sequence[str]) -> None:
    """Set parameters of a fitted model, and refuse those that only a new fit would read."""
    for name, _ in map(_split, settings):
        if name not in PREDICTION_SETTINGS:
            raise InputError(
                f"--set {name}: a fitted model can only change {', '.join(PREDICTION_SETTINGS)}. "
                "Give other settings to vicinal fit."
            )
    apply_settings(model, settings)


def _split(setting: str) -> tuple[str, str]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise InputError(f"--set {setting} has no value. Write it like --set stages=3.")
    return name, text


def _value(name: str, text: str, choices: Choices) -> Any:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        value = text
    # Elsewhere a class's name is just text, as in order=Position.
    setting = name.rpartition("__")[2]
    if setting not in choices or value == "auto":
        return value
    try:
        return build_setting(setting, value if isinstance(value, str) else text, choices)
    except InputError as error:
        raise InputError(f"--set {name}={text}: {error}") from error
