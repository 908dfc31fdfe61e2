"""The thesis's learner: AdaBoost on stumps, extended to many classes by an output code."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import linkage

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.kernels.boosting import best_stump
from vicinal.kernels.pointwise import DECODINGS, decode
from vicinal.lattice.planes import Tile
from vicinal.learners.forest import Forest, Tree
from vicinal.learners.learner import Examples, FittedClassifier, Learner, RowClassifier, Trainer
from vicinal.settings import choice, number

_CODES = ("one-vs-one", "one-vs-all", "tree")
_MOST_DICHOTOMIES = 1000
_BOTH = np.ones(2, bool)
_LEAST_ERROR = 1e-6  # caps the vote of a stump that makes no mistake


@saved_as("output code")
@dataclass(frozen=True, eq=False)
class CodedClassifier:
    """One of ``members`` for each column of ``matrix`` (n_classes, n_members).

    A class's distance adds up its ``weights`` times each member's loss. The probabilities that
    follow from the distances don't add up to one.
    """

    members: list[RowClassifier]
    matrix: NDArray
    weights: NDArray
    decoding: str
    epsilon: float

    def __post_init__(self) -> None:
        choice("decoding", self.decoding, DECODINGS)
        number("epsilon", self.epsilon, 1e-20, 0.5)
        sound = (
            self.matrix.dtype == self.weights.dtype == np.float32
            and self.matrix.shape == self.weights.shape == (len(self.matrix), len(self.members))
            and ((self.weights >= 0) & (self.weights <= 1)).all()
            and self.weights.any()
            and all(member.n_classes == 2 for member in self.members)
        )
        if not sound:
            raise ValueError("its output code is inconsistent")

    @cached_property
    def columns(self) -> NDArray:
        return np.unique(np.concatenate([member.columns for member in self.members]))

    @property
    def n_classes(self) -> int:
        return len(self.matrix)

    @property
    def reads_bytes(self) -> bool:
        return any(member.reads_bytes for member in self.members)

    def probabilities(self, tile: Tile) -> NDArray:
        outputs = np.empty((len(self.members), tile.size), np.float32)
        for output, member in zip(outputs, self.members, strict=True):
            taps = tile.taps[np.searchsorted(self.columns, member.columns)]
            against, in_favor = member.probabilities(Tile(tile.buffer, taps, tile.shape))
            np.subtract(in_favor, against, out=output)
        decoding = DECODINGS.index(self.decoding)
        return decode(outputs, self.matrix, self.weights, decoding, float(self.epsilon))


class CodeLearner(Learner):
    """Fits ``binary`` to each dichotomy of a ``code``. Two classes need no code."""

    can_undo_favor = False
    rows_for_a_score = 8_000

    def __init__(self, binary: Learner, code: Any, decoding: str, epsilon: float) -> None:
        self.binary, self.name, self.quantized = binary, binary.name, binary.quantized
        self.code = choice("code", code, _CODES) if isinstance(code, str) else _checked(code)
        self.decoding = choice("decoding", decoding, DECODINGS)
        self.epsilon = number("epsilon", epsilon, 1e-20, 0.5)

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        if not isinstance(self.code, str) and len(self.code) != len(examples.classes):
            raise InputError(
                f"The code has {len(self.code)} rows, but there are {len(examples.classes)} "
                f"classes. Give it a row for each of {examples.classes.tolist()}."
            )
        train_binary = self.binary._trainer(examples, threads)
        present = np.unique(examples.codes)
        if len(present) <= 2:
            return train_binary
        # One code for all folds: it sets the scale of the maps that the next stage learns from.
        shared = self._matrix(examples, present)

        def train(rows: NDArray, codes: NDArray, threads: int) -> RowClassifier:
            if codes.max() == 1:
                return train_binary(rows, codes, threads)
            matrix = _among(shared, np.isin(present, examples.codes[rows]))
            members, weights = [], np.abs(matrix)
            for side, weight in zip(matrix.T, weights.T, strict=True):
                used = side[codes] != 0
                positive = side[codes[used]] > 0
                members.append(train_binary(rows[used], positive.astype(np.int64), threads))
                if self.decoding == "loss-weighted":
                    said = FittedClassifier(members[-1], _BOTH).probabilities_of(
                        examples.columns, rows[used]
                    )
                    right = (said[1] > said[0]) == positive
                    weight *= np.bincount(codes[used], right, len(matrix)) / np.bincount(codes)
            if self.decoding == "loss-weighted":
                # A class that no member ever gets right would else be at no distance from anything.
                weights = np.where(weights.any(axis=1, keepdims=True), weights, np.abs(matrix))
                weights /= weights.sum(axis=1, keepdims=True)
            return CodedClassifier(members, matrix, weights, self.decoding, self.epsilon)

        return train

    def _matrix(self, examples: Examples, present: NDArray) -> NDArray:
        """Return a row for each of the ``present`` classes."""
        unit = np.eye(len(present), dtype=np.float32)
        if not isinstance(self.code, str):
            return self.code[present]
        if self.code == "one-vs-all":
            return 2 * unit - 1
        if self.code == "tree":
            return _tree_code([examples.columns[:, examples.codes == c] for c in present])
        if len(unit) * (len(unit) - 1) // 2 > _MOST_DICHOTOMIES:
            raise InputError(
                f"One-vs-one on {len(unit)} classes needs over {_MOST_DICHOTOMIES} classifiers. "
                "Use OutputCodes(code='tree') or 'one-vs-all'."
            )
        return np.column_stack([first - second for first, second in combinations(unit, 2)])


def _among(matrix: NDArray, kept: NDArray) -> NDArray:
    """Return the code for the ``kept`` rows, since a fold may lack some classes."""
    matrix = matrix[kept]
    matrix = matrix[:, (matrix > 0).any(axis=0) & (matrix < 0).any(axis=0)]
    if matrix.any(axis=1).all():
        return np.ascontiguousarray(matrix)
    return 2 * np.eye(len(matrix), dtype=np.float32) - 1


def _checked(code: Any) -> NDArray:
    matrix = np.asarray(code, object)
    if matrix.ndim != 2 or not matrix.size or not np.isin(matrix, (-1, 0, 1)).all():
        raise InputError(
            f"code must be one of {', '.join(map(repr, _CODES))}, or a matrix of -1, 0 and 1 with "
            "a row per class."
        )
    if not ((matrix > 0).any(axis=0) & (matrix < 0).any(axis=0)).all():
        raise InputError("Each column of the code needs a class with -1 and a class with 1.")
    matrix = matrix.astype(np.float32)
    for first, second in combinations(range(len(matrix)), 2):
        if not (matrix[first] * matrix[second] < 0).any():
            raise InputError(
                f"No column of the code tells rows {first} and {second} apart. Add one that does."
            )
    return matrix


def _tree_code(by_class: list[NDArray]) -> NDArray:
    """Join the classes whose mean columns lie closest, again and again. A join is a dichotomy."""
    valid = [np.ma.masked_invalid(columns) for columns in by_class]
    means = np.ma.stack([columns.mean(axis=1) for columns in valid])
    spread = np.ma.stack([columns.std(axis=1) for columns in valid]).mean(axis=0)
    places = ((means - means.mean(axis=0)) / (spread + 1e-6)).filled(0)
    clusters, dichotomies = list(np.eye(len(by_class), dtype=np.float32)), []
    for first, second in linkage(places, "ward")[:, :2].astype(int):
        dichotomies.append(clusters[first] - clusters[second])
        clusters.append(clusters[first] + clusters[second])
    return np.column_stack(dichotomies[::-1])


@dataclass(frozen=True)
class Stumps(Learner):
    """Discrete AdaBoost. Each stump is the split with the largest weighted Gini gain.

    A leaf votes for its weighted majority, and holds ``beta`` times that vote, as log-odds.
    """

    count: int
    beta: float

    name = "AdaBoost"
    quantized = True

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            columns, signs = examples.columns.take(rows, axis=1), 2.0 * codes - 1
            weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
            weights = weights / weights.mean()
            stumps: list[Tree] = []
            while len(stumps) < self.count:
                slopes = np.column_stack([weights * signs, weights])
                gain, column, threshold = best_stump(columns, slopes)
                if gain <= 0:
                    break
                side = (columns[column] > threshold).astype(np.intp)
                majority = np.where(np.bincount(side, slopes[:, 0]) > 0, 1.0, -1.0)
                is_wrong = majority[side] != signs
                error = float(np.mean(weights * is_wrong))
                values = self.beta * _vote(min(error, 0.5)) * majority[:, None]
                stumps.append((np.array([column]), np.array([threshold]), np.ones(1), values))
                if not _LEAST_ERROR < error < 0.5:
                    break
                weights = weights * np.where(is_wrong, 0.5 / error, 0.5 / (1 - error))
            if stumps:
                return Forest.of(stumps, 1, boosted=True)
            vote = _vote(float(np.average(signs < 0, weights=weights)))
            return Forest.constant(self.beta * vote, boosted=True)

        return train


def _vote(error: float) -> float:
    error = min(max(error, _LEAST_ERROR), 1 - _LEAST_ERROR)
    return float(np.log((1 - error) / error) / 2)
