"""Maximum margin regression, and the pre-images that turn its outputs back into tags."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils import Tags, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.metrics.tags import with_ancestors
from vicinal.settings import choice, is_auto, number, numbers, seed_of, whole_number
from vicinal.tagging.hierarchy import Hierarchy, encode_tags
from vicinal.tagging.kernel import Basis, Expansion, Kernel, row_blocks, squared_lengths
from vicinal.tagging.solver import EMBEDDING, DualSolution, EmbeddedTargets, Solver

PREIMAGES = ("learned", "nearest")
_GAUSSIAN_WIDTH = 0.6
_MANY_ROWS = 5000  # beyond this, five folds are enough
_ENOUGH_HELD_OUT = 10_000
# The settings of the learned pre-image.
_LANDMARKS = 1500
_WIDTH = 0.7
_RIDGES = (0.1, 0.5, 2.5)
_MOST_CELLS = 200_000
_THRESHOLDS = 0.1, 0.6


@dataclass(eq=False, repr=False, kw_only=True)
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

    kernel: str = "gaussian"
    sigma: float | str = "auto"
    degree: int = 3
    C: float = 1.0
    bias: bool = False
    normalize: bool = True
    hierarchy: Hierarchy | None = None
    embedding: Sequence[float] = EMBEDDING
    preimage: str = "learned"
    memory: int = 2**30
    tol: float = 0.01
    max_iter: int = 1000
    random_state: Any = 0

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
        solver = Solver(
            number("C", self.C, 1e-12),
            bool(self.bias),
            bool(self.normalize),
            int(number("memory", self.memory, 1)),
            number("tol", self.tol, 1e-12),
            whole_number("max_iter", self.max_iter, 1),
            seed_of(self.random_state),
        )
        learned = choice("preimage", self.preimage, PREIMAGES) == "learned"
        targets = EmbeddedTargets(indicator, self._tree, embedding)
        folds = held_out_rows(len(table), None, solver.seed) if learned else []
        self._regression, solution, _ = fit_regression(
            table, targets, [self._kernel(table)], solver, folds, learned
        )
        self.dual_coef_, self.intercept_ = solution.alpha, solution.bias
        self.n_iter_ = solution.sweeps
        return self

    def _encode(self, y: Any) -> NDArray:
        """Return the indicator (n, n_classes), and remember which form ``y`` had."""
        self._tree, self._indicator_type = None, None
        if self.hierarchy is not None or _are_sets(y):
            self._tree, labeled, indicator = encode_tags(y, self.hierarchy)
            if not labeled.all():
                raise InputError("Some rows are unlabeled. Leave them out, or use Tagger.")
            self.classes_ = np.array(self._tree.nodes)
            return indicator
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


@saved_as("regression")
@dataclass(frozen=True, eq=False)
class FittedRegression:
    """Kernel regressions, and the pre-image that reads all of their outputs.

    Each of the ``bases`` has a list of ``expansions``, one for each kernel. ``parents`` (n_tags,)
    is the index of each tag's parent, or −1.
    """

    bases: list[Basis]
    expansions: list[list[Expansion]]
    preimage: "NearestPreimage | LearnedPreimage"
    parents: NDArray
    decision: "TagThreshold"

    def outputs(self, table: NDArray) -> list[NDArray]:
        pairs = zip(self.bases, self.expansions, strict=True)
        return [basis.apply(each, table) for basis, its in pairs for each in its]

    def probabilities(self, table: NDArray) -> NDArray:
        return _below_parents(self.preimage.probabilities(self.outputs(table)), self.parents)


def fit_regression(
    table: NDArray,
    targets: EmbeddedTargets,
    kernels: Sequence[Kernel],
    solver: Solver,
    folds: Sequence[NDArray],
    learned: bool,
    decorrelated: Sequence[Kernel] = (),
) -> tuple[FittedRegression, DualSolution, float]:
    """Fit each kernel, and a pre-image that is ``learned`` from the folds or is the nearest.

    The ``decorrelated`` kernels see the columns with half of their correlation taken out. Return
    the regression, its first kernel's solution, and its out-of-fold micro-F1 (NaN without folds).
    """
    bases, kernels_by_basis = [solver.basis(table, kernels[0])], [kernels]
    if decorrelated:
        bases.append(bases[0].decorrelated())
        kernels_by_basis.append(decorrelated)
    expansions, solutions, held_out = [], [], []
    for basis, its_kernels in zip(bases, kernels_by_basis, strict=True):
        fits = [solver.fit(table, targets, kernel, basis, folds) for kernel in its_kernels]
        expansions.append([expansion for expansion, _, _ in fits])
        solutions += [solution for _, solution, _ in fits]
        held_out += [outputs for _, _, outputs in fits]
    truth = targets.indicator[np.concatenate([np.zeros(0, int), *folds])]
    tree = targets.hierarchy
    parents = np.full(truth.shape[1], -1) if tree is None else tree.parents
    preimage: NearestPreimage | LearnedPreimage
    if learned:
        # With very many rows there is only one fold, which is cut up again.
        cuts: Any = np.cumsum([len(held) for held in folds[:-1]]) if len(folds) > 1 else 5
        places = np.array_split(np.arange(len(truth)), cuts)
        preimage, probabilities = LearnedPreimage.fit(held_out, truth, places, solver.seed)
        decision = TagThreshold.tuned(_below_parents(probabilities, parents), truth)
        # The best threshold on a flat curve is noise. For true probabilities it is half the F1.
        ideal = micro_f1(truth, decision.tags(probabilities)) / 2
        tuned = float(np.clip(decision.threshold, *_THRESHOLDS))
        decision = replace(decision, threshold=(tuned + ideal) / 2)
    else:
        preimage, decision = NearestPreimage.fit(targets), TagThreshold(0.5, False)
        probabilities = preimage.probabilities(held_out) if folds else truth
    score = micro_f1(truth, decision.tags(probabilities)) if folds else np.nan
    return FittedRegression(bases, expansions, preimage, parents, decision), solutions[0], score


def held_out_rows(n: int, groups: NDArray | None, seed: int, count: int = 10) -> list[NDArray]:
    """Return the rows of each fold, but only as many folds as a learned pre-image needs."""
    count = min(count, 5) if n > _MANY_ROWS else count
    if groups is None:
        splitter = KFold(min(count, n), shuffle=True, random_state=seed)
    elif (n_groups := len(np.unique(groups))) < 2:
        raise InputError("There is only one group, so none can be held out. Leave the groups out.")
    else:
        splitter = GroupKFold(min(count, n_groups))
    folds = [held for _, held in splitter.split(np.empty(n), groups=groups)]
    return folds[: np.searchsorted(np.cumsum([len(held) for held in folds]), _ENOUGH_HELD_OUT) + 1]


@saved_as("nearest preimage")
@dataclass(frozen=True, eq=False)
class NearestPreimage:
    """Picks the training set of ``tags`` (k, n_tags) whose ``psi`` fits best, as published."""

    psi: NDArray
    tags: NDArray

    @classmethod
    def fit(cls, targets: EmbeddedTargets) -> Self:
        return cls(targets.psi[targets.firsts], targets.indicator[targets.firsts])

    def probabilities(self, outputs: list[NDArray]) -> NDArray:
        (only,) = outputs
        blocks = row_blocks(len(only), len(self.psi))
        best = [(only[rows] @ self.psi.T).argmax(axis=1) for rows in blocks]
        return self.tags[np.concatenate(best)].astype(float)


@saved_as("learned preimage")
@dataclass(frozen=True, eq=False)
class LearnedPreimage:
    """A kernel ridge regression from `directions` to all tags' log-odds, in one solve."""

    basis: Basis
    expansion: Expansion

    @classmethod
    def fit(
        cls, outputs: list[NDArray], indicator: NDArray, folds: Sequence[NDArray], seed: int
    ) -> tuple[Self, NDArray]:
        """Return the pre-image, and each row's out-of-fold probabilities."""
        inputs, rng = directions(outputs), np.random.default_rng(seed)
        basis = Basis.of(inputs[rng.permutation(len(inputs))[:_LANDMARKS]], centered=True)
        radius = float(np.sqrt(squared_lengths(basis.rows).mean()))
        kernel = Kernel("gaussian", max(_WIDTH * radius, 1e-3))
        values = np.vstack([each for _, each in basis.blocks(inputs, kernel, None, np.float32)])
        penalty = kernel.matrix(basis.products(), False)[0] + 1e-3 * np.eye(len(basis.rows))
        shares = indicator.mean(axis=0)
        weights, held_out = ridge(
            values, indicator - shares, [by * penalty for by in _RIDGES], folds
        )
        slope, offset = _log_odds_line(held_out + shares, indicator, rng)
        expansion = Expansion(kernel, None, slope * weights, slope * shares + offset)
        return cls(basis, expansion), expit(slope * held_out + expansion.intercept)

    def probabilities(self, outputs: list[NDArray]) -> NDArray:
        return expit(self.basis.apply(self.expansion, directions(outputs)))


