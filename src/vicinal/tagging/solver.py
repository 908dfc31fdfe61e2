"""Solves the dual of maximum margin regression, which has one variable for each sample.

It maximizes Σα − ½αᵀ(Kx ∘ Ky)α for 0 ≤ α ≤ C, by coordinate ascent. A bias adds the constraint
Σαψ = 0, which an augmented Lagrangian enforces.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from vicinal.kernels.margins import multiply_rows, sweep_features, sweep_matrix
from vicinal.progress import report
from vicinal.tagging.hierarchy import Hierarchy
from vicinal.tagging.kernel import Basis, Expansion, Kernel, squared_lengths

EMBEDDING = (0.0, 1.0, 0.5)
# The augmented Lagrangian's penalty, relative to the kernel's mean diagonal. It amounts to adding
# that constant to the kernel.
_PENALTY = 0.3
_ROWS_AT_ONCE = 256
_MOST_LANDMARKS = 2048


class EmbeddedTargets:
    """The output ψ of each row of an ``indicator`` (n, n_tags).

    With a ``hierarchy``, a set of tags is the sum of the vectors of its most specific tags.
    ``vectors`` (n, n_tags) holds those sums, and ``psi`` holds them centered and at unit length.
    ``set_numbers`` (n,) numbers the distinct outputs, and ``firsts`` has the first row of each.
    """

    def __init__(
        self,
        indicator: NDArray,
        hierarchy: Hierarchy | None,
        embedding: Sequence[float] = EMBEDDING,
    ) -> None:
        self.indicator, self.hierarchy = indicator, hierarchy
        if hierarchy is None:
            vectors = sparse.csr_array(indicator)
        else:
            tags = sparse.csr_array(hierarchy.most_specific(indicator))
            vectors = tags @ sparse.csr_array(hierarchy.embedding(*embedding))
        self.vectors = vectors.astype(np.float32)
        self.mean = np.asarray(vectors.mean(axis=0, dtype=np.float64), np.float32)
        self.psi = self.vectors.toarray()
        self.set_numbers = pd.factorize(np.array([row.tobytes() for row in self.psi], object))[0]
        self.firsts = np.unique(self.set_numbers, return_index=True)[1]
        self.psi -= self.mean
        lengths = np.sqrt(squared_lengths(self.psi))
        self.scales = np.where(lengths > 1e-6, 1 / np.maximum(lengths, 1e-6), 0).astype(np.float32)
        self.psi *= self.scales[:, None]

    def weighted(self, alpha: NDArray) -> NDArray:
        return self.psi * alpha.astype(np.float32)[:, None]


class DualSolution(NamedTuple):
    """The dual variables (n,) and the bias (n_tags,), and how the solver ended."""

    alpha: NDArray
    bias: NDArray
    sweeps: int
    converged: bool


@dataclass(frozen=True)
class Solver:
    """The settings of `MaxMarginRegression` that aren't the kernel's, and the solver itself."""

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
        targets: EmbeddedTargets,
        kernel: Kernel,
        basis: Basis,
        folds: Sequence[NDArray],
    ) -> tuple[Expansion, DualSolution, NDArray]:
        """Return the regression on all rows, its solution, and the folds' out-of-fold outputs."""
        task = f"Solving, {kernel.name} kernel"
        report(task, 0, len(folds) + 1)
        products = table.astype(np.float32) if kernel.name == "precomputed" else basis.products()
        matrix, means = kernel.matrix(products, self.normalize)
        dual: MatrixDual | _FeatureDual
        if len(matrix) == len(table):
            dual = MatrixDual(matrix, targets, self.bias)
        else:
            whitening = _inverse_root(matrix)
            into_features = Expansion(kernel, means, whitening, np.zeros(1, np.float32))
            dual = _FeatureDual(basis.apply(into_features, table, np.float32), targets, self.bias)

        def expansion(solution: DualSolution) -> Expansion:
            coefficients = targets.weighted(solution.alpha)
            if isinstance(dual, _FeatureDual):
                coefficients = whitening @ (dual.features.T @ coefficients)
            return Expansion(kernel, means, coefficients, solution.bias)

        held_out, solution = [targets.psi[:0]], None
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
        return expansion(solution), solution, np.concatenate(held_out)

    def solve(
        self, dual: "MatrixDual | _FeatureDual", left_out: NDArray, last: DualSolution | None
    ) -> DualSolution:
        """Solve without the rows ``left_out``, starting from the ``last`` solution."""
        psi, rng = dual.psi, np.random.default_rng(self.seed)
        upper = np.full(len(psi), self.C)
        upper[left_out] = 0
        alpha = np.zeros(len(psi)) if last is None else np.minimum(last.alpha, upper)
        dual.start_from(alpha)
        used, bias, goals = np.flatnonzero(upper), np.zeros(psi.shape[1]), np.ones(len(psi))
        enough = 0.5  # the bias moves once the sweeps are well ahead of its last step
        for sweep in range(1, self.max_iter + 1):
            worst = dual.sweep(goals, upper, rng.permutation(used), self.tol)
            if dual.penalty and worst <= max(enough, self.tol):
                change = dual.penalty * (alpha @ psi)
                bias += change
                step = float(np.linalg.norm(change))
                goals, worst, enough = 1 - psi @ bias, max(worst, step), min(enough, step / 2)
            if worst <= self.tol:
                return DualSolution(alpha, bias, sweep, True)
        return DualSolution(alpha, bias, self.max_iter, False)


