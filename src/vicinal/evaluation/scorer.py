"""The base of each kind's scorer, and the `Scores` that it returns.

The scorers themselves are in each kind's ``scoring.py``.
"""

from abc import ABC, abstractmethod
from bisect import insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import isfinite
from operator import attrgetter
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numba.core.event import install_timer
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from sklearn.utils.validation import has_fit_parameter

from vicinal.context import Window
from vicinal.errors import InputError
from vicinal.metrics.confusion import Confusion, pooled
from vicinal.settings import as_list

BASE = "base classifier"
_SHOWN_CASES = 3  # of the best, and as many of the worst
# These describe the data or the run. Every other setting is a choice of method.
_DATA_SETTINGS = (
    *("ignore_label", "nodata_label", "axes", "spacing", "channels", "background"),
    *("sequence", "order", "max_gap", "text", "words"),
    *("memory", "n_jobs", "random_state"),
)
# Each fold's fitted model, with the numbers of the cases that it hasn't seen.
FoldModels = Iterable[tuple[Any, NDArray]]


@dataclass(frozen=True, eq=False)
class Case:
    """What a report shows of an image (y, x), of one slice of a volume, or of a sequence (n,).

    ``truth``, ``predicted`` and ``scored``, which says where the truth counts, have that shape.
    ``picture`` is uint8 (y, x) or (y, x, 3). ``score`` is that of the whole, at its full size.
    For objects, ``mistakes`` holds the numbers of the missed ones and of the invented ones.
    """

    name: str
    score: float
    truth: NDArray
    predicted: NDArray
    scored: NDArray
    picture: NDArray | None = None
    mistakes: tuple[NDArray, ...] = ()


@dataclass(eq=False)
class Scores:
    """One method's scores on held-out data of any ``kind``.

    Attributes
    ----------
    metric : str
        The name of the main score, which ``stage_scores`` holds for each stage.
    scores : dict
        By display name.
    by_class : DataFrame
        Each class's count, precision, recall and F1, and for pixels and sequences its IoU. For
        objects, the rows are thresholds of IoU.
    case_scores : Series
        By the name of the image, sequence or item, for those with labels.
    best, worst : list
        A few cases to show, the most extreme first. None is in both.
    stages : list of Confusion
        For pixels and sequences. The last is that of the final labels.
    influences : list of dict
        How much each set of planes mattered to each stage, if that was asked for.
    by_image, by_kind : DataFrame or None
        For objects, each image's counts and score, and each kind's.
    curves : list
        For tags, precision against recall: of all tags pooled, and then of the commonest.
    """

    kind: str
    metric: str
    stage_scores: list[float]
    scores: dict[str, float]
    by_class: pd.DataFrame
    case_scores: pd.Series
    best: list[Any]
    worst: list[Any]
    stages: list[Confusion] = field(default_factory=list)
    influences: list[dict[str, float]] = field(default_factory=list)
    by_image: Any = None
    by_kind: Any = None
    curves: list[Any] = field(default_factory=list)

    def summary(self, **details: Any) -> dict[str, Any]:
        """Return the main score and the kind's ``details``, as plain data for JSON."""
        main = {"kind": self.kind, "metric": self.metric, "score": self.stage_scores[-1]}
        return without_nan(main | details)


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


class Scorer(ABC):
    """Labeled data of one kind, on which methods are fitted and scored.

    The data is a list of cases: images, sequences or tagged items. No fold splits a unit, which
    is a group if there are any, and otherwise a case.

    `vicinal.evaluation.compare` calls the methods below. Each kind also has a class method
    ``evaluate``, which returns a fitted model's `Scores` and their summary for JSON.
    """

    def __init__(self, model: Any, noun: str, names: list[str], groups: Any) -> None:
        self.model, self.names = model, names
        self.sizes = np.ones(len(names), int)
        self.unit, self.unit_of, self.unit_names = noun, np.arange(len(names)), names
        if groups is not None:
            self.unit_of, found = pd.factorize(pd.Series(groups, dtype=object))
            self.unit, self.unit_names = "group", [str(group) for group in found]
            if (self.unit_of < 0).any():
                raise InputError(f"Some {noun}s have no group. Give each one a group.")

    def folds(self, count: int) -> list[NDArray]:
        """Return the cases that each fold holds out. The folds are of about equal size."""
        case_of = np.repeat(np.arange(len(self.sizes)), self.sizes)
        splits = GroupKFold(count).split(case_of, groups=self.unit_of[case_of])
        return [np.unique(case_of[held_out]) for _, held_out in splits]

    def units_in_words(self) -> str:
        return f"{self.unit}s, none of which is split"

    @abstractmethod
    def rivals(self) -> dict[str, Any]:
        """Return the unfitted methods that suit this data, by name."""

    def fit(self, method: Any, cases: NDArray, stopwatch: Stopwatch) -> Any:
        """Return a copy of the method that is fitted to these cases."""
        model = clone(method)
        with stopwatch.running():
            X, y, groups = self._training_data(model, cases)
            options = self._fit_options(model, cases)
            if groups is not None and has_fit_parameter(model, "groups"):
                options["groups"] = groups
            model.fit(X, y, **options)
        return model

    @abstractmethod
    def score(
        self, models: FoldModels, stopwatch: Stopwatch, explain: bool
    ) -> tuple[Scores, list[Any]]:
        """Score each model on its cases, and time its predictions.

        Return the scores of all cases together, and each case's counts in turn, or None for one
        without labels. With ``explain``, the scores include what only a report shows.
        """

    @abstractmethod
    def pooled_score(self, counts: list[Any]) -> float:
        """Return the main score of several cases together, from the counts that `score` gave."""

    @abstractmethod
    def _training_data(self, model: Any, cases: NDArray) -> tuple[Any, Any, Any]:
        """Return ``X``, ``y`` and any ``groups`` of these cases, as the model takes them."""

    def _fit_options(self, model: Any, cases: NDArray) -> dict[str, Any]:
        return {}


