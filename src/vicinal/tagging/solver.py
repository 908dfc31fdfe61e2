"""The dual of maximum margin regression: one variable a sample, however many tags there are."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold

from vicinal.errors import InputError
from vicinal.kernels.margins import multiply_rows, sweep_features, sweep_matrix
from vicinal.progress import report
from vicinal.tagging.hierarchy import Hierarchy
from vicinal.tagging.kernel import Basis, Expansion, Kernel

# The augmented Lagrangian's penalty, relative to the kernel's mean diagonal. It amounts to adding
# that constant to the kernel.
_PENALTY = 0.3
_ROWS = 256
_MOST_LANDMARKS = 2048
_FOLDS = 10
_MANY_ROWS = 5000  # beyond this, five folds are enough
_ENOUGH_HELD_OUT = 10_000


class OutputKernel:
    """ψ for each sample: the sparse ``vectors`` (n, n_outputs), centered and normalized.

    ``kinds`` (n,) numbers the distinct ones, and ``firsts`` has a sample of each.
    """

    def __init__(self, vectors: sparse.csr_array) -> None:
        self.vectors = vectors.astype(np.float32)
        self.mean = np.asarray(vectors.mean(axis=0, dtype=np.float64), np.float32)
        self.psi = self.vectors.toarray()
        self.kinds = pd.factorize(np.array([row.tobytes() for row in self.psi], object))[0]
        self.firsts = np.unique(self.kinds, return_index=True)[1]
        self.psi -= self.mean
        lengths = np.sqrt(np.einsum("ij,ij->i", self.psi, self.psi))
        self.scales = np.where(lengths > 1e-6, 1 / np.maximum(lengths, 1e-6), 0).astype(np.float32)
        self.psi *= self.scales[:, None]

    @classmethod
    def of(cls, indicator: NDArray, hierarchy: Hierarchy | None, embedding: Any) -> "OutputKernel":
        """A set of tags is the sum of its most specific ones' vectors."""
        if hierarchy is None:
            return cls(sparse.csr_array(indicator))
        tags = sparse.csr_array(hierarchy.most_specific(indicator))
        return cls(tags @ sparse.csr_array(hierarchy.embedding(*embedding)))


@dataclass(frozen=True, eq=False)
class Solution:
    """The dual variables (n,) and the bias (n_outputs,), and how the solver ended."""

    alpha: NDArray
    bias: NDArray
    sweeps: int
    converged: bool


class Dual:
    """Maximizes Σα − ½αᵀ(Kx ∘ Ky)α. With a ``penalty``, also holds Σαψ at zero, for a bias."""

    def __init__(self, outputs: OutputKernel, penalty: float) -> None:
        self.outputs, self.penalty = outputs, penalty

    def solve(
        self, upper: NDArray, tol: float, max_sweeps: int, seed: int, start: NDArray | None = None
    ) -> Solution:
        """Solve for 0 ≤ α ≤ ``upper`` (n,). An upper bound of zero leaves a sample out."""
        psi, rng = self.outputs.psi, np.random.default_rng(seed)
        alpha = np.zeros(len(psi)) if start is None else np.minimum(start, upper)
        state, used = self._state(alpha), np.flatnonzero(upper)
        bias, goals = np.zeros(psi.shape[1]), np.ones(len(psi))
        enough = 0.5  # the bias moves once the sweeps are well ahead of its last step
        for sweep in range(1, max_sweeps + 1):
            worst = self._sweep(goals, upper, rng.permutation(used), tol, alpha, state)
            if self.penalty and worst <= max(enough, tol):
                change = self.penalty * (alpha @ psi)
                bias += change
                step = float(np.linalg.norm(change))
                goals, worst, enough = 1 - psi @ bias, max(worst, step), min(enough, step / 2)
            if worst <= tol:
                return Solution(alpha, bias, sweep, True)
        return Solution(alpha, bias, max_sweeps, False)

    def _state(self, alpha: NDArray) -> NDArray:
        raise NotImplementedError

    def _sweep(
        self,
        goals: NDArray,
        upper: NDArray,
        order: NDArray,
        tol: float,
        alpha: NDArray,
        state: NDArray,
    ) -> float:
        raise NotImplementedError


