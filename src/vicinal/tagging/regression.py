"""A fitted regression with its pre-image, and the decision for or against each tag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from vicinal.archive.names import saved_as
from vicinal.tagging.kernel import Basis, Expansion, Kernel, row_blocks, squared_lengths
from vicinal.tagging.solver import OutputKernel, Solution, Solver

PREIMAGES = ("learned", "nearest")
_LANDMARKS = 1500
_WIDTH = 0.7
_RIDGES = (0.1, 0.5, 2.5)
_MOST_CELLS = 200_000
_THRESHOLDS = 0.1, 0.6


@saved_as("nearest preimage")
@dataclass(frozen=True, eq=False)
class Nearest:
    """The paper's: of the training sets of ``tags`` (k, n_tags), that whose ``psi`` fits best."""

    psi: NDArray
    tags: NDArray

    @classmethod
    def fit(cls, outputs: OutputKernel, indicator: NDArray) -> "Nearest":
        return cls(outputs.psi[outputs.firsts], indicator[outputs.firsts])

    def probabilities(self, outputs: list[NDArray]) -> NDArray:
        (only,) = outputs
        blocks = row_blocks(len(only), len(self.psi))
        best = [(only[rows] @ self.psi.T).argmax(axis=1) for rows in blocks]
        return self.tags[np.concatenate(best)].astype(float)


def directions(outputs: list[NDArray]) -> NDArray:
    """Join several regressions' outputs, each at unit length.

    An output's length says only how near the training rows are, and spans many powers of ten.
    """
    pieces = [each.astype(np.float64) for each in outputs]
    return np.hstack([p / np.sqrt(squared_lengths(p) + 1e-200)[:, None] for p in pieces])


@saved_as("learned preimage")
@dataclass(frozen=True, eq=False)
class Decoder:
    """A kernel ridge regression from `directions` to all tags' log-odds, in one solve."""

    basis: Basis
    expansion: Expansion

    @classmethod
    def fit(
        cls, outputs: list[NDArray], indicator: NDArray, folds: Sequence[NDArray], seed: int
    ) -> tuple["Decoder", NDArray]:
        """Also return each row's probabilities from a decoder that hasn't seen its fold."""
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


def ridge(
    inputs: NDArray, targets: NDArray, penalties: Sequence[NDArray], folds: Sequence[NDArray]
) -> tuple[NDArray, NDArray]:
    """Return the weights for all rows, and each fold's predictions from the other folds.

    Of the ``penalties``, it takes that with which those predictions err least.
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


@saved_as("tag decision")
@dataclass(frozen=True, eq=False)
class Decision:
    """A tag is given above ``threshold``; with ``at_least_one``, the likeliest one always is."""

    threshold: float
    at_least_one: bool

    @classmethod
    def tuned(cls, scores: NDArray, truth: NDArray) -> "Decision":
        """Return the one with the best micro-F1, smoothed over nearby thresholds."""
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


@saved_as("regression")
@dataclass(frozen=True, eq=False)
class Regression:
    """For each of the ``bases``, one of ``expansions`` per kernel.

    ``parents`` (n_tags,) is −1 for a tag without one.
    """

    bases: list[Basis]
    expansions: list[list[Expansion]]
    preimage: Nearest | Decoder
    parents: NDArray
    decision: Decision

    def outputs(self, table: NDArray) -> list[NDArray]:
        pairs = zip(self.bases, self.expansions, strict=True)
        return [basis.apply(each, table) for basis, its in pairs for each in its]

    def probabilities(self, table: NDArray) -> NDArray:
        return _below_parents(self.preimage.probabilities(self.outputs(table)), self.parents)


def _below_parents(probabilities: NDArray, parents: NDArray) -> NDArray:
    for node in np.flatnonzero(parents >= 0):  # each parent comes before its children
        np.minimum(
            probabilities[:, node], probabilities[:, parents[node]], out=probabilities[:, node]
        )
    return probabilities


class Trained(NamedTuple):
    """A regression, its first kernel's solution, and its out-of-fold micro-F1 if it had folds."""

    regression: Regression
    solution: Solution
    score: float | None


def train(
    table: NDArray,
    indicator: NDArray,
    outputs: OutputKernel,
    parents: NDArray,
    kernels: Sequence[Kernel],
    solver: Solver,
    folds: Sequence[NDArray],
    learned: bool,
    decorrelated: Sequence[Kernel] = (),
) -> Trained:
    """Fit each kernel, and a pre-image: ``learned`` from the folds' outputs, or the nearest.

    The ``decorrelated`` kernels see the columns with half of their correlation taken out.
    """
    basis = solver.basis(table, kernels[0])
    views = [(basis, kernels)] + ([(basis.decorrelated(), decorrelated)] if decorrelated else [])
    fits = [[solver.fit(table, outputs, each, view, folds) for each in its] for view, its in views]
    held_out = [fit.held_out for its in fits for fit in its]
    truth = indicator[np.concatenate([np.zeros(0, int), *folds])]
    preimage: Nearest | Decoder
    if learned:
        # A lone fold, of very many rows, is cut up again.
        cuts: Any = np.cumsum([len(held) for held in folds[:-1]]) if len(folds) > 1 else 5
        places = np.array_split(np.arange(len(truth)), cuts)
        preimage, probabilities = Decoder.fit(held_out, truth, places, solver.seed)
        decision = Decision.tuned(_below_parents(probabilities, parents), truth)
        # The best threshold on a flat curve is noise. For true probabilities it is half the F1.
        ideal = micro_f1(truth, decision.tags(probabilities)) / 2
        tuned = float(np.clip(decision.threshold, *_THRESHOLDS))
        decision = replace(decision, threshold=(tuned + ideal) / 2)
    else:
        preimage, decision = Nearest.fit(outputs, indicator), Decision(0.5, False)
        probabilities = preimage.probabilities(held_out) if folds else truth
    score = micro_f1(truth, decision.tags(probabilities)) if folds else None
    expansions = [[fit.expansion for fit in its] for its in fits]
    regression = Regression([view for view, _ in views], expansions, preimage, parents, decision)
    return Trained(regression, fits[0][0].solution, score)
