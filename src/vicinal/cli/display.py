"""Prints results on stdout, as plain text that can be piped and is never read as markup."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vicinal.cli.printing import (
    capitalized,
    count,
    named,
    number,
    print_columns,
    print_scores,
    print_table,
)
from vicinal.cli.tag_display import show_tag_scores, show_tagger

if TYPE_CHECKING:
    from vicinal.evaluation import Comparison

_SCALINGS = {
    "fixed": "fixed, by the training images' intensities",
    "image": "image, each by its own intensities",
}


def show_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2))


def show_fit(summary: dict[str, Any], notes: list[str], output: Path) -> None:
    (show_tagger if summary["kind"] == "tags" else _show_fitted_labeler)(summary)
    print(*notes, f"Saved {output}", sep="\n")


def _show_fitted_labeler(summary: dict[str, Any]) -> None:
    if summary["kind"] == "sequences":
        _print_features(summary)
    if settings := _special_settings(summary):
        print(*settings, sep="\n")
    if settings or summary["kind"] == "sequences":
        print()
    _print_training(summary)


def show_model(summary: dict[str, Any]) -> None:
    version = f"Vicinal {summary['vicinal']}, format {summary['format']}."
    if summary["kind"] == "tags":
        print(f"Tags {'images' if summary['input'] == 'images' else 'rows'}. {version}")
        show_tagger(summary)
        return
    print(f"Labels {summary['kind']}. {version}")
    if summary["kind"] == "pixels":
        channels = count(summary["channels"], "channel")
        if names := summary.get("channel_names"):
            channels += ": " + ", ".join(name or "(no name)" for name in names)
        print(f"Input: {summary['dimensions']}-D, {channels}")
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
    if summary["n_stages"] > 1 or summary.get("maps"):  # else no stage reads them
        for context in summary["contexts"]:
            print(f"Context: {context}")
    print()
    _print_training(summary)


def show_scores(scores: dict[str, Any], report: Path | None) -> None:
    if scores["kind"] == "tags":
        show_tag_scores(scores, report)
        return
    _print_stages(scores["stage_scores"], scores["metric"])
    print_scores(scores, "Class")
    if scores["kind"] == "pixels":
        result = f"Mean IoU {scores['score']:.4f}, accuracy {scores['accuracy']:.4f}"
        samples = count(scores["samples"], "labeled pixel")
    else:
        result = f"Accuracy {scores['accuracy']:.4f}, error {scores['error_percent']:.2f} %"
        samples = count(scores["samples"], "labeled row")
    if scores["unknown_classes"]:
        unknown = ", ".join(scores["unknown_classes"])
        print(f"Labels that the model never saw count as errors: {unknown}")
    print(f"{result}, on {samples} in {count(scores['files'], 'file')}")
    if report is not None:
        print(f"Report: {report}")


def show_comparison(comparison: "Comparison", notes: list[str], report: Path | None) -> None:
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
    if report is not None:
        print(f"Report: {report}")


def show_prediction(n_files: int, output: Path, probabilities: Path | None) -> None:
    print(f"Labeled {count(n_files, 'file')}: {output}")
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
        "Scaling": _SCALINGS.get(summary.get("scaling", "")),
        "Parts": ", ".join(map(str, summary.get("parts") or ())),
        "Maps from another detector": summary.get("maps"),
        "Compression": summary["compression"],
        "Graph cut": summary["graph_cut"],
        "Shifts": ", ".join(f"{shift:g}" for shift in summary["shifts"] or ()),
    }
    return [f"{name}: {value}" for name, value in values.items() if value]


def _print_features(summary: dict[str, Any]) -> None:
    if summary["text"] is not None:
        print(f"Text column: {summary['text']}")
    print_columns(summary)


def _print_training(summary: dict[str, Any]) -> None:
    total = sum(summary["class_counts"])
    classes = zip(summary["classes"], summary["class_counts"], strict=True)
    print_table(
        ["Class", "Pixels" if summary["kind"] == "pixels" else "Rows", "Share"],
        [(named(label, summary), f"{n:,}", f"{100 * n / total:.1f} %") for label, n in classes],
    )
    scores = summary["stage_scores"]
    _print_stages(scores, f"out-of-fold {summary['metric']}")
    print(
        f"Cached {summary['n_stages']} of {count(len(scores), 'stage')}. Folds: {summary['folds']}."
    )
    if trials := [name for name in summary["chosen"] if name != "smoothing"]:
        print(f"Also helped: {', '.join(trials)}.")
    if "smoothing" in summary["chosen"]:
        print("The labels are smoothed along the image. The score is from before that.")


def _print_stages(scores: Sequence[float], metric: str) -> None:
    rows = []
    for stage, (score, before) in enumerate(zip(scores, [None, *scores], strict=False), 1):
        gain = "" if before is None else f"{score - before:+.4f}"
        rows.append((str(stage), f"{score:.4f}", gain))
    print_table(["Stage", capitalized(metric), "Gain"], rows)
