"""Says in plain sentences what a comparison shows, and what it doesn't."""

from math import floor, log2

import pandas as pd

from vicinal.evaluation._statistics import ALPHA, signed_rank_sum


def verdict(
    table: pd.DataFrame, unit_scores: pd.DataFrame, ours: str, metric: str, unit: str
) -> list[str]:
    """Judge ``ours`` against each other row of a `Comparison`'s table."""
    others = table.drop(ours)
    if others.empty:
        return [f"No other method ran, so there is nothing to compare {ours} with."]
    findings: dict[str, list[str]] = {"worse": [], "mixed": [], "unclear": [], "better": []}
    for name in others.index:
        findings[_finding(table, unit_scores, ours, name)].append(name)
    own, best = table.at[ours, "score"], others["score"].idxmax()
    rival = others.at[best, "score"]
    if own < rival:
        headline = f"{ours} loses: {best} has the best {metric}, {rival:.4f} against {own:.4f}."
    elif own == rival:
        headline = f"{ours} and {best} share the best {metric}, {own:.4f}."
    elif findings["mixed"]:
        headline = f"There is no clear winner: {ours} scores {own:.4f}, and {best} {rival:.4f}."
    else:
        headline = f"{ours} has the best {metric}, {own:.4f}; next is {best} with {rival:.4f}."

    templates = {
        "worse": "{ours} is significantly worse than {names}.",
        "mixed": "Against {names} the evidence is mixed: the pooled {metric} and the ranks by "
        "{unit} disagree.",
        "unclear": "{ours} doesn't differ significantly from {names}.",
        "better": "{ours} is significantly better than {names}.",
    }
    needed = _units_needed(len(others))
    too_few = []
    if len(unit_scores) < needed:
        findings = {"mixed": findings["mixed"]}
        too_few = [
            f"There are too few {unit}s for a test to tell the methods apart: "
            f"{len(unit_scores)}, where at least {needed} are needed. Any difference may be chance."
        ]
    sentences = [
        templates[finding].format(ours=ours, names=_listed(names), metric=metric, unit=unit)
        for finding, names in findings.items()
        if names
    ]
    return [headline, *too_few, *sentences]


def _finding(table: pd.DataFrame, unit_scores: pd.DataFrame, ours: str, other: str) -> str:
    leads = [
        table.at[ours, "score"] - table.at[other, "score"],
        table.at[other, "mean_rank"] - table.at[ours, "mean_rank"],
        signed_rank_sum(unit_scores[ours], unit_scores[other]),
    ]
    if not table.at[other, "p_value"] < ALPHA:
        return "mixed" if leads[0] * leads[1] < 0 else "unclear"
    return "better" if min(leads) > 0 else "worse" if max(leads) < 0 else "mixed"


def _units_needed(n_tests: int) -> int:
    """Return the fewest units with which winning on each is significant: p = 2 / 2**units."""
    return floor(log2(2 * n_tests / ALPHA)) + 1


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
