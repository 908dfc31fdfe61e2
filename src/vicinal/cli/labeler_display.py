"""Prints what all models that have stages have in common."""

from typing import Any

from vicinal.cli.printing import count, named, print_scores, print_stages, print_table

_SCALINGS = {
    "fixed": "fixed, by the training images' intensities",
    "image": "image, each by its own intensities",
}


def special_settings(summary: dict[str, Any]) -> list[str]:
    """Return a line for each optional step of the method that is in use."""
    values = {
        "Preset": summary["preset"] != "default" and summary["preset"],
        "Scaling": _SCALINGS.get(summary.get("scaling", "")),
        "Backbone": summary.get("deep") and (summary["backbone"] or "tried, and not needed"),
        "Stages": summary.get("deep") and ", then ".join(summary["classifiers"]),
        "Parts": ", ".join(map(str, summary.get("parts") or ())),
        "Maps from another detector": summary.get("maps"),
        "Compression": summary["compression"],
        "Graph cut": summary["graph_cut"],
        "Shifts": ", ".join(f"{shift:g}" for shift in summary["shifts"] or ()),
    }
    return [f"{name}: {value}" for name, value in values.items() if value]


def print_method(summary: dict[str, Any]) -> None:
    for setting in special_settings(summary):
        print(setting)
    for stage, classifier in enumerate(summary["classifiers"], 1):
        print(f"Stage {stage} classifier: {classifier}")
    if summary["n_stages"] > 1 or summary.get("maps"):  # else no stage reads them
        for context in summary["contexts"]:
            print(f"Context: {context}")
    print()


def print_training(summary: dict[str, Any], samples: str) -> None:
    total = sum(summary["class_counts"])
    classes = zip(summary["classes"], summary["class_counts"], strict=True)
    print_table(
        ["Class", samples, "Share"],
        [(named(label, summary), f"{n:,}", f"{100 * n / total:.1f} %") for label, n in classes],
    )
    scores = summary["stage_scores"]
    print_stages(scores, f"out-of-fold {summary['metric']}")
    print(
        f"Kept {summary['n_stages']} of {count(len(scores), 'stage')}. Folds: {summary['folds']}."
    )
    if trials := [name for name in summary["chosen"] if name != "smoothing"]:
        print(f"Also helped: {', '.join(trials)}.")
    if "smoothing" in summary["chosen"]:
        print("The labels are smoothed along the image. The score is from before that.")


def print_evaluation(scores: dict[str, Any], result: str, sample: str) -> None:
    print_stages(scores["stage_scores"], scores["metric"])
    print_scores(scores, "Class")
    if unknown := ", ".join(scores["unknown_classes"]):
        print(f"Labels that the model never saw count as errors: {unknown}")
    print(f"{result}, on {count(scores['samples'], sample)} in {count(scores['files'], 'file')}")
