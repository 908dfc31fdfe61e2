"""What cross-validation needs to know about a kind of data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from vicinal.errors import InputError
from vicinal.evaluation.outcomes import Outcome, Predictor
from vicinal.evaluation.stopwatch import Stopwatch


class Problem(ABC):
    """Labeled data as numbered cases, such as images, which belong to numbered units.

    A unit is a group if there are any, and otherwise a case. No fold splits one.
    """

    kind: ClassVar[str]

    def __init__(
        self, noun: str, names: list[str], sizes: Sequence[int], groups: Sequence[Any] | None
    ) -> None:
        self.sizes = sizes
        self.unit, self.unit_of, self.unit_names = noun, np.arange(len(names)), names
        if groups is not None:
            self.unit_of, found = pd.factorize(pd.Series(groups, dtype=object))
            self.unit, self.unit_names = "group", [str(group) for group in found]
            if (self.unit_of < 0).any():
                raise InputError(f"Some {noun}s have no group. Give each one a group.")
        if len(self.unit_names) < 2:
            remedy = "cut it into tiles" if groups is None else "leave out the groups"
            raise InputError(
                f"There is only one {self.unit}, so none can be held out to compare on. "
                f"Give more, or {remedy}."
            )

    def folds(self, count: int) -> list[NDArray]:
        """Return the cases that each fold holds out. The folds are of about equal size."""
        case_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        splits = GroupKFold(count).split(case_of, groups=self.unit_of[case_of])
        return [np.unique(case_of[held_out]) for _, held_out in splits]

    def fitted(self, method: Any, cases: NDArray) -> tuple[Any, float]:
        """Return a copy of the method that is fitted to these cases, and the seconds it took."""
        model, stopwatch = clone(method), Stopwatch()
        with stopwatch.running():
            self._fit(model, cases)
        return model, stopwatch.seconds

    @abstractmethod
    def methods(self) -> dict[str, Any]:
        """Return the unfitted rivals that suit this data, by name."""

    @abstractmethod
    def _fit(self, model: Any, cases: NDArray) -> None:
        """Fit the model to these cases."""


class LabelingProblem(Problem):
    """A problem whose cases have a label for each of their samples."""

    @abstractmethod
    def outcomes(self, model: Any, cases: NDArray, predict: Predictor) -> Iterator[Outcome]:
        """Yield what ``predict``, which stands for the fitted model, makes of each case."""

    @abstractmethod
    def influences(self, model: Any, cases: NDArray) -> list[dict[str, float]]:
        """Return what mattered to each stage of our fitted labeler on these cases."""
