"""Fitting one kernel's regression: exactly or, past a memory budget, on Nyström features."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold

from vicinal.errors import InputError
from vicinal.progress import report
from vicinal.tagging.dual import Dual, FeatureDual, MatrixDual, Outputs, Solution
from vicinal.tagging.kernel import Basis, Expansion, Kernel

_MOST_LANDMARKS = 2048
_FOLDS = 10
_MANY_ROWS = 5000  # beyond this, five folds are enough
_ENOUGH_HELD_OUT = 10_000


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
        outputs: Outputs,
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
