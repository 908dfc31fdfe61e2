"""A fitted classifier of any kind, as the stack runs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.kernels.probabilities import sigmoid, softmax
from vicinal.lattice.planes import Tile
from vicinal.learners.lightgbm import has_own_objective

_BLOCK_CELLS = 2**22

# Turns a float32 matrix (n, n_columns) into what the user's classifier expects.
Presenter = Callable[[NDArray], Any]


class Model(Protocol):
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
class Foreign:
    """A classifier that isn't ours to run. It gets its stage's taps as floats, in blocks of rows.

    Without ``predict_proba``, its margins times ``sharpness`` are taken as log-odds.
    """

    estimator: Any = field(metadata={"fitted": True})
    n_columns: int
    presenter: Presenter | None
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


def present(matrix: NDArray, presenter: Presenter | None) -> Any:
    return matrix if presenter is None else presenter(matrix)


@saved_as("classifier")
@dataclass(frozen=True, eq=False)
class Fitted:
    """A classifier, and which of all the classes were ``seen`` in its training rows."""

    model: Model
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
        return self.probabilities(Tile.of_columns(columns[self.model.columns].take(rows, axis=1)))
