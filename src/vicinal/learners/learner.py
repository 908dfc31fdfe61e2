"""The interfaces of a learner of rows, and of the classifiers that it fits."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import scipy
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.kernels.pointwise import sigmoid, softmax
from vicinal.kernels.vectors import TABLE
from vicinal.lattice.planes import Tile
from vicinal.lattice.workspace import Workspace, single_threaded_libraries
from vicinal.learners.forest import Forest, Tree
from vicinal.learners.lightgbm import has_own_objective

_BLOCK_CELLS = 2**22

# Turns a float32 matrix (n, n_columns) into what the user's classifier expects.
InputAdapter = Callable[[NDArray], Any]
_TRUST = 0.8
_SUREST = 2e-3


class RowClassifier(Protocol):
    """Gives probabilities (n_classes, n) for a tile that holds its ``columns``."""

    @property
    def columns(self) -> NDArray: ...

    @property
    def n_classes(self) -> int: ...

    @property
    def reads_bytes(self) -> bool: ...

    def probabilities(self, tile: Tile) -> NDArray: ...


@saved_as("foreign classifier")
@dataclass(frozen=True, eq=False)
class ForeignClassifier:
    """A classifier that isn't ours to run. It gets its stage's taps as floats, in blocks of rows.

    Without ``predict_proba``, its margins times ``sharpness`` are taken as log-odds.
    """

    estimator: Any = field(metadata={"fitted": True})
    n_columns: int
    presenter: InputAdapter | None
    sharpness: float = 1.0

    reads_bytes = False

    @property
    def columns(self) -> NDArray:
        return np.arange(self.n_columns)

    @property
    def n_classes(self) -> int:
        return len(self.estimator.classes_)

    def probabilities(self, tile: Tile) -> NDArray:
        out = np.empty((self.n_classes, tile.size), np.float32)
        rows = max(_BLOCK_CELLS // self.n_columns, 1)
        for start in range(0, tile.size, rows):
            samples = np.arange(start, min(start + rows, tile.size))
            matrix = tile.at(np.stack(np.unravel_index(samples, tile.shape), axis=1)).T
            matrix = matrix.astype(np.float32, copy=False)
            out[:, start : start + rows] = self._probabilities(present(matrix, self.presenter))
        return out

    def _probabilities(self, rows: Any) -> NDArray:
        if has_own_objective(self.estimator):
            return _from_margins(self.estimator.predict(rows, raw_score=True))
        if hasattr(self.estimator, "predict_proba"):
            values = np.asarray(self.estimator.predict_proba(rows))
            if values.shape != (len(rows), self.n_classes):
                raise InputError(
                    f"{type(self.estimator).__name__}.predict_proba returned {values.shape} for "
                    f"{len(rows)} rows of {self.n_classes} classes. It must have a column a class."
                )
            return values.T
        if hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(rows), float)
            return _from_margins(margins * self.sharpness)
        return self.estimator.classes_[:, None] == np.asarray(self.estimator.predict(rows))


def _from_margins(margins: NDArray) -> NDArray:
    return sigmoid(margins) if margins.ndim == 1 else softmax(margins.T.copy())


def present(matrix: NDArray, presenter: InputAdapter | None) -> Any:
    return matrix if presenter is None else presenter(matrix)


@saved_as("classifier")
@dataclass(frozen=True, eq=False)
class FittedClassifier:
    """A classifier, and which of all the classes were ``seen`` in its training rows."""

    model: RowClassifier
    seen: NDArray

    def __post_init__(self) -> None:
        sound = self.seen.dtype == bool and self.seen.ndim == 1
        if not sound or self.seen.sum() != self.model.n_classes:
            raise ValueError("a classifier's classes are inconsistent")

    def probabilities(self, tile: Tile) -> NDArray:
        """Return (n_classes, n) for a tile that holds ``model.columns``."""
        known = self.model.probabilities(tile)
        if len(known) == len(self.seen):
            return known
        out = np.zeros((len(self.seen), tile.size), np.float32)
        out[self.seen] = known
        return out

    def probabilities_of(self, columns: NDArray, rows: NDArray) -> NDArray:
        """Return (n_classes, len(rows)) for some rows of all the ``columns`` (n_columns, n)."""
        return self.probabilities(Tile.of_columns(columns.take(rows, axis=1)[self.model.columns]))


@dataclass(frozen=True, eq=False)
class InitialMargins:
    """The ``columns`` with each class's probability, and what their 256 codes stand for.

    Two classes have only the second one's column.
    """

    columns: NDArray
    probabilities: NDArray

    def round(self, seen: NDArray, columns: NDArray) -> tuple[list[Tree], NDArray | None]:
        """Return a tree for each output of a booster of the classes ``seen``, and their margins."""
        is_binary = len(self.columns) == 1
        if not is_binary and len(seen) == 2:  # its one output would need both columns
            return [], None
        own = self.columns if is_binary else self.columns[seen]
        probabilities = np.nan_to_num(self.probabilities).clip(_SUREST, 1 - _SUREST).astype(float)
        # As many steps as a fast tree has leaves, finest where the last stage was unsure.
        odds = scipy.special.logit(probabilities)
        spaced = np.arcsinh(odds)
        steps = np.rint((spaced - spaced.min()) / np.ptp(spaced) * (TABLE - 1))
        leaf = np.unique(steps, return_inverse=True)[1]
        margins = _TRUST * (odds if is_binary else np.log(probabilities))
        values = np.bincount(leaf, margins) / np.bincount(leaf)
        thresholds = np.flatnonzero(np.diff(leaf))
        ones = np.ones(len(thresholds), int)
        trees = [(column * ones, thresholds, ones, values[:, None]) for column in own]
        return trees, values[leaf][columns[own]]


@dataclass(frozen=True, eq=False)
class Examples:
    """A stage's training sample: ``columns`` (n_columns, n), and class ``codes`` (n,).

    A learner that picks its columns at random should seldom miss the ``decisive`` ones.
    """

    columns: NDArray
    codes: NDArray
    weights: NDArray | None
    classes: NDArray
    presenter: InputAdapter | None
    initial_margins: InitialMargins | None = None
    decisive: Sequence[int] = ()


# Fits (rows, their classes renumbered from zero, a thread count).
Trainer = Callable[[NDArray, NDArray, int], RowClassifier]


class Learner:
    """Fits classifiers. A ``quantized`` one gets bytes, and as a rule returns trees.

    If it ``can_undo_favor``, its answers can be corrected for a draw that favors rare classes.
    A slow one's folds get at most ``rows_for_a_score``, where they give nothing but a score.
    """

    name: str
    quantized: bool
    can_undo_favor = True
    rows_for_a_score: int | None = None

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        raise NotImplementedError

    def fit(
        self, examples: Examples, subsets: Sequence[NDArray], work: Workspace, task: str
    ) -> list[FittedClassifier]:
        """Fit once to each subset of the rows, side by side."""
        # A user's LightGBM and PyTorch each bring an OpenMP, whose threads crash together on a Mac.
        own_threads = 1 if "torch" in sys.modules else work.threads
        train = self._trainer(examples, own_threads)

        def fit_subset(rows: NDArray) -> FittedClassifier:
            codes = examples.codes[rows]
            seen = np.bincount(codes, minlength=len(examples.classes)) > 0
            if seen.sum() == 1:
                return FittedClassifier(Forest.constant(1, boosted=False), seen)
            threads = max(own_threads // len(subsets), 1)
            return FittedClassifier(train(rows, (np.cumsum(seen) - 1)[codes], threads), seen)

        with single_threaded_libraries():
            return work.map(fit_subset, subsets, task)
