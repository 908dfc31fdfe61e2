"""Prints results on stdout, as plain text that can be piped and is never read as markup."""

import json
from collections.abc import Iterable, Sequence
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vicinal.evaluation import Comparison


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def show_fit(summary: dict[str, Any], notes: list[str], output: Path) -> None:
    if summary["kind"] == "sequences":
        _print_features(summary)
    if settings := _special_settings(summary):
        print(*settings, sep="\n")
    if settings or summary["kind"] == "sequences":
        print()
    _print_training(summary)
    print(*notes, f"Saved {output}", sep="\n")


def show_model(summary: dict[str, Any]) -> None:
    print(f"Labels {summary['kind']}. Vicinal {summary['vicinal']}, format {summary['format']}.")
    if summary["kind"] == "pixels":
        print(f"Input: {summary['dimensions']}-D, {_count(summary['channels'], 'channel')}")
        if summary["spacing"] is not None:
            print("Spacing:", ", ".join(f"{size:g}" for size in summary["spacing"]))
        if summary["ignore_label"] is not None:
            print(f"Ignored label: {summary['ignore_label']}")
    else:
        for role in ("label", "sequence", "order"):
            if summary[role] is not None:
                print(f"{role.capitalize()} column: {summary[role]}")
        _print_features(summary)
    for setting in _special_settings(summary):
        print(setting)
    for stage, classifier in enumerate(summary["classifiers"], 1):
        print(f"Stage {stage} classifier: {classifier}")
    for context in summary["contexts"]:
        print(f"Context: {context}")
    print()
    _print_training(summary)


def show_scores(scores: dict[str, Any], report: Path | None) -> None:
    _print_stages(scores["stage_scores"], scores["metric"])
    _print_table(
        ["Class", *map(_capitalized, next(iter(scores["by_class"].values())))],
        [(name, *map(_number, row.values())) for name, row in scores["by_class"].items()],
    )
    _print_table(
        ["Metric", "Score"],
        [(_capitalized(name), _number(value)) for name, value in scores["scores"].items()],
    )
    if scores["kind"] == "pixels":
        result = f"Mean IoU {scores['score']:.4f}, accuracy {scores['accuracy']:.4f}"
        samples = _count(scores["samples"], "labeled pixel")
    else:
        result = f"Accuracy {scores['accuracy']:.4f}, error {scores['error_percent']:.2f} %"
        samples = _count(scores["samples"], "labeled row")
    if scores["unknown_classes"]:
        unknown = ", ".join(scores["unknown_classes"])
        print(f"Labels that the model never saw count as errors: {unknown}")
    print(f"{result}, on {samples} in {_count(scores['files'], 'file')}")
    if report is not None:
        print(f"Report: {report}")


def show_comparison(comparison: "Comparison", notes: list[str], report: Path | None) -> None:
    metric = _capitalized(comparison.metric)
    _print_table(
        ["Method", metric, "Spread", "Fit (s)", "Predict (s)", "Rank", "p"],
        [
            (
                str(method),
                _number(row["score"]),
                _number(row["spread"]),
                _number(row["fit_seconds"], ".1f"),
                _number(row["predict_seconds"], ".1f"),
                _number(row["mean_rank"], ".2f"),
                _number(row["p_value"], ".2g"),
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
    if report is not None:
        print(f"Report: {report}")


def show_prediction(count: int, output: Path, probabilities: Path | None) -> None:
    print(f"Labeled {_count(count, 'file')}: {output}")
    if probabilities is not None:
        print(f"Probabilities: {probabilities}")


def show_demo(stage_scores: list[float], picture: Path, model: Path) -> None:
    print("Brick, grass or gravel? Stage 1 sees only the texture around each pixel.")
    print("Each later stage also sees what the one before made of the neighborhood.\n")
    _print_stages(stage_scores, "held-out mean IoU")
    print(f"Picture: {picture}\nModel: {model}")


def _special_settings(summary: dict[str, Any]) -> list[str]:
    """Return a line for each optional part of the method that is in use."""
    values = {
        "Preset": summary["preset"] != "default" and summary["preset"],
        "Parts": ", ".join(map(str, summary.get("parts") or ())),
        "Maps from another detector": summary.get("maps"),
        "Compression": summary["compression"],
        "Graph cut": summary["graph_cut"],
        "Shifts": ", ".join(f"{shift:g}" for shift in summary["shifts"] or ()),
    }
    return [f"{name}: {value}" for name, value in values.items() if value]


def _print_features(summary: dict[str, Any]) -> None:
    columns = summary["columns"]
    if summary["text"] is not None:
        print(f"Text column: {summary['text']}")
    for kind in ("numeric", "categorical"):
        if names := [name for name in columns if columns[name] == kind]:
            print(f"{kind.capitalize()} features: {', '.join(names)}")


def _print_training(summary: dict[str, Any]) -> None:
    total = sum(summary["class_counts"])
    classes = zip(summary["classes"], summary["class_counts"], strict=True)
    _print_table(
        ["Class", "Pixels" if summary["kind"] == "pixels" else "Rows", "Share"],
        [(str(name), f"{count:,}", f"{100 * count / total:.1f} %") for name, count in classes],
    )
    scores = summary["stage_scores"]
    _print_stages(scores, f"out-of-fold {summary['metric']}")
    print(
        f"Kept {summary['n_stages']} of {_count(len(scores), 'stage')}. Folds: {summary['folds']}."
    )
    if summary["chosen"]:
        print(f"Also helped: {', '.join(summary['chosen'])}.")


def _print_stages(scores: Sequence[float], metric: str) -> None:
    rows = []
    for stage, (score, before) in enumerate(zip(scores, [None, *scores], strict=False), 1):
        gain = "" if before is None else f"{score - before:+.4f}"
        rows.append((str(stage), f"{score:.4f}", gain))
    _print_table(["Stage", _capitalized(metric), "Gain"], rows)


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print names on the left and numbers on the right, never cut to the terminal's width."""
    lines = [header, *rows]
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    for name, *numbers in lines:
        print("  ".join([name.ljust(name_width), *map(str.rjust, numbers, widths)]).rstrip())
    print()


def _capitalized(name: str) -> str:
    return name[0].upper() + name[1:]  # Not `capitalize`, which would spoil IoU.


def _number(value: float | None, form: str = ".4f") -> str:
    if value is None or not isfinite(value):
        return "-"
    return format(value, "," if isinstance(value, int) else form)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
