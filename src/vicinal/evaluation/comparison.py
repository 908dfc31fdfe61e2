"""The result of `compare`: scores side by side, their tests, and the verdict."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import floor, log2
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from vicinal.evaluation.report import write_report
from vicinal.evaluation.scorer import Scores, without_nan
from vicinal.evaluation.statistics import (
    ALPHA,
    Friedman,
    friedman,
    holm,
    nemenyi,
    signed_rank_sum,
    wilcoxon,
)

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


class MethodResult(NamedTuple):
    """What cross-validation found for one method. See `Comparison` for the fields."""

    scores: Scores
    spread: float
    unit_scores: pd.Series
    fit_seconds: float
    predict_seconds: float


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
