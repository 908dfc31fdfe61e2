"""Applies ``name=value`` settings to an estimator.

The text is parsed and never run: only literals and the classes listed here can come of it.
"""

import ast
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from vicinal import context, features, learners
from vicinal.archive.names import NAMES
from vicinal.errors import InputError
from vicinal.learners.classifiers import TREE_CLASSIFIERS, OutputCodes
from vicinal.settings import as_list
from vicinal.stack.settings import PREDICTION_SETTINGS

TrialChoices = dict[str, list[str]]

# The classes that each setting takes. A model file holds them all without needing trust.
CHOICES = {
    "context": [name for name in context.__all__ if name != "Context"],
    "features": [name for name in features.__all__ if name not in ("Features", "TextLines")],
    "classifier": [
        *learners.__all__,
        *(kind.__name__ for kind in TREE_CLASSIFIERS),
        "LGBMClassifier",
    ],
}
_EXAMPLES = {"context": "Window", "features": "HOG", "classifier": "OutputCodes"}


def build_setting(setting: str, text: str, choices: TrialChoices = CHOICES) -> Any:
    """Build what ``text`` spells for one of ``choices``: a name, a call, or a list of them.

    >>> build_setting("context", "[Window, Pyramid(scales=3)]")
    [Window(), Pyramid(scales=3)]
    """
    try:
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise InputError(
            f"can't be read. Write it like {choices[setting][0]}(name=value), "
            "with its brackets closed and text in quotes."
        ) from error
    if isinstance(tree, ast.List | ast.Tuple):
        return [_instance(setting, each, choices) for each in tree.elts]
    return _instance(setting, tree, choices)


def check_classifiers(classifiers: Any) -> None:
    """Refuse wrong values in other libraries' classifiers, which would fail deep inside a fit."""
    for each in as_list(classifiers):
        if isinstance(each, OutputCodes):
            check_classifiers(each.classifier)
        elif isinstance(each, TREE_CLASSIFIERS):
            # Its error for a wrong setting is a TypeError too. Others may be the tiny data's fault.
            _try_fit(clone(each), TypeError)
        elif type(each).__name__ == "LGBMClassifier":
            _try_fit(clone(each).set_params(class_weight=None, verbosity=-1, n_jobs=1), Exception)


def _try_fit(classifier: Any, wrong_setting: type[Exception]) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            classifier.fit(np.eye(6), np.arange(6) % 3)
    except wrong_setting as error:
        name = type(classifier).__name__
        raise InputError(f"--set: {name} has a wrong setting. {str(error).strip()}") from error
    except ValueError:
        pass


def _instance(setting: str, node: ast.expr, choices: TrialChoices) -> Any:
    if isinstance(node, ast.Constant) and node.value is None:
        return None
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func)
    if name not in choices[setting]:
        raise InputError(
            f"there is no such {setting} as {name}. Use one of {', '.join(choices[setting])}."
        )
    kind: Callable[..., Any] = NAMES[name].load()
    arguments = [_argument(setting, each, choices) for each in call.args]
    keywords = {each.arg or "**": _argument(setting, each.value, choices) for each in call.keywords}
    try:
        return kind(*arguments, **keywords)
    except TypeError as error:
        known = ", ".join(kind().get_params(deep=False)) or "none"
        reason = str(error).replace(".__init__", "")
        raise InputError(f"{reason}. Its settings, best given by name, are: {known}.") from error


def _argument(setting: str, node: ast.expr, choices: TrialChoices) -> Any:
    if isinstance(node, ast.Call) or ast.unparse(node) in choices[setting]:
        return _instance(setting, node, choices)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{ast.unparse(node)} is no number, list or quoted text. Put text in quotes."
        ) from error


def apply_settings(
    model: BaseEstimator, settings: Sequence[str] | None, choices: TrialChoices = CHOICES
) -> None:
    """Set parameters by their ``set_params`` names, each object before its own parameters."""
    texts = dict(map(_split, settings or ()))
    for name in sorted(texts, key=lambda name: name.count("__")):
        known = model.get_params()
        if name not in known:
            owner = name.partition("__")[0]
            hint = ""
            if owner in choices and owner in known and not hasattr(known[owner], "get_params"):
                example = _EXAMPLES[owner] if choices is CHOICES else choices[owner][0]
                hint = f" Choose one first, as in --set {owner}={example}."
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


def _value(name: str, text: str, choices: TrialChoices) -> Any:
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
