"""How well one method labels held-out data, pooled a case at a time."""

from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, ClassVar

import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.metrics.confusion import Confusion, pooled

SHOWN_CASES = 3


@dataclass(frozen=True, eq=False)
class Case:
    """An image (y, x), a volume's slice with the most errors (y, x), or a sequence (n,).

    ``truth``, ``predicted`` and ``scored``, which says where the truth counts, have that shape.
    ``picture`` is uint8 (y, x) or (y, x, 3). ``score`` is that of the whole, at its full size.
    """

    name: str
    score: float
    truth: NDArray
    predicted: NDArray
    scored: NDArray
    picture: NDArray | None = None


@dataclass(frozen=True, eq=False)
class Scores:
    """One method's scores on held-out data of any ``kind``.

    Attributes
    ----------
    metric : str
        The name of the main score, which ``stage_scores`` holds.
    scores : dict
        By display name.
    by_class : DataFrame
        Per class: its count, precision, recall and F1, and for labels IoU.
    case_scores : Series
        By the name of the image, sequence or item, for those with labels.
    best, worst : list
        A few cases to show, the most extreme first. None is in both.
    """

    kind: str
    metric: str
    stage_scores: list[float]
    scores: dict[str, float]
    by_class: pd.DataFrame
    case_scores: pd.Series
    best: list[Any]
    worst: list[Any]


@dataclass(frozen=True, eq=False)
class Assessment(Scores):
    """The scores of a label for each sample. Precision, recall, F1 and IoU are means over classes.

    The last of the ``stages`` is the final answer's. ``influences`` says per stage how much each
    set of planes mattered, and may be empty.
    """

    stages: list[Confusion]
    influences: list[dict[str, float]]


class Assessor:
    """Builds an `Assessment`, holding only the best and the worst cases.

    Each kind's ``add`` counts a case, and returns the confusion of its final labels.
    """

    kind: ClassVar[str]
    metric: ClassVar[str]
    score_of: ClassVar[Callable[..., float]]

    def __init__(self) -> None:
        self._stages = [Confusion()]
        self._case_scores: list[tuple[str, float]] = []
        self._extremes: list[Case] = []

    def _record(self, name: str, stages: list[Confusion], *shown: NDArray) -> None:
        # The models of different folds keep different numbers of stages. One that has ended
        # stays with its last answer.
        self._stages = [
            pooled(*(each[min(stage, len(each) - 1)] for each in (self._stages, stages)))
            for stage in range(max(len(self._stages), len(stages)))
        ]
        score = self.score_of(stages[-1])
        self._case_scores.append((name, score))
        insort(self._extremes, Case(name, score, *shown), key=attrgetter("score"))
        del self._extremes[SHOWN_CASES:-SHOWN_CASES]

    def _scores(self, final: Confusion) -> dict[str, float]:
        return {
            "accuracy": final.accuracy(),
            "precision": final.mean_precision(),
            "recall": final.mean_recall(),
            "F1": final.mean_f1(),
            "IoU": final.mean_iou(),
            "kappa": final.kappa(),
        }

    def result(self, influences: Iterable[dict[str, float]] = ()) -> Assessment:
        if not self._case_scores:
            raise InputError("There are no labeled samples to score. Add labels.")
        final = self._stages[-1]
        by_class = {
            "samples": final.counts.sum(axis=1),
            "precision": list(final.precision().values()),
            "recall": list(final.recall().values()),
            "F1": list(final.f1().values()),
            "IoU": list(final.iou().values()),
        }
        names, case_scores = zip(*self._case_scores, strict=True)
        n_worst = -(-len(self._extremes) // 2)
        return Assessment(
            self.kind,
            self.metric,
            [self.score_of(stage) for stage in self._stages],
            self._scores(final),
            pd.DataFrame(by_class, final.classes),
            pd.Series(case_scores, names),
            best=self._extremes[n_worst:][::-1],
            worst=self._extremes[:n_worst],
            stages=self._stages,
            influences=list(influences),
        )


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
