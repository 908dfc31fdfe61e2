"""Runs one method through the folds of a problem."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.evaluation.assessment import METRICS, Assessor
from vicinal.evaluation.comparison import Record
from vicinal.evaluation.outcomes import stages_of
from vicinal.evaluation.problem import LabelingProblem
from vicinal.evaluation.stopwatch import Stopwatch
from vicinal.evaluation.tag_assessment import assess_tags
from vicinal.evaluation.tag_problem import TagProblem
from vicinal.metrics import Confusion, TagScores


def cross_validate(
    method: Any,
    problem: LabelingProblem,
    folds: list[NDArray],
    on_fold: Callable[[int], None],
    explained: bool,
) -> Record:
    """Fit a copy of the method without each fold, and score it on that fold.

    If it is to be ``explained``, the last fold's model also shows which planes mattered.
    """
    assessor, fit_seconds, predicting = Assessor(problem.kind), 0.0, Stopwatch()
    by_fold: dict[int, Confusion] = defaultdict(Confusion)
    by_unit: dict[int, Confusion] = defaultdict(Confusion)

    def predict(model: Any, X: Any) -> list[Any]:
        with predicting.running():
            return stages_of(model, X)

    for fold, held_out in enumerate(folds):
        on_fold(fold)
        model, seconds = problem.fitted(method, np.setdiff1d(np.concatenate(folds), held_out))
        fit_seconds += seconds
        outcomes = problem.outcomes(model, held_out, partial(predict, model))
        for unit, outcome in zip(problem.unit_of[held_out], outcomes, strict=True):
            assessor.add(*outcome)
            if outcome.scored.any():
                pair = outcome.truth[outcome.scored], outcome.predictions[-1][outcome.scored]
                by_fold[fold].add(*pair)
                by_unit[unit].add(*pair)

    _, score_of = METRICS[problem.kind]
    units = sorted(by_unit)
    return Record(
        assessor.result(problem.influences(model, held_out) if explained else ()),
        [score_of(confusion) for confusion in by_fold.values()],
        pd.Series([score_of(by_unit[u]) for u in units], [problem.unit_names[u] for u in units]),
        fit_seconds / len(folds),
        predicting.seconds / len(folds),
    )


def cross_validate_tags(
    method: Any,
    problem: TagProblem,
    folds: list[NDArray],
    on_fold: Callable[[int], None],
    explained: bool,
) -> Record:
    """Do the same for tags. To be ``explained`` is to get curves and examples."""
    truth, predicted = problem.truth, np.empty(len(problem.truth), object)
    fit_seconds, predict_seconds, probabilities = 0.0, 0.0, []
    for fold, held_out in enumerate(folds):
        on_fold(fold)
        model, seconds = problem.fitted(method, np.setdiff1d(np.concatenate(folds), held_out))
        fit_seconds += seconds
        predicted[held_out], values, seconds = problem.tagged(model, held_out)
        predict_seconds += seconds
        if explained:
            probabilities.append(pd.DataFrame(values, held_out, model.classes_))

    def score_of(cases: NDArray) -> float:
        return TagScores(truth[cases], predicted[cases]).micro_f1()

    details = (pd.concat(probabilities).sort_index(), problem.images) if explained else ()
    units = pd.Series(problem.unit_of).groupby(problem.unit_of).indices.values()
    return Record(
        assess_tags(truth.tolist(), predicted.tolist(), problem.tags, problem.names, *details),
        [score_of(held_out) for held_out in folds],
        pd.Series([score_of(cases) for cases in units], problem.unit_names),
        fit_seconds / len(folds),
        predict_seconds / len(folds),
    )