@saved_as("tag decision")
@dataclass(frozen=True, eq=False)
class TagThreshold:
    """A tag is given above ``threshold``; with ``at_least_one``, the likeliest one always is."""

    threshold: float
    at_least_one: bool

    @classmethod
    def tuned(cls, scores: NDArray, truth: NDArray) -> Self:
        """Return the threshold with the best micro-F1, smoothed over nearby thresholds."""
        shares = np.clip(truth.mean() * np.linspace(0.6, 1.5, 19), 0, 1)
        some = scores[:: max(scores.size // 500_000, 1)]
        options = [
            cls(float(t), bool(truth.any(axis=1).all())) for t in np.quantile(some, 1 - shares)
        ]
        f1 = [micro_f1(truth, option.tags(scores)) for option in options]
        smoothed = np.convolve(np.pad(f1, 1, "edge"), [1, 2, 1], "valid")
        return options[int(smoothed.argmax())]

    def tags(self, scores: NDArray) -> NDArray:
        chosen = scores > self.threshold
        if self.at_least_one:
            # Among equals the first is the ancestor, so a child never comes without it.
            chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
        return chosen


def directions(outputs: list[NDArray]) -> NDArray:
    """Join several regressions' outputs, each at unit length.

    An output's length says only how near the training rows are, and spans many powers of ten.
    """
    pieces = [each.astype(np.float64) for each in outputs]
    return np.hstack([p / np.sqrt(squared_lengths(p) + 1e-200)[:, None] for p in pieces])


def ridge(
    inputs: NDArray, targets: NDArray, penalties: Sequence[NDArray], folds: Sequence[NDArray]
) -> tuple[NDArray, NDArray]:
    """Return the weights for all rows, and each fold's predictions from the other folds.

    It uses the one of the ``penalties`` that gives those predictions the least squared error.
    """
    inputs, held_out = inputs.astype(np.float64), np.empty((len(penalties), *targets.shape))
    gram, moments = inputs.T @ inputs, inputs.T @ targets
    for held in folds:
        own = inputs[held]
        others, wanted = gram - own.T @ own, moments - own.T @ targets[held]
        for out, penalty in zip(held_out, penalties, strict=True):
            out[held] = own @ np.linalg.solve(others + penalty, wanted)
    best = int(np.argmin([np.square(each - targets).sum() for each in held_out]))
    return np.linalg.solve(gram + penalties[best], moments), held_out[best]


def _log_odds_line(
    scores: NDArray, truth: NDArray, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the slope and offset from scores to log-odds. Sharing them suits rare tags too."""
    cells = rng.choice(truth.size, min(truth.size, _MOST_CELLS), replace=False)
    # A sure yes and a sure no keep the line defined where the cells show only one of them.
    x, y = np.append(scores.ravel()[cells], [0, 1]), np.append(truth.ravel()[cells], [False, True])
    line = LogisticRegression(C=10).fit(x[:, None], y)
    slope = max(float(line.coef_[0, 0]), 1.0)  # on a handful of rows, it may even come out negative
    return slope, float(line.intercept_[0] + (line.coef_[0, 0] - slope) * x.mean())


def micro_f1(truth: NDArray, predicted: NDArray) -> float:
    total = np.count_nonzero(truth) + np.count_nonzero(predicted)
    return float(2 * np.count_nonzero(truth & predicted) / total) if total else 1.0


def _below_parents(probabilities: NDArray, parents: NDArray) -> NDArray:
    """Lower, in place, each tag's probabilities to at most its parent's."""
    for node in np.flatnonzero(parents >= 0):  # each parent comes before its children
        own = probabilities[:, node]
        np.minimum(own, probabilities[:, parents[node]], out=own)
    return probabilities


def _are_sets(y: Any) -> bool:
    return np.iterable(y) and not sparse.issparse(y) and any(isinstance(each, Set) for each in y)
