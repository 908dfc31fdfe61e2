"""Choosing the scaling, the kernel and C by cross-validated micro-F1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log2
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.progress import report
from vicinal.tagging.kernel import Basis, Kernel, Scaling
from vicinal.tagging.regression import Decision, Nearest, directions, micro_f1, ridge
from vicinal.tagging.solver import MatrixDual, OutputKernel, Solver, held_out_rows

_MOST_ROWS = 2000
_FOLDS = 5
_MOST_SWEEPS = 100
_RIDGE = 1e-3
# Near-ties go to the smoother model. The decoder will see a narrower kernel anyway.
_NARROW = 0.35
_PER_OCTAVE_NARROWER = 0.02
_PER_OCTAVE_OF_C = 0.002
_TASK = "Trying kernels"


class Choice(NamedTuple):
    """The settings that won."""

    scaling: Scaling
    kernel: Kernel
    solver: Solver


@dataclass(frozen=True, eq=False)
class Grid:
    """What to try. Each kernel is tried with the first of ``costs``, and the best with the rest."""

    scalings: Sequence[str]
    kernels: Sequence[Kernel]
    costs: Sequence[float]
    learned: bool
    seed: int

    def solver(self, kernel: Kernel, cost: float) -> Solver:
        # Centering a narrow Gaussian drowns its tiny values, whose direction the decoder reads.
        return Solver(cost, normalize=kernel.name != "gaussian" or not self.learned, seed=self.seed)

    def best(
        self, table: NDArray, indicator: NDArray, outputs: OutputKernel, groups: NDArray | None
    ) -> Choice:
        scalings = [Scaling.fit(name, table) for name in self.scalings]
        total = len(scalings) * len(self.kernels) + len(self.costs) - 1
        if total == 1:
            return Choice(scalings[0], self.kernels[0], self.solver(self.kernels[0], self.costs[0]))
        rows = np.sort(np.random.default_rng(self.seed).permutation(len(table))[:_MOST_ROWS])
        few_groups = None if groups is None or np.ptp(groups[rows]) == 0 else groups[rows]
        folds = held_out_rows(len(rows), few_groups, self.seed, _FOLDS)
        trial = _Trial(indicator[rows], OutputKernel(outputs.vectors[rows]), folds, self.learned)
        # Every kernel follows from the same inner products.
        products = {s.name: Basis.of(s.apply(table[rows]), True).products() for s in scalings}
        tried: list[tuple[float, Choice]] = []

        def attempt(scaling: Scaling, kernel: Kernel, cost: float) -> None:
            choice = Choice(scaling, kernel, self.solver(kernel, cost))
            score = trial.score(products[scaling.name], kernel, choice.solver)
            if self.learned:
                narrowness = max(log2(_NARROW / kernel.sigma), 0)
                score -= _PER_OCTAVE_NARROWER * narrowness + _PER_OCTAVE_OF_C * log2(cost)
            tried.append((score, choice))
            report(_TASK, len(tried), total)

        for scaling in scalings:
            for kernel in self.kernels:
                attempt(scaling, kernel, self.costs[0])
        _, leader = max(tried, key=lambda each: each[0])
        for cost in self.costs[1:]:
            attempt(leader.scaling, leader.kernel, cost)
        return max(tried, key=lambda each: each[0])[1]


@dataclass(frozen=True, eq=False)
class _Trial:
    truth: NDArray
    outputs: OutputKernel
    folds: list[NDArray]
    learned: bool

    def score(self, products: NDArray, kernel: Kernel, solver: Solver) -> float:
        matrix, psi = kernel.matrix(products.copy(), solver.normalize)[0], self.outputs.psi
        dual, solver = (
            MatrixDual(matrix.copy(), self.outputs, False),
            replace(solver, max_iter=_MOST_SWEEPS),
        )
        held_out, solution = np.empty_like(psi), None
        for held in self.folds:
            solution = solver.solve(dual, held, solution)
            held_out[held] = matrix[held] @ (psi * solution.alpha.astype(np.float32)[:, None])
        if not self.learned:
            nearest = Nearest.fit(self.outputs, self.truth)
            return micro_f1(self.truth, nearest.probabilities([held_out]) > 0)
        # A linear stand-in for the decoder is much quicker.
        inputs = np.column_stack([directions([held_out]), np.ones(len(psi))])
        penalty = _RIDGE * len(inputs) / inputs.shape[1] * np.eye(inputs.shape[1])
        scores = ridge(inputs, self.truth, [penalty], self.folds)[1]
        return micro_f1(self.truth, Decision.tuned(scores, self.truth).tags(scores))