class MatrixDual:
    """The dual for a ``kernel`` matrix (n, n) of float32, which it overwrites with Kx ∘ Ky."""

    def __init__(self, kernel: NDArray, targets: EmbeddedTargets, bias: bool) -> None:
        self.psi, self._matrix = targets.psi, kernel
        self.penalty = _PENALTY * (float(kernel.diagonal().mean()) or 1) if bias else 0.0
        if bias:
            kernel += self.penalty
        # Samples with the same tags share their row of Ky.
        for start in range(0, len(targets.firsts), _ROWS_AT_ONCE):
            shared = self.psi[targets.firsts[start : start + _ROWS_AT_ONCE]] @ self.psi.T
            multiply_rows(kernel, shared, targets.set_numbers - start)

    def start_from(self, alpha: NDArray) -> None:
        """Take the variables that each `sweep` then changes in place."""
        self._alpha, self._margins = alpha, np.zeros(len(alpha))
        if alpha.any():
            self._margins[:] = self._matrix @ alpha.astype(np.float32)

    def sweep(self, goals: NDArray, upper: NDArray, order: NDArray, tol: float) -> float:
        """Update each variable once, and return the largest violation of optimality."""
        return sweep_matrix(self._matrix, goals, upper, order, tol / 2, self._alpha, self._margins)


class _FeatureDual:
    """The dual for explicit ``features`` (n, m), whose last column it takes for the bias.

    With ψ = c·(v − μ) for a sparse v, W is V − μuᵀ. Keeping V, u and g = Wᵀμ makes a step cost as
    much as the sample's own tags, not all of them.
    """

    def __init__(self, features: NDArray, targets: EmbeddedTargets, bias: bool) -> None:
        features[:, -1] = 0
        squares = squared_lengths(features).astype(np.float64)
        self.penalty = _PENALTY * (float(squares.mean()) or 1) if bias else 0.0
        features[:, -1] = np.sqrt(self.penalty)
        self.psi, self.features, self._curvatures = targets.psi, features, squares + self.penalty
        vectors, mean, n = targets.vectors, targets.mean, len(features)
        along, ones = vectors @ mean, np.ones(n)
        # Reads and writes both get the columns u and g, even where a factor is zero, so that they
        # share one sparsity pattern.
        ends = np.repeat(vectors.indptr[1:], 2)
        starts = (vectors.indptr + 2 * np.arange(n + 1)).astype(np.int64)
        rows = np.insert(vectors.indices, ends, np.tile([len(mean), len(mean) + 1], n))
        reads, writes = (
            np.insert(vectors.data, ends, np.column_stack(pair).ravel())
            * np.repeat(targets.scales, np.diff(starts))
            for pair in ((-along, -ones), (ones, along - mean @ mean))
        )
        self._reads = starts, rows.astype(np.int64), reads
        self._writes = sparse.csr_array((writes, rows, starts), shape=(n, len(mean) + 2))

    def start_from(self, alpha: NDArray) -> None:
        weights = (self._writes.T * alpha.astype(np.float32)) @ self.features
        self._alpha, self._weights = alpha, np.ascontiguousarray(weights)

    def sweep(self, goals: NDArray, upper: NDArray, order: NDArray, tol: float) -> float:
        fixed = self.features, self._reads, self._writes.data, self._curvatures
        return sweep_features(*fixed, goals, upper, order, self._alpha, self._weights)


def _inverse_root(matrix: NDArray) -> NDArray:
    """Return T with Tᵀ·matrix·T = I, padded by zero columns to a multiple of 16, one at least."""
    values, vectors = np.linalg.eigh(matrix.astype(np.float64))
    kept = values > max(1e-6 * values[-1], 1e-30)
    root = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
    return np.pad(root, [(0, 0), (0, 16 - root.shape[1] % 16)])
