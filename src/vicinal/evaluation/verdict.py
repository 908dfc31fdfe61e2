"""Says in plain sentences what a comparison shows, and what it doesn't."""

from math import floor, log2

import pandas as pd

from vicinal.evaluation.statistics import ALPHA, signed_rank_sum

_SENTENCES = {
    "worse": "{ours} is significantly worse than {names}.",
    "mixed": "Against {names} the evidence is mixed: the pooled {metric} and the ranks by {unit} "
    "disagree.",
    "unclear": "{ours} doesn't differ significantly from {names}.",
    "better": "{ours} is significantly better than {names}.",
}


def verdict(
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