class ExtremeCases:
    """Keeps only the best and the worst of the cases, since their pictures are large."""

    def __init__(self, key: Callable[[Case], Any] = attrgetter("score")) -> None:
        self._key = key
        self._cases: list[Case] = []

    def add(self, case: Case) -> None:
        insort(self._cases, case, key=self._key)
        del self._cases[_SHOWN_CASES:-_SHOWN_CASES]

    def best_and_worst(self) -> tuple[list[Case], list[Case]]:
        n_worst = (len(self._cases) + 1) // 2
        return self._cases[n_worst:][::-1], self._cases[:n_worst]


class ConfusionByStage:
    """Adds up the confusions of images or sequences. ``score_of`` computes the main ``metric``."""

    def __init__(self, kind: str, metric: str, score_of: Callable[[Confusion], float]) -> None:
        self._kind, self._metric, self._score_of = kind, metric, score_of
        self._stages = [Confusion()]
        self._case_scores: list[tuple[str, float]] = []
        self._extremes = ExtremeCases()

    def add(self, name: str, stages: list[Confusion], shown: Sequence[Any]) -> Confusion | None:
        """Add a case, with the arrays of its `Case`. Return its last confusion, unless empty."""
        if not stages[-1].classes:
            return None
        # The models of different folds keep different numbers of stages. One that has ended
        # stays with its last answer.
        self._stages = [
            pooled(each[min(stage, len(each) - 1)] for each in (self._stages, stages))
            for stage in range(max(len(self._stages), len(stages)))
        ]
        score = self._score_of(stages[-1])
        self._case_scores.append((name, score))
        self._extremes.add(Case(name, score, *shown))
        return stages[-1]

    def result(self) -> Scores:
        """Return the scores. Precision, recall, F1 and IoU are means over the classes."""
        if not self._case_scores:
            raise InputError("There are no labeled samples to score. Add labels.")
        final = self._stages[-1]
        scores = {
            "accuracy": final.accuracy(),
            "precision": final.mean_precision(),
            "recall": final.mean_recall(),
            "F1": final.mean_f1(),
            "IoU": final.mean_iou(),
            "kappa": final.kappa(),
        }
        by_class = {
            "samples": final.counts.sum(axis=1),
            "precision": list(final.precision().values()),
            "recall": list(final.recall().values()),
            "F1": list(final.f1().values()),
            "IoU": list(final.iou().values()),
        }
        names, case_scores = zip(*self._case_scores, strict=True)
        return Scores(
            self._kind,
            self._metric,
            [self._score_of(stage) for stage in self._stages],
            scores,
            pd.DataFrame(by_class, final.classes),
            pd.Series(case_scores, names),
            *self._extremes.best_and_worst(),
            stages=self._stages,
        )


def confusion_details(scores: Scores, model: Any, n_files: int) -> dict[str, Any]:
    """Return what the summaries of pixels and of sequences have in common."""
    final, by_class = scores.stages[-1], scores.by_class.rename(index=str)
    known = model.classes_.tolist()
    return {
        "stage_scores": scores.stage_scores,
        "accuracy": final.accuracy(),
        "files": n_files,
        "samples": int(final.counts.sum()),
        "unknown_classes": [str(each) for each in final.classes if each not in known],
        "scores": scores.scores,
        "by_class": by_class.to_dict("index"),
        "confusion": {"classes": by_class.index.tolist(), "counts": final.counts.tolist()},
    }


def without_nan(value: Any) -> Any:
    """Put None for each number that isn't finite."""
    if isinstance(value, dict):
        return {key: without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_nan(each) for each in value]
    return None if isinstance(value, float) and not isfinite(value) else value


def stages_of(model: Any, X: Any) -> list[Any]:
    """Return each stage's labels. A method without stages has one."""
    if hasattr(model, "staged_predict"):
        return list(model.staged_predict(X))
    return [model.predict(X)]


def checked_names(names: Sequence[Any] | None, defaults: list[str], noun: str) -> list[str]:
    if names is None:
        return defaults
    if len(names) != len(defaults):
        raise InputError(f"There are {len(names)} names for {len(defaults)} {noun}(s).")
    return [str(name) for name in names]


def for_data_of(model: Any, rival: Any) -> Any:
    """Give the rival those of the model's data settings that it takes."""
    ours, its = model.get_params(deep=False), rival.get_params(deep=False)
    return rival.set_params(
        **{key: ours[key] for key in _DATA_SETTINGS if key in its and key in ours}
    )


def first_classifier(model: Any) -> Any:
    return clone(as_list(model.classifier)[0], safe=False)


def base_classifier(model: Any) -> Any:
    """Return the labeler's first stage alone, which sees no context."""
    return clone(model).set_params(
        classifier=first_classifier(model), stages=1, compression=None, graph_cut=None, shifts=None
    )


def published_stacks(model: Any) -> dict[str, Any]:
    plain = base_classifier(model).set_params(stages=2, context=Window())
    if getattr(model, "lookahead", None) is not None:
        plain.set_params(lookahead=None)  # as all the other rivals, it sees ahead
    return {"plain SSL": plain, "paper": for_data_of(model, type(model)(preset="paper"))}
