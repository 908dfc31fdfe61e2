"""From a regression's outputs back to tags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from vicinal.archive.names import saved_as
from vicinal.tagging.dual import Outputs
from vicinal.tagging.kernel import Basis, Expansion, Kernel, row_blocks, squared_lengths

PREIMAGES = ("learned", "nearest")
_LANDMARKS = 1500
_WIDTH = 0.7
_RIDGES = (0.1, 0.5, 2.5)
_MOST_CELLS = 200_000


@saved_as("nearest preimage")
@dataclass(frozen=True, eq=False)
class Nearest:
    """The paper's: of the training sets of ``tags`` (k, n_tags), that whose ``psi`` fits best."""

    psi: NDArray
    tags: NDArray

    @classmethod
    def fit(cls, outputs: Outputs, indicator: NDArray) -> "Nearest":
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
