"""A learner of copies of any scikit-learn classifier."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from vicinal.errors import InputError
from vicinal.lattice.planes import Tile
from vicinal.learners.fitted import Foreign, Model, present
from vicinal.learners.learner import Examples, Learner, Trainer
from vicinal.learners.lightgbm import forest_from_booster, is_plain_lightgbm
from vicinal.learners.sklearn_trees import TREE_CLASSIFIERS, forest_from_sklearn

_CHECKED_ROWS = 256
_TOLERANCE = 1e-4


class ClassifierLearner(Learner):
    """Fits copies of a scikit-learn classifier."""

    def __init__(self, classifier: Any, seed: int) -> None:
        complete = all(hasattr(classifier, name) for name in ("fit", "predict", "get_params"))
        if isinstance(classifier, type) or not complete or _is_regressor(classifier):
            raise InputError(
                f"classifier must be a scikit-learn classifier, such as RandomForestClassifier(), "
                f"not {classifier!r}."
            )
        self.classifier, self.seed = classifier, seed
        self.name = type(classifier).__name__
        self.quantized = type(classifier) in TREE_CLASSIFIERS or is_plain_lightgbm(classifier)

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        def train(rows: NDArray, codes: NDArray, threads: int) -> Model:
            estimator = self.copy_for(examples.classes[np.unique(examples.codes[rows])], threads)
            matrix = examples.columns.take(rows, axis=1).T.astype(np.float32, copy=False)
            given = matrix if self.quantized else present(matrix, examples.presenter)
            weights = {}
            if examples.weights is not None:
                weights = {_weight_parameter(estimator): examples.weights[rows]}
            estimator.fit(given, codes, **weights)
            if self.quantized:
                return _converted(estimator, matrix)
            if not hasattr(estimator, "classes_"):
                raise InputError(f"{self.name}.fit must set classes_, as scikit-learn's do.")
            sharpness = _sharpness(estimator, given)
            return Foreign(estimator, matrix.shape[1], examples.presenter, sharpness)

        return train

    def copy_for(self, classes: NDArray, threads: int) -> Any:
        """Clone it, seed it if it has no seed, and put its class weights in terms of codes."""
        estimator = clone(self.classifier)
        changes: dict[str, Any] = {}
        for name, value in estimator.get_params().items():
            setting = name.rpartition("__")[2]
            if setting == "random_state" and value is None:
                changes[name] = self.seed
            elif setting == "class_weight" and isinstance(value, Mapping):
                changes[name] = {code: value.get(c, 1.0) for code, c in enumerate(classes.tolist())}
            elif name == "n_jobs" and self.quantized:
                changes[name] = threads
        if is_plain_lightgbm(estimator):
            repeatable = {"deterministic": True, "force_col_wise": True, "force_row_wise": False}
            changes |= {"verbosity": -1, **repeatable}
        return estimator.set_params(**changes)


def _converted(estimator: Any, matrix: NDArray) -> Model:
    """Return its trees if they give its own answers on a sample of ``matrix``, or else itself."""
    rows = matrix[:: -(-len(matrix) // _CHECKED_ROWS)]
    # Shuffled columns reach branches that no training row does.
    rows = np.concatenate([rows, np.random.default_rng(0).permuted(rows, axis=0)])
    if "n_jobs" in estimator.get_params():
        estimator.set_params(n_jobs=1)  # From here on it runs in the pool's threads.
    columns = np.ascontiguousarray(rows.T, np.uint8)
    with suppress(ValueError):  # trees that the kernel can't run
        if type(estimator) in TREE_CLASSIFIERS:
            forest = forest_from_sklearn(estimator)
        else:
            forest = forest_from_booster(estimator.booster_)
        ours = forest.probabilities(Tile.of_columns(columns[forest.columns]))
        if np.allclose(ours.T, estimator.predict_proba(rows), rtol=0, atol=_TOLERANCE):
            return forest
    return Foreign(estimator, matrix.shape[1], None)


def _is_regressor(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)


def _weight_parameter(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    # Meta-estimators take weights among their keyword arguments.
    if any(has_fit_parameter(estimator, n) for n in ("sample_weight", "params", "fit_params")):
        return "sample_weight"
    raise InputError(
        f"{type(estimator).__name__} takes no sample weights. Leave out class_weight and "
        "sample_weight, or choose another classifier."
    )


def _sharpness(estimator: Any, rows: Any) -> float:
    """Scale margins so that a typical one means odds of about seven to one."""
    if hasattr(estimator, "predict_proba") or not hasattr(estimator, "decision_function"):
        return 1.0
    margins = np.asarray(estimator.decision_function(rows[:: max(len(rows) // 2000, 1)]))
    if margins.ndim == 2:
        ordered = np.sort(margins, axis=1)
        margins = ordered[:, -1] - ordered[:, -2]
    return 2 / (float(np.abs(margins).mean()) or 1.0)
