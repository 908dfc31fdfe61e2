"""How well one method labels held-out data, pooled a case at a time."""

from bisect import insort
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.evaluation.cases import Case, small_case
from vicinal.evaluation.outcomes import (
    Outcome,
    checked_names,
    image_outcome,
    named_sequences,
    sequence_outcomes,
    stages_of,
)
from vicinal.labeling import influences
from vicinal.labeling.pixels.image_sets import one_per_image, rasters
from vicinal.labeling.sequences.row_labels import true_labels
from vicinal.labeling.sequences.rows import Rows
from vicinal.metrics import Confusion, Segments
from vicinal.progress import report
from vicinal.settings import as_list

# The name of each kind's main score, and how it follows from a confusion matrix.
METRICS = {
    "pixels": ("mean IoU", Confusion.mean_iou),
    "sequences": ("accuracy", Confusion.accuracy),
}
SHOWN_CASES = 3
IMAGES_FOR_INFLUENCES = 3


@dataclass(frozen=True, eq=False)
class Assessment:
    """One method's scores on held-out data.

    Attributes
    ----------
    kind : {"pixels", "sequences"}
    metric : str
        The name of the main score, which ``stage_scores`` and ``case_scores`` hold.
    stages : list of Confusion
        The last is the final answer's.
    stage_scores : list of float
    scores : dict
        By display name. Precision, recall, F1 and IoU are means over the classes.
    by_class : DataFrame
        Per class: samples, precision, recall, F1 and IoU.
    case_scores : Series
        By the name of the image or sequence, for those with labeled samples.
    best, worst : list of Case
        Up to three each, the most extreme first. No case is in both.
    influences : list of dict
        Per stage, how much each set of planes mattered. It may be empty.
    """

    kind: str
    metric: str
    stages: list[Confusion]
    stage_scores: list[float]
    scores: dict[str, float]
    by_class: pd.DataFrame
    case_scores: pd.Series
    best: list[Case]
    worst: list[Case]
    influences: list[dict[str, float]]


class Assessor:
    """Builds an `Assessment`, holding only the best and the worst cases."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._metric, self._score_of = METRICS[kind]
        self._stages = [Confusion()]
        self._segments = Segments()
        self._case_scores: list[tuple[str, float]] = []
        self._extremes: list[Case] = []

    def add(
        self,
        name: str,
        truth: NDArray,
        predictions: list[NDArray],
        scored: NDArray,
        picture: NDArray | None = None,
    ) -> None:
        """Count a case, given each stage's labels, and its image with any channels last."""
        if not scored.any():
            return
        # The models of different folds keep different numbers of stages. One that has ended
        # stays with its last answer.
        while len(self._stages) < len(predictions):
            self._stages.append(deepcopy(self._stages[-1]))
        known, final = truth[scored], predictions[-1]
        for stage, confusion in enumerate(self._stages):
            confusion.add(known, predictions[min(stage, len(predictions) - 1)][scored])
        if self._kind == "sequences":
            self._segments.add(truth, final, scored)
        score = self._score_of(Confusion().add(known, final[scored]))
        self._case_scores.append((name, score))
        case = small_case(name, score, truth, final, scored, picture)
        insort(self._extremes, case, key=attrgetter("score"))
        del self._extremes[SHOWN_CASES:-SHOWN_CASES]

    def result(self, influences: Iterable[dict[str, float]] = ()) -> Assessment:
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
        if self._kind == "sequences":
            scores["true segments"] = self._segments.n_true
            scores["predicted segments"] = self._segments.n_predicted
            scores["segmental F1"] = self._segments.f1()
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
            self._kind,
            self._metric,
            self._stages,
            [self._score_of(stage) for stage in self._stages],
            scores,
            pd.DataFrame(by_class, final.classes),
            pd.Series(case_scores, names),
            best=self._extremes[n_worst:][::-1],
            worst=self._extremes[:n_worst],
            influences=list(influences),
        )


def assess(
    model: Any,
    X: Any,
    y: Any,
    names: Sequence[Any] | None = None,
    *,
    with_influences: bool = False,
    maps: Any = None,
) -> Assessment:
    """Score a fitted labeler or baseline. Unlabeled samples and those without data don't count.

    ``X``, ``y`` and ``maps`` are as for its ``score``. ``names`` has one per image or table.
    """
    model = getattr(model, "labeler_", model)  # A `GraphCut` is the labeler that it fitted.
    if hasattr(model, "sequence"):
        if maps is not None:
            raise InputError("Only a model for pixels takes maps. Leave them out.")
        assessor, outcomes = Assessor("sequences"), _of_sequences(model, X, y, names)
        sample, options = X, {}
    else:
        assessor, outcomes = Assessor("pixels"), _of_images(model, X, y, names, maps)
        sample = as_list(X)[:IMAGES_FOR_INFLUENCES]
        options = {} if maps is None else {"maps": as_list(maps)[:IMAGES_FOR_INFLUENCES]}
    for outcome in outcomes:
        assessor.add(*outcome)
    return assessor.result(influences(model, sample, **options) if with_influences else ())


def _of_sequences(model: Any, X: Any, y: Any, names: Sequence[Any] | None) -> Iterator[Outcome]:
    rows = Rows.of(X)
    predictions = [rows.per_row("predicted", stage) for stage in stages_of(model, X)]
    sequences = named_sequences(rows, model, names)
    truth = true_labels(rows, y, model)
    return sequence_outcomes(sequences, truth, predictions, model.ignore_label)


def _of_images(
    model: Any, X: Any, y: Any, names: Sequence[Any] | None, maps: Any
) -> Iterator[Outcome]:
    images = rasters(X, "image")
    masks = one_per_image(images, y)
    names = checked_names(names, [image.name for image in images], "image")
    maps = None if maps is None else one_per_image(images, maps, "map array")
    for index, each in enumerate(zip(names, images, masks, strict=True)):
        report("Scoring images", index, len(images))
        predict = partial(stages_of, model, **({} if maps is None else {"maps": maps[index]}))
        yield image_outcome(*each, predict, model.classes_, model.ignore_label)
    report("Scoring images", len(images), len(images))
