"""Chooses a tagger's column scaling, kernel and C by cross-validated micro-F1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import log2

import numpy as np
from numpy.typing import NDArray

from vicinal.progress import report
from vicinal.tagging.kernel import Basis, Kernel, Scaling
from vicinal.tagging.regression import (
    NearestPreimage,
    TagThreshold,
    directions,
    held_out_rows,
    micro_f1,
    ridge,
)
from vicinal.tagging.solver import EmbeddedTargets, MatrixDual, Solver

_MOST_ROWS = 2000
_FOLDS = 5
_MOST_SWEEPS = 100
_RIDGE = 1e-3
# Near-ties go to the smoother model. The learned pre-image will see a narrower kernel anyway.
_NARROW = 0.35
_PER_OCTAVE_NARROWER = 0.02
_PER_OCTAVE_OF_C = 0.002


@dataclass(frozen=True, eq=False)
class SettingsSearch:
    """The settings to try, for a pre-image that is ``learned`` or the nearest.

    Each scaling and kernel is tried with the first of the ``costs``, and the best with the rest.
    """

    scalings: Sequence[str]
    kernels: Sequence[Kernel]
    costs: Sequence[float]
    learned: bool
    seed: int

    def best(
        self, table: NDArray, targets: EmbeddedTargets, groups: NDArray | None
    ) -> tuple[Scaling, Kernel, Solver]:
        scalings = [Scaling.fit(name, table) for name in self.scalings]
        total = len(scalings) * len(self.kernels) + len(self.costs) - 1
        if total == 1:
            return scalings[0], self.kernels[0], self._solver(self.kernels[0], self.costs[0])
        rows = np.sort(np.random.default_rng(self.seed).permutation(len(table))[:_MOST_ROWS])
        groups = None if groups is None or np.ptp(groups[rows]) == 0 else groups[rows]
        folds = held_out_rows(len(rows), groups, self.seed, _FOLDS)
        targets = EmbeddedTargets(targets.indicator[rows], targets.hierarchy)
        # Every kernel follows from the same inner products.
        products = {each: Basis.of(each.apply(table[rows]), True).products() for each in scalings}
        tried: list[tuple[Scaling, Kernel, Solver]] = []
        scores: list[float] = []

        def attempt(scaling: Scaling, kernel: Kernel, cost: float) -> None:
            solver = self._solver(kernel, cost)
            tried.append((scaling, kernel, solver))
            scores.append(self._score(products[scaling], targets, folds, kernel, solver))
            report("Trying kernels", len(tried), total)

        for scaling in scalings:
            for kernel in self.kernels:
                attempt(scaling, kernel, self.costs[0])
        scaling, kernel, _ = tried[np.argmax(scores)]
        for cost in self.costs[1:]:
            attempt(scaling, kernel, cost)
        return tried[np.argmax(scores)]

    def _solver(self, kernel: Kernel, cost: float) -> Solver:
        # Centering a narrow Gaussian drowns its tiny values, whose direction the pre-image reads.
        return Solver(cost, normalize=kernel.name != "gaussian" or not self.learned, seed=self.seed)

    def _score(
        self,
        products: NDArray,
        targets: EmbeddedTargets,
        folds: list[NDArray],
        kernel: Kernel,
        solver: Solver,
    ) -> float:
        matrix, truth = kernel.matrix(products.copy(), solver.normalize)[0], targets.indicator
        dual = MatrixDual(matrix.copy(), targets, bias=False)
        solver = replace(solver, max_iter=_MOST_SWEEPS)
        held_out, solution = np.empty_like(targets.psi), None
        for held in folds:
            solution = solver.solve(dual, held, solution)
            held_out[held] = matrix[held] @ targets.weighted(solution.alpha)
        if not self.learned:
            return micro_f1(truth, NearestPreimage.fit(targets).probabilities([held_out]) > 0)
        # A linear stand-in for the learned pre-image is much quicker.
        inputs = np.column_stack([directions([held_out]), np.ones(len(truth))])
        penalty = _RIDGE * len(inputs) / inputs.shape[1] * np.eye(inputs.shape[1])
        scores = ridge(inputs, truth, [penalty], folds)[1]
        narrowness = max(log2(_NARROW / kernel.sigma), 0)
        handicap = _PER_OCTAVE_NARROWER * narrowness + _PER_OCTAVE_OF_C * log2(solver.C)
        return micro_f1(truth, TagThreshold.tuned(scores, truth).tags(scores)) - handicap
