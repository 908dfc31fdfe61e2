"""A user's own ``LGBMClassifier``, whose trees run on our kernel. Vicinal doesn't need LightGBM."""

import sys
from typing import Any, Self

import numpy as np

from vicinal.archive.names import NAMES, SavedName
from vicinal.errors import MissingDependencyError
from vicinal.learners.forest import Forest, Tree, in_preorder

# The starts of the settings, and of their aliases, that need the columns' own values, or that
# change what a tree or its sum means.
_UNUSUAL = ("linear_tree", "zero_as", "sigmoid", "cat", "app", "loss", "objective_", "forced")


def is_plain_lightgbm(classifier: Any) -> bool:
    """Tell whether it is an LGBMClassifier that is set up as a plain sum of thresholded trees."""
    kind = type(classifier)
    if (kind.__module__, kind.__name__) != ("lightgbm.sklearn", "LGBMClassifier"):
        return False
    settings = classifier.get_params()
    modes = {str(value).lower() for name, value in settings.items() if name.startswith("boost")}
    return (
        settings["objective"] in (None, "binary", "multiclass")
        and modes.isdisjoint({"rf", "random_forest"})
        and not any(name.startswith(_UNUSUAL) for name in settings)
    )


def has_own_objective(classifier: Any) -> bool:
    """Tell whether it is LightGBM with a function for a loss, whose `predict_proba` is margins."""
    kind = getattr(sys.modules.get("lightgbm"), "LGBMClassifier", ())
    return isinstance(classifier, kind) and callable(classifier.objective)


def forest_from_booster(booster: Any) -> Forest:
    """Convert a booster that was fitted to byte columns with plain numeric splits."""
    # The text form is many times quicker to read than `dump_model`'s nested JSON.
    text = booster.model_to_string().partition("\nend of trees")[0]
    trees = [_tree(block) for block in text.split("\nTree=")[1:]]
    return Forest.of(trees, booster.num_model_per_iteration(), boosted=True)


def _tree(block: str) -> Tree:
    fields = dict(line.split("=", 1) for line in block.splitlines() if "=" in line)

    def numbers(name: str, dtype: type) -> Any:
        return np.array(fields[name].split(), dtype)

    left, right = numbers("left_child", int).tolist(), numbers("right_child", int).tolist()
    splits, lefts, leaves = in_preorder(left, right, root=0 if left else ~0)
    return (
        numbers("split_feature", int)[splits],
        numbers("threshold", float)[splits],
        np.array(lefts, int),
        numbers("leaf_value", float)[leaves, None],
    )


class LGBMClassifier:
    """Keeps the settings of LightGBM's class where that can't be imported.

    A model that names it then still opens and predicts, since its trees are stored as arrays.
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.settings)

    def set_params(self, **settings: Any) -> Self:
        self.settings |= settings
        return self

    def fit(self, *_: Any, **__: Any) -> Self:
        raise MissingDependencyError(
            "LGBMClassifier needs LightGBM: run `pip install lightgbm`, and on macOS also "
            "`brew install libomp`. Or leave out the classifier, to use Vicinal's own trees."
        )

    predict = fit


def _classifier() -> type:
    try:
        import lightgbm
    except (ImportError, OSError):  # The latter is for a missing OpenMP.
        return LGBMClassifier
    return lightgbm.LGBMClassifier


# Not through `saved_as`, since LightGBM is slow to import.
NAMES["LGBMClassifier"] = SavedName("LGBMClassifier", "LGBMClassifier", _classifier)
