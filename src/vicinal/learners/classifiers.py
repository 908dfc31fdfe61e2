"""Classifiers with scikit-learn's interface: the thesis's own, and a learner of anyone else's."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_regressor
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.lattice.planes import Quantizer, Tile
from vicinal.lattice.workspace import workspace
from vicinal.learners.boosting import Boosting
from vicinal.learners.codes import CodeLearner, Stumps
from vicinal.learners.forest import forest_from_sklearn
from vicinal.learners.learner import (
    Examples,
    ForeignClassifier,
    Learner,
    RowClassifier,
    Trainer,
    present,
)
from vicinal.learners.lightgbm import forest_from_booster, is_plain_lightgbm
from vicinal.settings import number, whole_number

# These run on our own kernel, and a model file holds their settings.
TREE_CLASSIFIERS = (
    RandomForestClassifier,
    ExtraTreesClassifier,
    DecisionTreeClassifier,
    ExtraTreeClassifier,
)
for _kind in TREE_CLASSIFIERS:
    saved_as(_kind.__name__)(_kind)

_CHECKED_ROWS = 256
_TOLERANCE = 1e-4
_EPSILON = 1e-3
_FLOATS: dict[str, Any] = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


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
        def train(rows: NDArray, codes: NDArray, threads: int) -> RowClassifier:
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
            return ForeignClassifier(estimator, matrix.shape[1], examples.presenter, sharpness)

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


def _converted(estimator: Any, matrix: NDArray) -> RowClassifier:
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
    return ForeignClassifier(estimator, matrix.shape[1], None)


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


def learner_for(classifier: Any, seed: int) -> Learner:
    if type(classifier) in (AdaBoost, OutputCodes):  # a subclass may fit in its own way
        return classifier._learner(seed)
    return ClassifierLearner(classifier, seed)


class _Classifier(ClassifierMixin, BaseEstimator):
    def _learner(self, seed: int) -> Learner:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from independent rows ``X`` (n, n_columns) and their labels ``y`` (n,)."""
        learner = self._learner(0)
        table, labels = validate_data(self, X, y, **_FLOATS)
        check_classification_targets(labels)
        weights = None
        if sample_weight is not None:
            weights = column_or_1d(sample_weight, dtype=np.float64)
            check_consistent_length(labels, weights)
            if not (weights.any() and (weights >= 0).all()):
                raise InputError("sample_weight must not be negative, or all zero.")
            table, labels, weights = (each[weights > 0] for each in (table, labels, weights))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self._quantizer = Quantizer.fit(table.T, tabular=True) if learner.quantized else None
        examples = Examples(self._columns(table), codes, weights, self.classes_, None)
        with workspace(1) as work:
            (self._fitted,) = learner.fit(examples, [np.arange(len(codes))], work, "")
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the probabilities (n, n_classes), scaled to add up to one."""
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, **_FLOATS)
        found = self._fitted.probabilities_of(self._columns(table), np.arange(len(table)))
        return (found / found.sum(axis=0, dtype=np.float64)).T

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's likeliest class (n,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _columns(self, table: NDArray) -> NDArray:
        columns = np.array(table.T, order="C")
        return columns if self._quantizer is None else self._quantizer.codes(columns)


class BoostedTrees(_Classifier):
    """The default learner as a classifier of rows, for the baselines."""

    def __init__(self, random_state: int | None = None) -> None:
        self.random_state = random_state

    def _learner(self, seed: int) -> Learner:
        seed = seed if self.random_state is None else self.random_state
        return Boosting(seed, rounds=250, ample_rows=1, pace=10, thresholds="exact")


@saved_as("AdaBoost")
class AdaBoost(_Classifier):
    """Discrete AdaBoost on stumps. More than two classes go through one-versus-one `OutputCodes`.

    Parameters
    ----------
    n_stumps : int, default=100
        It stops sooner at a stump that is perfect or useless.
    beta : float, default=2
        The margin m, the sum of the stumps' votes ½·ln((1 − error) / error), becomes the
        probability (1 + tanh(beta·m / 2)) / 2. With 2, that is what AdaBoost's loss implies.

    Examples
    --------
    >>> AdaBoost().fit([[0], [1], [2], [3]], list("aabb")).predict([[0.5], [9]]).tolist()
    ['a', 'b']
    """

    def __init__(self, n_stumps: int = 100, *, beta: float = 2.0) -> None:
        self.n_stumps = n_stumps
        self.beta = beta

    def _learner(self, seed: int) -> Learner:
        count = whole_number("n_stumps", self.n_stumps, 1, 100_000)
        stumps = Stumps(count, number("beta", self.beta, 1e-6, 1e6))
        return CodeLearner(stumps, "one-vs-one", "euclidean", _EPSILON)


@saved_as("OutputCodes")
class OutputCodes(_Classifier):
    """Many classes from two-class classifiers, by an error-correcting output code.

    Each column of the code M is a classifier, whose output X is twice its probability, less one.
    A class's probability is exp(−α·δ), for the distance δ from its row. A labeler passes these on
    as they are, though they don't add up to one. Two classes use the classifier directly.

    Parameters
    ----------
    classifier : scikit-learn classifier, optional
        By default, `AdaBoost`.
    code : {"one-vs-one", "one-vs-all", "tree"} or array-like of shape (n_classes, n_classifiers)
        "tree" splits the classes in two again and again, keeping similar ones together. A matrix
        holds −1, 0 (left out) and 1, with its rows in the order of the sorted classes.
    decoding : {"euclidean", "hamming", "loss-weighted"}, default="euclidean"
        δ² = Σ|M|·(M − X)²; or δ counts the classifiers that disagree; or δ = Σ w·(1 − M·X) / 2,
        where w is each classifier's training accuracy on that class, scaled to add up to one.
        With a tree, a stage that follows this last decoding varies widely with the seed, because
        the maps then carry what each classifier says of classes that it never learned.
    epsilon : float, default=0.001
        The probability at the largest possible distance, which sets α.
    """

    def __init__(
        self,
        classifier: Any = None,
        *,
        code: Any = "one-vs-one",
        decoding: str = "euclidean",
        epsilon: float = _EPSILON,
    ) -> None:
        self.classifier = classifier
        self.code = code
        self.decoding = decoding
        self.epsilon = epsilon

    def _learner(self, seed: int) -> Learner:
        binary = learner_for(AdaBoost() if self.classifier is None else self.classifier, seed)
        learner = CodeLearner(binary, self.code, self.decoding, self.epsilon)
        learner.name += " in output codes"
        return learner