class MatrixDual(Dual):
    """For a ``kernel`` matrix (n, n) of float32, which it overwrites."""

    def __init__(self, kernel: NDArray, outputs: OutputKernel, bias: bool) -> None:
        super().__init__(outputs, bias * _PENALTY * (float(kernel.diagonal().mean()) or 1))
        if bias:
            kernel += self.penalty
        # Samples with the same tags share their row of Ky.
        for start in range(0, len(outputs.firsts), _ROWS):
            shared = outputs.psi[outputs.firsts[start : start + _ROWS]] @ outputs.psi.T
            multiply_rows(kernel, shared, outputs.kinds - start)
        self.q = kernel

    def _state(self, alpha: NDArray) -> NDArray:
        return (self.q @ alpha.astype(np.float32)).astype(float) if alpha.any() else alpha.copy()

    def _sweep(
        self,
        goals: NDArray,
        upper: NDArray,
        order: NDArray,
        tol: float,
        alpha: NDArray,
        state: NDArray,
    ) -> float:
        return sweep_matrix(self.q, goals, upper, order, tol / 2, alpha, state)


class FeatureDual(Dual):
    """For explicit ``features`` (n, m), whose last column it takes for the bias.

    With ψ = c·(v − μ) for a sparse v, W is V − μuᵀ. Keeping V, u and g = Wᵀμ makes a step cost as
    much as the sample's own tags, not all of them.
    """

    def __init__(self, features: NDArray, outputs: OutputKernel, bias: bool) -> None:
        features[:, -1] = 0
        squares = np.einsum("ij,ij->i", features, features).astype(np.float64)
        super().__init__(outputs, bias * _PENALTY * (float(squares.mean()) or 1))
        features[:, -1] = np.sqrt(self.penalty)
        self.features, self.curvatures = features, squares + self.penalty
        vectors, mean, ones = outputs.vectors, outputs.mean, np.ones(len(features))
        along = vectors @ mean
        n, starts = len(features), vectors.indptr
        # Both get the columns u and g, even where a factor is zero, so they share one pattern.
        ends = np.repeat(starts[1:], 2)
        starts = (starts + 2 * np.arange(n + 1)).astype(np.int64)
        rows = np.insert(vectors.indices, ends, np.tile([len(mean), len(mean) + 1], n))
        reads, writes = (
            np.insert(vectors.data, ends, np.column_stack(pair).ravel())
            * np.repeat(outputs.scales, np.diff(starts))
            for pair in ((-along, -ones), (ones, along - mean @ mean))
        )
        self.reads = starts, rows.astype(np.int64), reads
        self.writes = sparse.csr_array((writes, rows, starts), shape=(n, len(mean) + 2))

    def _state(self, alpha: NDArray) -> NDArray:
        return np.ascontiguousarray((self.writes.T * alpha.astype(np.float32)) @ self.features)

    def _sweep(
        self,
        goals: NDArray,
        upper: NDArray,
        order: NDArray,
        tol: float,
        alpha: NDArray,
        state: NDArray,
    ) -> float:
        given = self.features, self.reads, self.writes.data, self.curvatures
        return sweep_features(*given, goals, upper, order, alpha, state)


def held_out_rows(n: int, groups: Any, seed: int, count: int = _FOLDS) -> list[NDArray]:
    """Return the rows of each fold, but only as many folds as a decoder needs."""
    count = min(count, 5) if n > _MANY_ROWS else count
    if groups is None:
        splitter = KFold(min(count, n), shuffle=True, random_state=seed)
    elif (n_groups := len(np.unique(groups))) < 2:
        raise InputError("There is only one group, so none can be held out. Leave the groups out.")
    else:
        splitter = GroupKFold(min(count, n_groups))
    folds = [held for _, held in splitter.split(np.empty(n), groups=groups)]
    return folds[: np.searchsorted(np.cumsum([len(held) for held in folds]), _ENOUGH_HELD_OUT) + 1]


