"""What scoring and cross-validation need to know about a kind of data."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numba.core.event import install_timer
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from vicinal.context import Window
from vicinal.errors import InputError
from vicinal.evaluation.assessment import Assessment, Assessor, Scores
from vicinal.evaluation.comparison import Record
from vicinal.metrics.confusion import Confusion, pooled
from vicinal.settings import as_list

# Each fold's fitted model, with the cases that it hasn't seen.
Fits = Iterator[tuple[Any, NDArray]]
# The scores of all folds together, and the main score by fold and by unit.
Findings = tuple[Scores, list[float], pd.Series]
BASE = "base classifier"
# These describe the data or the run. Every other setting is a choice of method.
_DATA_SETTINGS = (
    *("ignore_label", "nodata_label", "axes", "spacing"),
    *("sequence", "order", "max_gap", "text", "words"),
    *("memory", "n_jobs", "random_state"),
)


class Stopwatch:
    """Adds up ``seconds``, less those in which Numba compiles kernels or loads them from disk."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        compiling: list[float] = []
        start = perf_counter()
        with install_timer("numba:compiler_lock", compiling.append):
            yield
        self.seconds += perf_counter() - start - sum(compiling)


class Problem(ABC):
    """Labeled data as numbered cases, such as images, which belong to numbered units.

    A unit is a group if there are any, and otherwise a case. No fold splits one.
    """

    takes_parts: ClassVar[bool] = False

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

    def units_in_words(self) -> str:
        return f"{self.unit}s, none of which is split"

    def cross_validate(
        self, method: Any, folds: list[NDArray], on_fold: Callable[[int], None], explained: bool
    ) -> Record:
        """Fit a copy of the method without each fold, and score it on that fold.

        If it is to be ``explained``, the scores come with what only the report shows.
        """
        fitting, predicting = Stopwatch(), Stopwatch()

        def fits() -> Fits:
            for fold, held_out in enumerate(folds):
                on_fold(fold)
                taught = np.setdiff1d(np.concatenate(folds), held_out)
                yield self._fitted(method, taught, fitting), held_out

        findings = self._score(fits(), predicting, explained)
        return Record(*findings, fitting.seconds / len(folds), predicting.seconds / len(folds))

    def _fitted(self, method: Any, cases: NDArray, stopwatch: Stopwatch) -> Any:
        model = clone(method)
        with stopwatch.running():
            self._fit(model, cases)
        return model

    @abstractmethod
    def methods(self) -> dict[str, Any]:
        """Return the unfitted rivals that suit this data, by name."""

    @abstractmethod
    def _fit(self, model: Any, cases: NDArray) -> None:
        """Fit the model to these cases."""

    @abstractmethod
    def _score(self, fits: Fits, stopwatch: Stopwatch, explained: bool) -> Findings:
        """Score each fold's model, and time its predictions."""


class LabelingProblem(Problem):
    """A problem whose cases have a label for each of their samples."""

    _assessor: Callable[[], Assessor]

    @staticmethod
    @abstractmethod
    def assess(model: Any, X: Any, y: Any, names: Any, explained: bool) -> Assessment:
        """Score a labeler that was fitted elsewhere on all of this data."""

    def _score(self, fits: Fits, stopwatch: Stopwatch, explained: bool) -> Findings:
        assessor = self._assessor()
        by_fold: dict[int, Confusion] = defaultdict(Confusion)
        by_unit: dict[int, Confusion] = defaultdict(Confusion)
        for fold, (model, cases) in enumerate(fits):
            confusions = self._count(model, cases, assessor, stopwatch)
            for unit, confusion in zip(self.unit_of[cases], confusions, strict=True):
                if confusion.classes:
                    by_fold[fold] = pooled(by_fold[fold], confusion)
                    by_unit[unit] = pooled(by_unit[unit], confusion)
        units, score_of = sorted(by_unit), assessor.score_of
        return (
            assessor.result(self._influences(model, cases) if explained else ()),
            [score_of(confusion) for confusion in by_fold.values()],
            pd.Series([score_of(by_unit[u]) for u in units], [self.unit_names[u] for u in units]),
        )

    @abstractmethod
    def _count(
        self, model: Any, cases: NDArray, assessor: Any, stopwatch: Stopwatch
    ) -> Iterator[Confusion]:
        """Label these cases, and yield what the assessor makes of each."""

    @abstractmethod
    def _influences(self, model: Any, cases: NDArray) -> list[dict[str, float]]:
        """Return what mattered to each stage of our fitted labeler on these cases."""


def for_data_of(model: Any, rival: Any) -> Any:
    """Give the rival those of the model's data settings that it takes."""
    ours, its = model.get_params(deep=False), rival.get_params(deep=False)
    return rival.set_params(
        **{key: ours[key] for key in _DATA_SETTINGS if key in its and key in ours}
    )


def first_classifier(model: Any) -> Any:
    return as_list(model.classifier)[0]


def base_classifier(model: Any) -> Any:
    return clone(model).set_params(
        classifier=clone(first_classifier(model), safe=False),
        stages=1,
        compression=None,
        graph_cut=None,
        shifts=None,
    )


def published_stacks(model: Any) -> dict[str, Any]:
    plain = base_classifier(model).set_params(stages=2, context=Window())
    if getattr(model, "lookahead", None) is not None:
        plain.set_params(lookahead=None)  # as all the other rivals, it sees ahead
    return {
        "plain SSL": plain,
        "paper": for_data_of(model, type(model)(preset="paper")),
    }
