"""`MaxMarginRegression`: the method as a scikit-learn classifier."""

from collections.abc import Sequence, Set
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from vicinal.errors import InputError
from vicinal.metrics.tags import with_ancestors
from vicinal.settings import choice, is_auto, number, numbers, seed_of, whole_number
from vicinal.tagging.hierarchy import Hierarchy, TagTargets
from vicinal.tagging.kernel import Kernel
from vicinal.tagging.regression import PREIMAGES, train
from vicinal.tagging.solver import OutputKernel, Solver, held_out_rows

EMBEDDING = (0.0, 1.0, 0.5)
_GAUSSIAN_WIDTH = 0.6


class MaxMarginRegression(ClassifierMixin, BaseEstimator):
    """Classes, several labels or tags from a tree, with one dual variable a sample.

    It minimizes ½‖W‖² + C·Σξ subject to ⟨ψ(y), W·φ(x) + b⟩ ≥ 1 − ξ, where the outputs ψ are
    centered and of unit length.

    Parameters
    ----------
    kernel : {"gaussian", "polynomial", "linear", "precomputed"}, default="gaussian"
        exp(−‖a − b‖² / 2σ²), (1 + ⟨a, b⟩ / σ²)^degree or ⟨a, b⟩. With "precomputed", ``X`` holds
        the kernel against the training rows, and is used as it is.
    sigma : "auto" or float, default="auto"
        "auto" is the rows' root-mean-square distance from their mean, times 0.6 for "gaussian".
    degree : int, default=3
    C : float, default=1
    bias : bool, default=False
        Whether there is a b. With it, and without ``normalize``, two classes give an ordinary SVM.
    normalize : bool, default=True
        Center the columns, and center φ and give it unit length.
    hierarchy : Hierarchy, optional
        For sets of tags. By default it follows from their paths.
    embedding : (r, s, q), default=(0, 1, 0.5)
        For sets of tags; see `Hierarchy.embedding`.
    preimage : {"learned", "nearest"}, default="learned"
        A decoder that learns from out-of-fold outputs, which takes up to ten more solves; or the
        training output that fits best, as published.
    memory : int, default=2**30
        Bytes for the n × n matrix, which suffices for 16,384 rows. Past that, Nyström features of
        at most this size are solved in the primal.
    tol : float, default=0.01
        The largest violation of optimality at which to stop.
    max_iter : int, default=1000
        The most sweeps over the samples. It warns if they don't suffice.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, the indicator's column numbers, or every tag's path.
    dual_coef_ : ndarray of shape (n_samples,)
    intercept_ : ndarray of shape (n_classes,)
    n_iter_ : int

    Examples
    --------
    >>> X, y = [[0.0], [0.1], [5.0], [5.1]], [{"a/x"}, {"a/x"}, {"b"}, {"b"}]
    >>> MaxMarginRegression(preimage="nearest").fit(X, y).predict([[4.8], [0.3]])
    [{'b'}, {'a/x'}]
    """

    def __init__(
        self,
        *,
        kernel: str = "gaussian",
        sigma: float | str = "auto",
        degree: int = 3,
        C: float = 1.0,
        bias: bool = False,
        normalize: bool = True,
        hierarchy: Hierarchy | None = None,
        embedding: Sequence[float] = EMBEDDING,
        preimage: str = "learned",
        memory: int = 2**30,
        tol: float = 0.01,
        max_iter: int = 1000,
        random_state: Any = 0,
    ) -> None:
        self.kernel = kernel
        self.sigma = sigma
        self.degree = degree
        self.C = C
        self.bias = bias
        self.normalize = normalize
        self.hierarchy = hierarchy
        self.embedding = embedding
        self.preimage = preimage
        self.memory = memory
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def fit(self, X: ArrayLike, y: Any) -> Self:
        """Learn from rows ``X`` (n, n_columns).

        ``y`` is classes (n,), an indicator matrix (n, n_labels), or a set of tags for each row.
        `predict` answers in the same form.
        """
        if y is None:
            raise InputError(
                "MaxMarginRegression requires y to be passed, but the target y is None."
            )
        table = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
        if self.kernel == "precomputed" and table.shape[0] != table.shape[1]:
            raise InputError(f"A precomputed kernel must be square, not {table.shape}.")
        indicator = self._encode(y)
        check_consistent_length(table, indicator)
        if (indicator == indicator[0]).all():
            raise InputError("There is only one class, or one set of labels. Give at least two.")
        embedding = numbers("embedding", self.embedding, -1e6, 1e6)
        if len(embedding) != 3:
            raise InputError(f"embedding must be (r, s, q), not {self.embedding!r}.")
        solver = self._solver()
        learned = choice("preimage", self.preimage, PREIMAGES) == "learned"
        self._regression, solution, _ = train(
            table,
            indicator,
            OutputKernel.of(indicator, self._tree, embedding),
            np.full(len(self.classes_), -1) if self._tree is None else self._tree.parents,
            [self._kernel(table)],
            solver,
            held_out_rows(len(table), None, solver.seed) if learned else [],
            learned,
        )
        self.dual_coef_, self.intercept_ = solution.alpha, solution.bias
        self.n_iter_ = solution.sweeps
        return self

    def _encode(self, y: Any) -> NDArray:
        self._tree, self._indicator_type = None, None
        if self.hierarchy is not None or _are_sets(y):
            targets = TagTargets.of(y, self.hierarchy)
            if not targets.labeled.all():
                raise InputError("Some rows are unlabeled. Leave them out, or use Tagger.")
            self._tree, self.classes_ = targets.hierarchy, np.array(targets.hierarchy.nodes)
            return targets.indicator
        labels = check_array(y, accept_sparse=True, ensure_2d=False, dtype=None, input_name="y")
        labels = labels.toarray() if sparse.issparse(labels) else labels
        check_classification_targets(labels)
        if type_of_target(labels) == "multilabel-indicator":
            self._indicator_type, self.classes_ = labels.dtype, np.arange(labels.shape[1])
            return labels > 0
        self.classes_, codes = np.unique(column_or_1d(labels, warn=True), return_inverse=True)
        return codes[:, None] == np.arange(len(self.classes_))

    def _kernel(self, table: NDArray) -> Kernel:
        sigma: Any = self.sigma
        if is_auto(sigma):
            radius = float(np.sqrt(table.var(axis=0, dtype=np.float64).sum())) or 1.0
            sigma = radius * (_GAUSSIAN_WIDTH if self.kernel == "gaussian" else 1)
        return Kernel(self.kernel, sigma, self.degree)

    def _solver(self) -> Solver:
        return Solver(
            number("C", self.C, 1e-12),
            bool(self.bias),
            bool(self.normalize),
            int(number("memory", self.memory, 1)),
            number("tol", self.tol, 1e-12),
            whole_number("max_iter", self.max_iter, 1),
            seed_of(self.random_state),
        )

    def _table(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=[np.float64, np.float32])

    def project(self, X: ArrayLike) -> NDArray:
        """Return W·φ(x) + b, of shape (n, n_classes)."""
        table = self._table(X)
        return self._regression.outputs(table)[0]

    @available_if(lambda self: self.preimage == "learned")
    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the probabilities (n, n_classes). A tag's is never above its parent's."""
        table = self._table(X)
        probabilities = self._regression.probabilities(table)
        if self._tree is None and self._indicator_type is None:
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: ArrayLike) -> Any:
        """Return classes, an indicator matrix, or sets of the most specific tags."""
        table = self._table(X)
        probabilities = self._regression.probabilities(table)
        if self._tree is not None:
            return self._tree.tag_sets(self._regression.decision.tags(probabilities))
        if self._indicator_type is not None:
            return self._regression.decision.tags(probabilities).astype(self._indicator_type)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: ArrayLike, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose answer is right in full."""
        predicted = self.predict(X)
        if self._tree is None:
            return super().score(X, y, sample_weight)
        truth = (with_ancestors(self._tree.resolved(tags) or ()) for tags in y)
        right = [tags == with_ancestors(ours) for tags, ours in zip(truth, predicted, strict=True)]
        return float(np.average(np.array(right), weights=sample_weight))


def _are_sets(y: Any) -> bool:
    return np.iterable(y) and not sparse.issparse(y) and any(isinstance(each, Set) for each in y)
