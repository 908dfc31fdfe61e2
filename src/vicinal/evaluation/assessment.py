"""How well one method labels held-out data, pooled a case at a time."""

from bisect import insort
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve

from vicinal.errors import InputError
from vicinal.lattice.raster import Raster
from vicinal.metrics import TagScores
from vicinal.metrics.confusion import Confusion, pooled
from vicinal.metrics.tags import most_specific, with_ancestors

SHOWN_CASES = 3
SHOWN_EXAMPLES = 6
SHOWN_CURVES = 6
_CURVE_POINTS = 201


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


class Curve(NamedTuple):
    """Precision against recall as the threshold falls. ``tag`` is None for all tags pooled."""

    tag: str | None
    recall: NDArray
    precision: NDArray
    average_precision: float


class Example(NamedTuple):
    """An image with its F1, its most specific true tags, and the tags that the model got wrong."""

    name: str
    score: float
    image: Raster
    true: list[str]
    missed: list[str]
    wrong: list[str]


@dataclass(frozen=True, eq=False)
class TagAssessment(Scores):
    """The ``case_scores`` are F1s, and only images are shown as `Example`s.

    With probabilities, there are ``curves`` of all tags pooled, and then of the commonest.
    """

    curves: list[Curve]


def assess_tags(
    truth: Sequence[set[str]],
    predicted: Sequence[set[str]],
    tags: Iterable[str],
    names: Sequence[str],
    probabilities: pd.DataFrame | None = None,
    images: Sequence[Raster] | None = None,
) -> TagAssessment:
    """Score sets of paths. ``probabilities`` has a row an item, and a column a known tag."""
    counted = TagScores(truth, predicted, tags)
    scores = {
        "micro-F1": counted.micro_f1(),
        "precision": counted.precision(),
        "recall": counted.recall(),
        "macro-F1": counted.macro_f1(),
        "hierarchical F1": counted.hierarchical_f1(),
        "specific F1": counted.specific_f1(),
        "Hamming loss": counted.hamming_loss(),
        "Hamming loss of no tags": counted.empty_hamming_loss(),
    }
    by_tag = counted.by_tag()
    examples = []
    if images is not None:
        order = np.argsort(counted.item_f1, kind="stable").tolist()
        del order[SHOWN_EXAMPLES:-SHOWN_EXAMPLES]
        examples = [
            _example(names[i], counted.item_f1[i], images[i], truth[i], predicted[i]) for i in order
        ]
    n_worst = len(examples) // 2
    return TagAssessment(
        "tags",
        "micro-F1",
        [scores["micro-F1"]],
        scores,
        by_tag,
        pd.Series(counted.item_f1, list(names)),
        best=examples[n_worst:][::-1],
        worst=examples[:n_worst],
        curves=[] if probabilities is None else _curves(truth, probabilities, by_tag["items"]),
    )


def _example(name: str, score: Any, image: Raster, truth: set[str], predicted: set[str]) -> Example:
    true, said = with_ancestors(truth), with_ancestors(predicted)
    ends, said_ends = most_specific(true), most_specific(said)
    return Example(
        name, float(score), image, sorted(ends), sorted(ends - said), sorted(said_ends - true)
    )


def _curves(
    truth: Sequence[set[str]], probabilities: pd.DataFrame, counts: pd.Series
) -> list[Curve]:
    if not counts.any():
        return []
    tags = probabilities.columns.union(counts.index)
    values = probabilities.reindex(columns=tags).fillna(0).to_numpy()  # Unknown tags come last.
    is_true = np.zeros(values.shape, bool)
    for row, paths in zip(is_true, truth, strict=True):
        row[[tags.get_loc(node) for node in with_ancestors(paths)]] = True
    curves = [_curve(None, is_true.ravel(), values.ravel())]
    for tag in counts[counts > 0].nlargest(SHOWN_CURVES).index:
        curves.append(_curve(tag, is_true[:, tags.get_loc(tag)], values[:, tags.get_loc(tag)]))
    return curves


def _curve(tag: str | None, is_true: NDArray, values: NDArray) -> Curve:
    precision, recall, _ = precision_recall_curve(is_true, values)
    # Without the last point, which no threshold gives, and from the highest threshold down.
    precision, recall = precision[-2::-1], recall[-2::-1]
    kept = np.unique(np.searchsorted(recall, np.linspace(0, 1, _CURVE_POINTS)))
    return Curve(tag, recall[kept], precision[kept], average_precision_score(is_true, values))


def without_nan(value: Any) -> Any:
    """Put None for each number that isn't finite."""
    if isinstance(value, dict):
        return {key: without_nan(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_nan(each) for each in value]
    return None if isinstance(value, float) and not isfinite(value) else value
