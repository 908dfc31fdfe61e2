"""Cross-validation: `compare`, its result and verdict, and a splitter for sequences."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import floor, log2
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, GroupKFold

from vicinal.errors import InputError, MissingDependencyError
from vicinal.evaluation.report import write_report
from vicinal.evaluation.scorer import FoldModels, Scorer, Scores, Stopwatch, without_nan
from vicinal.evaluation.statistics import (
    ALPHA,
    Friedman,
    friedman,
    holm,
    nemenyi,
    signed_rank_sum,
    wilcoxon,
)
from vicinal.familiarity import one_warning
from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler
from vicinal.labeling.objects.scoring import ObjectScorer
from vicinal.labeling.pixels.scoring import PixelScorer
from vicinal.labeling.sequences.rows import Rows, is_collection
from vicinal.labeling.sequences.scoring import SequenceScorer
from vicinal.progress import report
from vicinal.settings import choice, whole_number
from vicinal.tagging import Tagger
from vicinal.tagging.scoring import TagScorer

_OURS = "Vicinal"
_TASK = "Comparing methods"
_SENTENCES = {
    "worse": "{ours} is significantly worse than {names}.",
    "mixed": "Against {names} the evidence is mixed: the pooled {metric} and the ranks by {unit} "
    "disagree.",
    "unclear": "{ours} doesn't differ significantly from {names}.",
    "better": "{ours} is significantly better than {names}.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Methods that were cross-validated on the same folds. `compare` makes it.

    Attributes
    ----------
    kind, metric : str
        The kind of data, and the name of the score.
    ours : str
        The name of the method that the others are tested against.
    protocol : str
        How the data was split.
    unit : {"image", "sequence", "item", "group", "block"}
        What the tests take as one observation.
    table : DataFrame
        By method, best first. ``score`` is pooled over all held-out samples, and ``spread`` is
        its standard deviation across folds. ``fit_seconds`` and ``predict_seconds`` are per fold.
        ``mean_rank`` is over the units. ``p_value`` is Wilcoxon's against ours, with Holm's
        correction.
    unit_scores : DataFrame of shape (n_units, n_methods)
    assessments : dict
        By method: further ``scores``, scores ``by_class``, and ``stage_scores``.
    skipped : dict
        Why each method that is missing from the table couldn't run.
    friedman : result of `friedman`, or None
    critical_difference : float or None
        That of `nemenyi`. Both are None without two methods and two units.
    verdict : list of str
        What it all shows, in plain sentences.
    """

    kind: str
    metric: str
    ours: str
    protocol: str
    unit: str
    table: pd.DataFrame
    unit_scores: pd.DataFrame
    assessments: dict[str, Scores]
    skipped: dict[str, str]
    friedman: Friedman | None
    critical_difference: float | None
    verdict: list[str]

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.4g}".format, na_rep="")
        skipped = [f"Skipped {name}: {reason}" for name, reason in self.skipped.items()]
        return "\n".join([self.protocol, table, *self.verdict, *skipped])

    def to_dict(self) -> dict[str, Any]:
        """Return plain data for JSON, with None for a number that isn't finite."""
        methods = [
            {
                "name": name,
                **row,
                "stage_scores": self.assessments[name].stage_scores,
                "scores": self.assessments[name].scores,
                "unit_scores": self.unit_scores[name].tolist(),
            }
            for name, row in self.table.to_dict("index").items()
        ]
        return without_nan(
            {
                "kind": self.kind,
                "metric": self.metric,
                "ours": self.ours,
                "protocol": self.protocol,
                "unit": self.unit,
                "units": self.unit_scores.index.tolist(),
                "methods": methods,
                "skipped": self.skipped,
                "friedman": self.friedman and self.friedman._asdict(),
                "critical_difference": self.critical_difference,
                "verdict": self.verdict,
            }
        )

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        write_report(path, self)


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
    scorer = _scorer_class(model, parts)(model, X, y, groups, names)
    n_units = len(scorer.unit_names)
    if n_units < 2:
        remedy = "leave out the groups" if scorer.unit == "group" else "cut it into tiles"
        raise InputError(
            f"There is only one {scorer.unit}, so none can be held out to compare on. "
            f"Give more, or {remedy}."
        )
    contenders = {_OURS: model, **_rivals(scorer, methods)}
    if isinstance(cv, str) and cv == "leave-one-out":
        cv = n_units
    n_folds = min(whole_number("cv must be 'leave-one-out', or it", cv, 2), n_units)
    folds, total = scorer.folds(n_folds), len(contenders) * n_folds

    def progress(index: int, fold: int) -> None:
        report(_TASK, index * n_folds + fold, total)

    results: dict[str, MethodResult] = {}
    skipped: dict[str, str] = {}
    for index, (name, method) in enumerate(contenders.items()):
        on_fold = partial(progress, index)
        try:
            with one_warning(scoring=True, silent=True):
                results[name] = _cross_validate(scorer, method, folds, on_fold, name == _OURS)
        except Exception as error:
            if name == _OURS:
                raise
            is_plain = isinstance(error, InputError | MissingDependencyError)
            skipped[name] = str(error) if is_plain else f"{type(error).__name__}: {error}"
    report(_TASK, total, total)
    scheme = "Leave-one-out" if n_folds == n_units else f"{n_folds}-fold"
    protocol = f"{scheme} cross-validation over {n_units} {scorer.units_in_words()}."
    return tabulate(results, skipped, _OURS, protocol, scorer.unit)


