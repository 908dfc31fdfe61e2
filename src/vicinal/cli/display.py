"""Prints results on stdout, as plain text that can be piped and is never read as markup."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vicinal.cli.printing import capitalized, number, print_table

if TYPE_CHECKING:
    from vicinal.evaluation import Comparison


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def show_comparison(comparison: "Comparison", notes: list[str]) -> None:
    metric = capitalized(comparison.metric)
    print_table(
        ["Method", metric, "Spread", "Fit (s)", "Predict (s)", "Rank", "p"],
        [
            (
                str(method),
                number(row["score"]),
                number(row["spread"]),
                number(row["fit_seconds"], ".1f"),
                number(row["predict_seconds"], ".1f"),
                number(row["mean_rank"], ".2f"),
                number(row["p_value"], ".2g"),
            )
            for method, row in comparison.table.iterrows()
        ],
    )
    print(*notes, comparison.protocol, sep="\n")
    print(
        f"Spread is across folds, times are per fold, and rank is the mean over "
        f"{comparison.unit}s. p tests against {comparison.ours}."
    )
    for method, reason in comparison.skipped.items():
        print(f"Skipped {method}: {reason}")
    print("", *comparison.verdict, sep="\n")


def show_report(report: Path | None) -> None:
    if report is not None:
        print(f"Report: {report}")
