"""The kinds of data. A new one is a `Problem`, a row here, and a section of the report."""

from typing import Any

from vicinal.errors import InputError
from vicinal.evaluation.assessment import Assessment
from vicinal.evaluation.object_problem import ObjectProblem
from vicinal.evaluation.pixel_problem import PixelProblem
from vicinal.evaluation.problem import Problem
from vicinal.evaluation.sequence_problem import SequenceProblem
from vicinal.evaluation.tag_problem import TagProblem
from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler
from vicinal.tagging import Tagger

_PROBLEMS: dict[type, type[Problem]] = {
    Tagger: TagProblem,
    PixelLabeler: PixelProblem,
    ObjectLabeler: ObjectProblem,
    SequenceLabeler: SequenceProblem,
}


def problem_type(model: Any) -> Any:
    for estimator, problem in _PROBLEMS.items():
        if isinstance(model, estimator):
            return problem
    *others, last = (f"a {estimator.__name__}" for estimator in _PROBLEMS)
    raise InputError(
        f"model must be {', '.join(others)} or {last}, not {type(model).__name__}. "
        "Pass other estimators in `methods`."
    )


def assess(
    model: Any, X: Any, y: Any, names: Any = None, *, with_influences: bool = False, **options: Any
) -> Assessment:
    """Score a fitted labeler. Unlabeled samples and those without data don't count.

    ``X``, ``y`` and ``options`` are as for its ``score``. ``names`` has one per image or table.
    """
    return problem_type(model).assess(model, X, y, names, with_influences, **options)
