"""The commands and the printed results for pixels."""

from typing import TYPE_CHECKING, Any

from vicinal.commands import printing
from vicinal.commands.options import (
    CompareOptions,
    EvaluateOptions,
    Maps,
    NewModel,
    PredictOptions,
    RunOptions,
    configure,
)
from vicinal.errors import InputError
from vicinal.labeling.pixels.options import Parts, PixelOptions

if TYPE_CHECKING:
    from vicinal.io.resuming import Outcome

IMAGE_OPTIONS = {
    "axes",
    "spacing",
    "settings",
    "memory",
    "scheduler",
    "unannotated",
    "measure",
    "summary",
    "report",
    "ring",
    "track",
    "join",
    "mask",
    "mask_values",
}


def fit(output: NewModel, parts: Parts = None, maps: Maps = None, *, options: PixelOptions) -> None:
    """Learn to label the pixels of images or volumes, from masks or strokes."""
    from vicinal.commands.training import fit_and_save
    from vicinal.labeling.pixels.training_files import read_pixels

    with printing.progress_bars():
        training = read_pixels(options, parts, maps)
        summary = fit_and_save(training, output)
    printing.print_training(summary, "Pixels")
    printing.print_choices(summary)
    is_plain = not summary["deep"] and set(summary["classifiers"]) == {"boosted trees"}
    could_be_deep = is_plain and summary["dimensions"] == 2
    printing.show_saved(output, training.notes, max(summary["stage_scores"]), could_be_deep)


def compare(how: CompareOptions, parts: Parts = None, *, options: PixelOptions) -> None:
    """Find out which method labels these images or volumes best."""
    from vicinal.commands.training import compare_methods
    from vicinal.labeling.pixels.training_files import read_pixels

    with printing.progress_bars():
        training = read_pixels(options, parts)
        comparison = compare_methods(training, how)
    printing.show_comparison(comparison, training.notes, how)


def predict(model: Any, options: PredictOptions) -> "Outcome":
    from vicinal.labeling.pixels.predict_files import predict_images

    _configure(model, options)
    return predict_images(model, options)


def evaluate(model: Any, options: EvaluateOptions) -> dict[str, Any]:
    from vicinal.labeling.pixels.training_files import score_pixels

    _configure(model, options)
    return score_pixels(model, options)


def _configure(model: Any, options: RunOptions) -> None:
    from vicinal.io.annotations.opening import is_project
    from vicinal.labeling.fitted import predictor_of

    takes = IMAGE_OPTIONS | {"maps", "shifts", "graph_cut", "classes", "split"}
    if is_project(options.source):
        takes.add("images")
    configure(model, options, takes, "labels pixels")
    takes_maps = predictor_of(model).stack.given_maps  # also refuses a bad value, before any file
    if takes_maps and options.maps is None:
        raise InputError(
            f"{options.model_file} was fitted with a detector's maps. "
            f"Give that detector's maps of {options.source} with --maps."
        )
    if not takes_maps and options.maps is not None:
        raise InputError(f"{options.model_file} was fitted without maps. Leave out --maps.")


def print_input(summary: dict[str, Any]) -> None:
    channels = printing.count(summary["channels"], "channel")
    if names := summary["channel_names"]:
        channels += ": " + ", ".join(name or "(no name)" for name in names)
    print(f"Input: {summary['dimensions']}-D, {channels}")
    if stains := summary["stains"]:
        print(f"An image is the files of {printing.listed(stains)}.")
    if chosen := summary["chosen_channels"]:
        print(f"Of an image's channels, it looks at {printing.listed(list(map(str, chosen)))}.")
    if summary["spacing"] is not None:
        print("Spacing:", ", ".join(f"{size:g}" for size in summary["spacing"]))
    if summary["ignore_label"] is not None:
        print(f"Ignored label: {summary['ignore_label']}")


def show_model(summary: dict[str, Any]) -> None:
    print(f"Labels {summary['kind']}. {printing.version_of(summary)}")
    print_input(summary)
    printing.print_method(summary)
    printing.print_training(summary, "Pixels")


def show_scores(scores: dict[str, Any]) -> None:
    result = f"Mean IoU {scores['score']:.4f}, accuracy {scores['accuracy']:.4f}"
    printing.print_evaluation(scores, result, "labeled pixel")
