"""Prints a tagger, and its scores."""

from pathlib import Path
from typing import Any

from vicinal.cli.printing import count, print_columns, print_scores, print_table


def show_tagger(summary: dict[str, Any]) -> None:
    if summary["features"] is not None:
        print(f"Image features: {summary['features']}")
    print_columns(summary)
    if summary["preset"] != "default":
        print(f"Preset: {summary['preset']}")
    kernel = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in summary["kernel"].items()
        if name != "kernel"
    )
    print("Kernel:", ", ".join([summary["kernel"]["kernel"], *kernel]))
    print(f"Solver: {summary['solver']}. Pre-image: {summary['preimage']}.\n")
    items = summary["items"]
    tags = zip(summary["classes"], summary["class_counts"], strict=True)
    print_table(
        ["Tag", "Items", "Share"],
        [(name, f"{number:,}", f"{100 * number / items:.1f} %") for name, number in tags],
    )
    untagged = f", {summary['untagged']:,} of them without tags" if summary["untagged"] else ""
    print(f"Out-of-fold micro-F1 {summary['cv_score']:.4f}, on {count(items, 'item')}{untagged}.")


def show_tag_scores(scores: dict[str, Any], report: Path | None) -> None:
    print_scores(scores, "Tag")
    for note in scores["notes"]:
        print(note)
    if unknown := ", ".join(scores["unknown_classes"]):
        print(f"Tags that the model never saw count as misses: {unknown}")
    print(f"Micro-F1 {scores['score']:.4f}, on {count(scores['samples'], 'item')}")
    if report is not None:
        print(f"Report: {report}")
