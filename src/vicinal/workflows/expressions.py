"""Builds contexts, features and classifiers from text such as ``[Channels(), Haar()]``.

The text is parsed and never run: only literals and the classes listed here can come of it.
"""

import ast
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from vicinal import context, features, learners
from vicinal.archive.names import NAMES
from vicinal.errors import InputError
from vicinal.learners.classifiers import OutputCodes
from vicinal.learners.sklearn_trees import TREE_CLASSIFIERS
from vicinal.settings import as_list

Choices = dict[str, list[str]]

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


def build_setting(setting: str, text: str, choices: Choices = CHOICES) -> Any:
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


def _instance(setting: str, node: ast.expr, choices: Choices) -> Any:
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


def _argument(setting: str, node: ast.expr, choices: Choices) -> Any:
    if isinstance(node, ast.Call) or ast.unparse(node) in choices[setting]:
        return _instance(setting, node, choices)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{ast.unparse(node)} is no number, list or quoted text. Put text in quotes."
        ) from error
