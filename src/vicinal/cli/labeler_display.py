"""Prints what all models that have stages have in common."""

from typing import Any

from vicinal.cli.printing import count, listed, named, print_scores, print_stages, print_table

_SCALINGS = {
    "fixed": "fixed, by the training images' intensities",
    "image": "image, each by its own intensities",
}
_METRICS = {
    "mean IoU": "the overlap of each class's predicted and true pixels (mean IoU)",
    "accuracy": "the share of rows that got the right label (accuracy)",
}
_TRIALS = {
    "medium filters": "coarse texture",
    "wide filters": "very coarse texture",
    "position": "the position in the image",
    "absolute intensity": "the unadjusted brightness",
    "left-right mirroring": "mirrored images",
    "mirroring and rotation": "mirrored and turned images",
    "neighbors": "the neighboring rows",
    "deviations": "departures from each column's trend",
    "local means": "local averages",
    "movement": "how the signal moves",
}
_NOTES = {
    "movement without position": "The model goes by how the signal moves, and not by where it is.",
    "reordered bouts": (
        "The sequences follow one script, so the model also learned from their bouts in other\n"
        "orders and lengths, and was scored on those. If new sequences will follow the script\n"
        "too, use --set script=True."
    ),
    "script": (
        "The sequences follow one script, and the model may rely on it (script=True). The score\n"
        "holds only for sequences that follow it too."
    ),
}
_STAGES = {"backbone": "the pretrained model", "network": "a small neural network"}


def special_settings(summary: dict[str, Any]) -> list[str]:
    """Return a line for each optional step of the method that is in use."""
    values = {
        "Preset": summary["preset"] != "default" and summary["preset"],
        "Parts": ", ".join(map(str, summary.get("parts") or ())),
        "Maps from another detector": summary.get("maps"),
        "Compression": summary["compression"],
        "Graph cut": summary["graph_cut"],
        "Shifts": ", ".join(f"{shift:g}" for shift in summary["shifts"] or ()),
    }
    return [f"{name}: {value}" for name, value in values.items() if value]


def print_choices(summary: dict[str, Any]) -> None:
    """Say what the fit chose that changes how the model is used."""
    for setting in special_settings(summary):
        print(setting)
    if summary.get("scaling") == "image":
        print("Each image is first adjusted to the same brightness (scaling=image).")
    if summary.get("deep"):
        if summary["backbone"] is None:
            print("The pretrained model was tried and didn't help, so it is left out.")
        else:
            print(f"The pretrained model is {summary['backbone']}.")
        stages = [_STAGES.get(name, name) for name in summary["classifiers"]]
        print(f"The labels come from {', then '.join(stages)}.")


def print_method(summary: dict[str, Any]) -> None:
    for setting in special_settings(summary):
        print(setting)
    if scaling := _SCALINGS.get(summary.get("scaling", "")):
        print(f"Scaling: {scaling}")
    if summary.get("deep"):
        print(f"Backbone: {summary['backbone'] or 'tried, and not needed'}")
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
    scores, kept = summary["stage_scores"], summary["n_stages"]
    if len(scores) > 1:
        print("Each stage after the first corrects the one before, by looking at the surroundings.")
        print_stages(scores, "score")
    if kept < len(scores):
        print(f"The model keeps {count(kept, 'stage')}, because the next didn't help.")
    trials = [name for name in summary["chosen"] if name not in _NOTES]
    if helped := [_TRIALS.get(name, name) for name in trials if name != "smoothing"]:
        print(f"It helped to also learn from {listed(helped)}.")
    unit = summary["folds"].partition(" by ")[2]
    print(
        f"The model scores {scores[kept - 1]:.3f}, where 1 is perfect.",
        f"That is {_METRICS[summary['metric']]}.",
        f"Each {unit} was left out of the learning while it was scored.",
        sep="\n",
    )
    for name in summary["chosen"]:
        if name in _NOTES:
            print(_NOTES[name])


def print_evaluation(scores: dict[str, Any], result: str, sample: str) -> None:
    print_stages(scores["stage_scores"], scores["metric"])
    print_scores(scores, "Class")
    if unknown := ", ".join(scores["unknown_classes"]):
        print(f"Labels that the model never saw count as errors: {unknown}")
    print(f"{result}, on {count(scores['samples'], sample)} in {count(scores['files'], 'file')}")