class Fit(NamedTuple):
    """A regression on all rows, and the outputs of the folds' rows, in the order of the folds."""

    expansion: Expansion
    solution: Solution
    held_out: NDArray


@dataclass(frozen=True)
class Solver:
    """The settings of `MaxMarginRegression` that aren't the kernel's."""

    C: float = 1.0
    bias: bool = False
    normalize: bool = True
    memory: int = 2**30
    tol: float = 0.01
    max_iter: int = 1000
    seed: int = 0

    def is_exact(self, n: int) -> bool:
        return 4 * n * n <= self.memory

    def basis(self, table: NDArray, kernel: Kernel) -> Basis:
        """Return all rows if their matrix fits the memory, and else landmarks whose features do."""
        n, centered = len(table), self.normalize or kernel.name == "gaussian"
        if kernel.name == "precomputed":
            return Basis(np.zeros(1), np.zeros((n, 1), np.float32))
        if self.is_exact(n):
            return Basis.of(table, centered)
        # With the column for the bias, that makes a multiple of 16.
        count = max(min(self.memory // (4 * n), _MOST_LANDMARKS) // 16, 1) * 16 - 1
        chosen = np.random.default_rng(self.seed).choice(n, min(count, n - 1), replace=False)
        return Basis.of(table[chosen], centered)

    def fit(
        self,
        table: NDArray,
        outputs: OutputKernel,
        kernel: Kernel,
        basis: Basis,
        folds: Sequence[NDArray],
    ) -> Fit:
        task = f"Solving, {kernel.name} kernel"
        report(task, 0, len(folds) + 1)
        given = kernel.name == "precomputed"
        products = table.astype(np.float32) if given else basis.products()
        matrix, means = kernel.matrix(products, self.normalize)
        dual: Dual
        if len(matrix) == len(table):
            dual = MatrixDual(matrix, outputs, self.bias)
        else:
            whitening = _inverse_root(matrix)
            into_features = Expansion(kernel, means, whitening, np.zeros(1, np.float32))
            dual = FeatureDual(basis.apply(into_features, table, np.float32), outputs, self.bias)

        def expansion(solution: Solution) -> Expansion:
            coefficients = outputs.psi * solution.alpha.astype(np.float32)[:, None]
            if isinstance(dual, FeatureDual):
                coefficients = whitening @ (dual.features.T @ coefficients)
            return Expansion(kernel, means, coefficients, solution.bias)

        held_out, solution = [outputs.psi[:0]], None
        for done, held in enumerate(folds, 1):
            solution = self.solve(dual, held, solution)
            held_out.append(basis.apply(expansion(solution), table[held], np.float32))
            report(task, done, len(folds) + 1)
        solution = self.solve(dual, np.zeros(0, int), solution)
        report(task, len(folds) + 1, len(folds) + 1)
        if not solution.converged:
            warnings.warn(
                f"The solver didn't converge in {self.max_iter} sweeps. Lower C, scale the "
                "columns, or raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return Fit(expansion(solution), solution, np.concatenate(held_out))

    def solve(self, dual: Dual, left_out: NDArray, last: Solution | None) -> Solution:
        upper = np.full(len(dual.outputs.psi), self.C)
        upper[left_out] = 0
        start = None if last is None else last.alpha
        return dual.solve(upper, self.tol, self.max_iter, self.seed, start)


def _inverse_root(matrix: NDArray) -> NDArray:
    """Return T with Tᵀ·matrix·T = I, padded by zero columns to a multiple of 16, one at least."""
    values, vectors = np.linalg.eigh(matrix.astype(np.float64))
    kept = values > max(1e-6 * values[-1], 1e-30)
    root = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
    return np.pad(root, [(0, 0), (0, 16 - root.shape[1] % 16)])