class SequenceKFold(BaseCrossValidator):
    """K folds of about equal size, in which no sequence or group is on both sides.

    Parameters
    ----------
    n_splits : int, default=5
    sequence : column name, optional
        The column that says which sequence a row belongs to. Not needed for a list of sequences,
        or if `split` gets ``groups``.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"well": list("aaabb"), "density": range(5)})
    >>> [test.tolist() for _, test in SequenceKFold(2, sequence="well").split(table)]
    [[0, 1, 2], [3, 4]]
    """

    def __init__(self, n_splits: int = 5, *, sequence: Hashable | None = None) -> None:
        self.n_splits = n_splits
        self.sequence = sequence

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield training and test indices: of a table's rows, or of a list's sequences."""
        if groups is None and is_collection(X):
            groups = np.arange(len(X))
        elif groups is None:
            groups = Rows.of(X).sequence_numbers(self.sequence)
        yield from GroupKFold(self.n_splits).split(np.empty(len(X)), groups=groups)


class MethodResult(NamedTuple):
    """What cross-validation found for one method. See `Comparison` for the fields."""

    scores: Scores
    spread: float
    unit_scores: pd.Series
    fit_seconds: float
    predict_seconds: float


def _scorer_class(model: Any, parts: Any) -> Callable[..., Scorer]:
    if isinstance(model, PixelLabeler):
        return partial(PixelScorer, parts=parts)
    if not isinstance(model, Tagger | ObjectLabeler | SequenceLabeler):
        raise InputError(
            "model must be a Tagger, a PixelLabeler, an ObjectLabeler or a SequenceLabeler, not "
            f"{type(model).__name__}. Pass other estimators in `methods`."
        )
    if parts is not None:
        raise InputError("Only a PixelLabeler takes parts. Leave them out.")
    if isinstance(model, Tagger):
        return TagScorer
    return ObjectScorer if isinstance(model, ObjectLabeler) else SequenceScorer


def _rivals(scorer: Scorer, methods: Iterable[str] | Mapping[str, Any] | None) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        if _OURS in methods:
            raise InputError(f"{_OURS!r} is the name of `model`. Give the other method another.")
        return {str(name): method for name, method in methods.items()}
    built_in = scorer.rivals()
    wanted = built_in if methods is None else [methods] if isinstance(methods, str) else methods
    known = [_OURS, *built_in]
    return {name: built_in[name] for name in wanted if choice("A method", name, known) != _OURS}


def _cross_validate(
    scorer: Scorer, method: Any, folds: list[NDArray], on_fold: Callable[[int], None], explain: bool
) -> MethodResult:
    """Fit a copy of the method without each fold, and score it on that fold."""
    fitting, predicting, cases = Stopwatch(), Stopwatch(), np.concatenate(folds)

    def models() -> FoldModels:
        for fold, held_out in enumerate(folds):
            on_fold(fold)
            yield scorer.fit(method, np.setdiff1d(cases, held_out), fitting), held_out

    scores, counts = scorer.score(models(), predicting, explain)

    def scores_by(keys: NDArray) -> pd.Series:
        groups = defaultdict(list)
        for key, own in zip(keys, counts, strict=True):
            if own is not None:
                groups[key].append(own)
        return pd.Series({key: scorer.pooled_score(groups[key]) for key in sorted(groups)})

    by_fold = scores_by(np.repeat(np.arange(len(folds)), [len(each) for each in folds]))
    by_unit = scores_by(scorer.unit_of[cases]).rename(scorer.unit_names.__getitem__)
    return MethodResult(
        scores,
        by_fold.std(),
        by_unit,
        fitting.seconds / len(folds),
        predicting.seconds / len(folds),
    )


def tabulate(
    results: Mapping[str, MethodResult],
    skipped: dict[str, str],
    ours: str,
    protocol: str,
    unit: str,
) -> Comparison:
    """Put the methods' results side by side, and test them against that of ``ours``."""
    results = dict(sorted(results.items(), key=lambda item: -item[1].scores.stage_scores[-1]))
    unit_scores = pd.DataFrame({name: each.unit_scores for name, each in results.items()})
    rows = [
        (each.scores.stage_scores[-1], each.spread, each.fit_seconds, each.predict_seconds)
        for each in results.values()
    ]
    table = pd.DataFrame(rows, list(results), ["score", "spread", "fit_seconds", "predict_seconds"])
    table["mean_rank"] = unit_scores.rank(axis=1, ascending=False).mean()
    others = [name for name in results if name != ours]
    p_values = [wilcoxon(unit_scores[ours], unit_scores[name]) for name in others]
    table["p_value"] = holm(pd.Series(p_values, others, np.float64))
    own, testable = results[ours].scores, min(unit_scores.shape) > 1
    verdict = _verdict(table, unit_scores, ours, own.metric, unit)
    if unit == "block":
        verdict.append("Blocks of one sequence aren't independent, so p-values may be too small.")
    return Comparison(
        own.kind,
        own.metric,
        ours,
        protocol,
        unit,
        table,
        unit_scores,
        {name: each.scores for name, each in results.items()},
        skipped,
        friedman(unit_scores) if testable else None,
        nemenyi(unit_scores).critical_difference if testable else None,
        verdict,
    )


