"""The commands and the printed results for tags."""

from typing import TYPE_CHECKING, Any

from vicinal.commands import printing
from vicinal.commands.options import (
    CompareOptions,
    EvaluateOptions,
    NewModel,
    PredictOptions,
    RunOptions,
    configure,
)
from vicinal.errors import listed
from vicinal.tagging.options import TagOptions

if TYPE_CHECKING:
    from vicinal.io.resuming import Outcome


def fit(output: NewModel, options: TagOptions) -> None:
    """Learn to give whole images, or rows of features, any number of tags."""
    from vicinal.commands.training import fit_and_save
    from vicinal.tagging.training_files import read_tagged

    with printing.progress_bars():
        training = read_tagged(options)
        summary = fit_and_save(training, output)
    _show_fit(summary)
    notes = list(training.notes)
    if rare := listed([repr(tag) for tag in summary["rare"]]):
        notes.append(
            f"Seen only once, so hardly learned: {rare}. Check the spelling, or add examples."
        )
    printing.show_saved(output, notes, summary["cv_score"], summary["features"] is not None)


def compare(how: CompareOptions, options: TagOptions) -> None:
    """Find out which method tags these images or rows best."""
    from vicinal.commands.training import compare_methods
    from vicinal.tagging.training_files import read_tagged

    with printing.progress_bars():
        training = read_tagged(options)
        comparison = compare_methods(training, how)
    printing.show_comparison(comparison, training.notes, how)


def predict(model: Any, options: PredictOptions) -> "Outcome":
    from vicinal.tagging.predict_files import predict_tags

    _configure(model, options)
    return predict_tags(model, options)


def evaluate(model: Any, options: EvaluateOptions) -> dict[str, Any]:
    from vicinal.tagging.predict_files import score_tags

    _configure(model, options)
    return score_tags(model, options)


def _configure(model: Any, options: RunOptions) -> None:
    from vicinal.labeling.fitted import summarize

    takes = {"keep_untagged", "missing"}
    if summarize(model)["input"] == "table":
        configure(model, options, takes, "tags the rows of a table")
    else:
        takes |= {"images", "settings"} if model.deep else {"images"}
        configure(model, options, takes, "tags whole images")


def show_model(summary: dict[str, Any]) -> None:
    items = "images" if summary["input"] == "images" else "rows"
    print(f"Tags {items}. {printing.version_of(summary)}")
    if summary["features"] is not None:
        print(f"Image features: {summary['features']}")
    kernel = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in summary["kernel"].items()
        if name != "kernel"
    )
    print("Kernel:", ", ".join([summary["kernel"]["kernel"], *kernel]))
    print(f"Solver: {summary['solver']}. Pre-image: {summary['preimage']}.\n")
    _show_fit(summary)


def show_scores(scores: dict[str, Any]) -> None:
    printing.print_scores(scores, "Tag")
    for note in scores["notes"]:
        print(note)
    if unknown := ", ".join(scores["unknown_classes"]):
        print(f"Tags that the model never saw count as misses: {unknown}")
    print(f"Micro-F1 {scores['score']:.4f}, on {printing.count(scores['samples'], 'item')}")


def _show_fit(summary: dict[str, Any]) -> None:
    items = summary["items"]
    tags = zip(summary["classes"], summary["class_counts"], strict=True)
    printing.print_table(
        ["Tag", "Items", "Share"],
        [(name, f"{number:,}", f"{100 * number / items:.1f} %") for name, number in tags],
    )
    printing.print_columns(summary)
    if summary["backbone"] is not None:
        print(f"The pretrained model is {summary['backbone']}.")
    if summary["preset"] != "default":
        print(f"Preset: {summary['preset']}")
    untagged = f", {summary['untagged']:,} of them without tags" if summary["untagged"] else ""
    print(
        f"The model learned from {printing.count(items, 'item')}{untagged}.",
        f"It scores {summary['cv_score']:.3f} on those that it hadn't seen, where 1 is perfect.",
        "That score counts missed and wrong tags alike (micro-F1).",
        sep="\n",
    )
