"""The thesis's classifiers. They run on the fast path, in a labeler or on their own."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.workspace import workspace
from vicinal.learners.codes import CodeLearner
from vicinal.learners.estimators import ClassifierLearner
from vicinal.learners.learner import Examples, Learner
from vicinal.learners.stumps import Stumps
from vicinal.settings import number, whole_number

_EPSILON = 1e-3
_FLOATS: dict[str, Any] = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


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
        A stage that follows this last decoding can do far worse with one seed than with another.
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
