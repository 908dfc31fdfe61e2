"""`compare`: cross-validates a model and its rivals on the same folds."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from vicinal.errors import InputError, MissingDependencyError
from vicinal.evaluation.assessment import Assessment
from vicinal.evaluation.comparison import Comparison, Record, judge
from vicinal.evaluation.problem import Problem
from vicinal.familiarity import one_warning
from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler
from vicinal.labeling.objects.scoring import ObjectProblem
from vicinal.labeling.pixels.scoring import PixelProblem
from vicinal.labeling.sequences.scoring import SequenceProblem
from vicinal.learners.forest import import_lightgbm
from vicinal.progress import report
from vicinal.settings import choice, whole_number
from vicinal.tagging import Tagger
from vicinal.tagging.scoring import TagProblem

_PROBLEMS: dict[type, type[Problem]] = {
    Tagger: TagProblem,
    PixelLabeler: PixelProblem,
    ObjectLabeler: ObjectProblem,
    SequenceLabeler: SequenceProblem,
}
OURS = "Vicinal"
_TASK = "Comparing methods"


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


def compare(
    model: PixelLabeler | ObjectLabeler | SequenceLabeler | Tagger,
    X: Any,
    y: Any,
    groups: Any = None,
    *,
    methods: Iterable[str] | Mapping[str, Any] | None = None,
    cv: int | str = 3,
    names: Sequence[Any] | None = None,
    parts: Any = None,
) -> Comparison:
    """Find out which method labels this data best, and whether the differences are significant.

    Parameters
    ----------
    model : PixelLabeler, ObjectLabeler, SequenceLabeler or Tagger
        The method that the others are tested against, called "Vicinal" in the result. The
        built-in methods share its data settings, such as ``ignore_label`` and ``sequence``. Only
        copies of it are fitted.
    X, y, groups
        As for the model's ``fit``. No group, image or sequence is ever on both sides of a fold,
        except that a lone sequence is cut into blocks.
    methods : list of str, or dict of estimators by name, optional
        By default "base classifier", "plain SSL" and "paper"; for pixels also "graph cut"; for
        sequences also "sliding window", "recurrent sliding window", "HMM", "MEMM" and "CRF".
        For objects, "base classifier", "pixels + watershed" and "threshold + watershed".
        For tags, "paper", "one-vs-rest SVC", "random forest" and "most frequent tags".
        One that fails on the data is listed in the result's ``skipped``.
    cv : int or "leave-one-out", default=3
        The number of folds, at most one per group, image, sequence or item.
    names : sequence, optional
        What to call each image or tagged item, or each table of a list.
    parts : like ``y``, optional
        Part labels, for every `PixelLabeler` of more than one stage.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = [np.repeat(rng.integers(2, size=5), 20) for _ in range(6)]
    >>> X = [labels[:, None] + rng.normal(size=(100, 1)) for labels in y]
    >>> result = compare(SequenceLabeler(stages=1, neighbors=0, folds=2), X, y, methods=["HMM"])
    >>> result.verdict[0]
    'Vicinal loses: HMM has the best accuracy, ...'
    """
    kind, options = problem_type(model), {} if parts is None else {"parts": parts}
    if options and not kind.takes_parts:
        raise InputError("Only a PixelLabeler takes parts. Leave them out.")
    problem: Problem = kind(model, X, y, groups, names, **options)
    contenders = {OURS: model, **_rivals(problem, methods)}
    n_folds = _fold_count(cv, len(problem.unit_names))
    folds, total = problem.folds(n_folds), len(contenders) * n_folds

    def progress(index: int, fold: int) -> None:
        report(_TASK, index * n_folds + fold, total)

    with suppress(MissingDependencyError):
        import_lightgbm()  # or the first method's time would include loading it
    records: dict[str, Record] = {}
    skipped: dict[str, str] = {}
    for index, (name, method) in enumerate(contenders.items()):
        on_fold = partial(progress, index)
        try:
            with one_warning(scoring=True, silent=True):
                records[name] = problem.cross_validate(method, folds, on_fold, name == OURS)
        except Exception as error:
            if name == OURS:
                raise
            is_plain = isinstance(error, InputError | MissingDependencyError)
            skipped[name] = str(error) if is_plain else f"{type(error).__name__}: {error}"
    report(_TASK, total, total)
    return judge(records, skipped, OURS, _protocol(problem, n_folds), problem.unit)


def _rivals(problem: Problem, methods: Iterable[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        if OURS in methods:
            raise InputError(f"{OURS!r} is the name of `model`. Give the other method another.")
        return {str(name): method for name, method in methods.items()}
    built_in = problem.methods()
    wanted = built_in if methods is None else [methods] if isinstance(methods, str) else methods
    known = [OURS, *built_in]
    return {name: built_in[name] for name in wanted if choice("A method", name, known) != OURS}


def _fold_count(cv: Any, n_units: int) -> int:
    if isinstance(cv, str) and cv == "leave-one-out":
        return n_units
    return min(whole_number("cv must be 'leave-one-out', or it", cv, 2), n_units)


def _protocol(problem: Problem, n_folds: int) -> str:
    count = len(problem.unit_names)
    scheme = "Leave-one-out" if n_folds == count else f"{n_folds}-fold"
    return f"{scheme} cross-validation over {count} {problem.units_in_words()}."
