"""Plain-text tables and numbers, for every kind of result."""

from collections.abc import Iterable, Sequence
from math import isfinite
from typing import Any


def print_scores(scores: dict[str, Any], noun: str) -> None:
    print_table(
        [noun, *map(capitalized, next(iter(scores["by_class"].values())))],
        [
            (named(label, scores), *map(number, row.values()))
            for label, row in scores["by_class"].items()
        ],
    )
    print_table(
        ["Metric", "Score"],
        [(capitalized(name), number(value)) for name, value in scores["scores"].items()],
    )


def print_stages(scores: Sequence[float], metric: str) -> None:
    rows = []
    for stage, (score, before) in enumerate(zip(scores, [None, *scores], strict=False), 1):
        gain = "" if before is None else f"{score - before:+.4f}"
        rows.append((str(stage), f"{score:.4f}", gain))
    print_table(["Stage", capitalized(metric), "Gain"], rows)


def print_columns(summary: dict[str, Any]) -> None:
    columns = summary["columns"]
    for kind, contents in ("numeric", "numbers"), ("categorical", "categories"):
        if names := [name for name in columns if columns[name] == kind]:
            print(f"The model reads {contents} from {listed(names)}.")
    if summary["missing"]:
        print(f"It takes {listed(summary['missing'])} for a missing value.")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print names on the left and numbers on the right, never cut to the terminal's width."""
    lines = [header, *rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *numbers in lines:
        print("  ".join([name.ljust(name_width), *map(str.rjust, numbers, widths)]).rstrip())
    print()


def version_of(summary: dict[str, Any]) -> str:
    return f"Vicinal {summary['vicinal']}, format {summary['format']}."


def named(label: Any, result: dict[str, Any]) -> str:
    """Follow a class's value by its name, if polygons gave it one."""
    name = result.get("names", {}).get(str(label))
    return str(label) if name is None else f"{label} {name}"


def capitalized(name: str) -> str:
    return name[0].upper() + name[1:]  # Not `capitalize`, which would spoil IoU.


def number(value: float | None, form: str = ".4f") -> str:
    if value is None or not isfinite(value):
        return "-"
    return format(value, "," if isinstance(value, int) else form)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
