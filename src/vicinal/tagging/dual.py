"""The dual of maximum margin regression: one variable a sample, however many tags there are."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from vicinal.kernels.kernel_matrix import multiply_rows
from vicinal.kernels.margins import sweep_features, sweep_matrix
from vicinal.tagging.hierarchy import Hierarchy

# The augmented Lagrangian's penalty, relative to the kernel's mean diagonal. It amounts to adding
# that constant to the kernel.
_PENALTY = 0.3
_ROWS = 256


class Outputs:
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
    def of(cls, indicator: NDArray, hierarchy: Hierarchy | None, embedding: Any) -> "Outputs":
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

    def __init__(self, outputs: Outputs, penalty: float) -> None:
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

    def __init__(self, kernel: NDArray, outputs: Outputs, bias: bool) -> None:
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

    def __init__(self, features: NDArray, outputs: Outputs, bias: bool) -> None:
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
