"""Loading LightGBM, and reading its trees."""

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import NAMES, SavedName
from vicinal.errors import MissingDependencyError
from vicinal.learners.forest import Forest, Tree, in_preorder

# The starts of the settings, and of their aliases, that need the columns' own values, or that
# change what a tree or its sum means.
_UNUSUAL = ("linear_tree", "zero_as", "sigmoid", "cat", "app", "loss", "objective_", "forced")

ROWS_TO_BIN = 10_000
# With these, a split is a plain comparison of a byte, and a fit is repeatable.
BYTE_COLUMNS = {
    "min_data_in_bin": 1,
    "bin_construct_sample_cnt": ROWS_TO_BIN,
    "feature_pre_filter": False,
    "is_enable_sparse": False,
    "enable_bundle": False,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def import_lightgbm() -> ModuleType:
    """Import it late: predicting doesn't need it, and it fails where OpenMP is missing."""
    try:
        import lightgbm
    except OSError as error:
        raise MissingDependencyError(
            f"LightGBM could not be loaded ({error}). It needs OpenMP: run `brew install libomp` "
            "on macOS, or install libgomp1 on Linux."
        ) from error
    return lightgbm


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


def forest_from_booster(
    booster: Any, first: Sequence[Tree] = (), columns: NDArray | None = None
) -> Forest:
    """Convert a booster that was fitted to these byte ``columns`` with plain numeric splits."""
    # The text form is many times quicker to read than `dump_model`'s nested JSON.
    text = booster.model_to_string().partition("\nend of trees")[0]
    trees = [_tree(block) for block in text.split("\nTree=")[1:]]
    if columns is not None:
        trees = [(columns[tree[0]], *tree[1:]) for tree in trees]
    return Forest.of([*first, *trees], booster.num_model_per_iteration(), boosted=True)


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


# Not through `saved_as`, since LightGBM is slow to import.
NAMES["LGBMClassifier"] = SavedName(
    "LGBMClassifier", "LGBMClassifier", lambda: import_lightgbm().LGBMClassifier
)