def _verdict(
    table: pd.DataFrame, unit_scores: pd.DataFrame, ours: str, metric: str, unit: str
) -> list[str]:
    """Judge ``ours`` against each other row of a `Comparison`'s table."""
    others = table.drop(ours)
    if others.empty:
        return [f"No other method ran, so there is nothing to compare {ours} with."]
    leads = {name: _leads(table, unit_scores, ours, name) for name in others.index}
    own, best = table.at[ours, "score"], others["score"].idxmax()
    rival = others.at[best, "score"]
    outranking = [name for name, each in leads.items() if min(each) < 0]
    if own < rival:
        headline = f"{ours} loses: {best} has the best {metric}, {rival:.4f} against {own:.4f}."
    elif own == rival:
        headline = f"{ours} and {best} share the best {metric}, {own:.4f}."
    elif outranking:
        headline = (
            f"There is no clear winner: {ours} leads in pooled {metric}, {own:.4f} against "
            f"{rival:.4f}, but the ranks by {unit} favor {_listed(outranking)}."
        )
    else:
        headline = f"{ours} has the best {metric}, {own:.4f}; next is {best} with {rival:.4f}."

    needed = _units_needed(len(others))
    if len(unit_scores) < needed:
        return [
            headline,
            f"There are too few {unit}s for a test to tell the methods apart: {len(unit_scores)}, "
            f"where at least {needed} are needed. Any difference may be chance.",
        ]
    findings = {name: _finding(each, table.at[name, "p_value"]) for name, each in leads.items()}
    sentences = [headline]
    for finding, template in _SENTENCES.items():
        if names := [name for name in findings if findings[name] == finding]:
            sentences.append(
                template.format(ours=ours, names=_listed(names), metric=metric, unit=unit)
            )
    return sentences


def _leads(table: pd.DataFrame, unit_scores: pd.DataFrame, ours: str, other: str) -> list[float]:
    """Return three numbers, each positive if its view of the evidence favors ``ours``."""
    return [
        table.at[ours, "score"] - table.at[other, "score"],
        table.at[other, "mean_rank"] - table.at[ours, "mean_rank"],
        signed_rank_sum(unit_scores[ours], unit_scores[other]),
    ]


def _finding(leads: list[float], p_value: float) -> str:
    if p_value >= ALPHA:
        return "unclear"
    return "better" if min(leads) > 0 else "worse" if max(leads) < 0 else "mixed"


def _units_needed(n_tests: int) -> int:
    """Return the fewest units with which winning on each is significant: p = 2 / 2**units."""
    return floor(log2(2 * n_tests / ALPHA)) + 1


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
