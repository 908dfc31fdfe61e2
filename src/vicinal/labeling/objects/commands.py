"""The commands and the printed results for objects."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from vicinal.commands import options as shared
from vicinal.commands import printing
from vicinal.errors import InputError
from vicinal.labeling.pixels.commands import IMAGE_OPTIONS, print_input
from vicinal.labeling.pixels.options import GroupFile, IgnoreLabel, PixelOptions

if TYPE_CHECKING:
    from vicinal.commands.training import TrainingSet
    from vicinal.io.resuming import Outcome

Images = Annotated[Path, Argument(metavar="IMAGES", help="An image, or a folder of them.")]
Labels = Annotated[
    Path,
    Argument(
        metavar="LABELS",
        help="Its mask, or a folder of masks with the same stems. Each object has a number, and "
        "the background is 0. Or outlines from QuPath, Fiji, LabelMe or COCO.",
    ),
]


@dataclass(frozen=True)
class ObjectOptions:
    """What ``fit objects`` and ``compare objects`` share."""

    images: Images
    labels: Labels
    ignore_label: IgnoreLabel = None
    unannotated: shared.Unannotated = None
    recursive: shared.Recursive = False
    pick: shared.Pick = None
    axes: shared.Axes = None
    spacing: shared.Spacing = None
    group_file: GroupFile = None
    deep: shared.Deep = False
    n_jobs: shared.Jobs = None
    memory: shared.Memory = None
    random_state: shared.Seed = 0
    settings: shared.Settings = None


def fit(output: shared.NewModel, options: ObjectOptions) -> None:
    """Learn to find and number objects, such as nuclei, also where they touch."""
    from vicinal.commands.training import fit_and_save

    with printing.progress_bars():
        training = _read(options)
        summary = fit_and_save(training, output)
    _show_fit(summary)
    printing.print_choices(summary)
    printing.show_saved(output, training.notes)


def compare(how: shared.CompareOptions, options: ObjectOptions) -> None:
    """Find out which method finds the objects of these images or volumes best."""
    from vicinal.commands.training import compare_methods

    with printing.progress_bars():
        training = _read(options)
        comparison = compare_methods(training, how)
    printing.show_comparison(comparison, training.notes, how)


def _read(options: ObjectOptions) -> "TrainingSet":
    from vicinal.labeling.objects.labeler import ObjectLabeler
    from vicinal.labeling.pixels.training_files import read_images

    # The options of pixels include all of these, and only differ in their help.
    return read_images(ObjectLabeler(), PixelOptions(**vars(options)))


def predict(model: Any, options: shared.PredictOptions) -> "Outcome":
    from vicinal.labeling.pixels.predict_files import predict_images

    shared.configure(model, options, IMAGE_OPTIONS, "finds objects")
    return predict_images(model, options)


def evaluate(model: Any, options: shared.EvaluateOptions) -> dict[str, Any]:
    from vicinal.conventions import conventions_of
    from vicinal.evaluation.report import write_command_report
    from vicinal.io.annotations.labeled_images import open_labeled
    from vicinal.io.images.format1 import reader_for
    from vicinal.io.outputs import check_report
    from vicinal.labeling.objects.scoring import ObjectScorer

    shared.configure(model, options, IMAGE_OPTIONS, "finds objects")
    if options.labels is None:
        raise InputError(
            f"{options.model_file} finds objects. Give the masks after {options.source}."
        )
    labeled = open_labeled(
        options.source,
        options.labels,
        reader_for(model, options.axes, options.spacing),
        field=options.label,
        legend=conventions_of(model).legend,
        numbered=True,
        unannotated=options.unannotated,
        selection=options.selection(),
    )
    if options.report:
        check_report(options.report, [options.model_file, *labeled.files])
    X, y = labeled.images, labeled.labels.masks
    scores, result = ObjectScorer.evaluate(model, X, y, labeled.names)
    if options.report:
        write_command_report(options.report, scores, model, options.files_by_title())
    return result


def show_model(summary: dict[str, Any]) -> None:
    print(f"Finds objects. {printing.version_of(summary)}")
    print_input(summary)
    printing.print_method(summary)
    printing.print_training(summary, "Pixels")
    how = "Trees choose among the cuts of" if summary["judged"] else "Objects are cut by"
    print(f"{how}: {', '.join(summary['routes'])}.")
    _show_fit(summary)


def show_scores(scores: dict[str, Any]) -> None:
    printing.print_table(
        ["IoU above", "Found", "Invented", "Missed", "Score"],
        [(iou, *map(printing.number, row.values())) for iou, row in scores["by_iou"].items()],
    )
    _, mean, count_error = scores["scores"].values()
    print(
        f"Counted {printing.count(scores['predicted_objects'], 'object')} for "
        f"{scores['true_objects']:,} true ones. Image by image, the count is off by "
        f"{100 * count_error:.1f} %.",
        "The score is found / (found + invented + missed).",
        f"Score {scores['score']:.4f} at IoU 0.5, and {mean:.4f} over 0.5 to 0.9, "
        f"in {printing.count(scores['files'], 'image')}",
        sep="\n",
    )


def _show_fit(summary: dict[str, Any]) -> None:
    across = f"{2 * summary['radius']:.0f} {'pixels' if summary['dimensions'] == 2 else 'voxels'}"
    print(
        f"The model learned from {printing.count(summary['n_objects'], 'object')}, "
        f"typically {across} across.",
        f"It scores {summary['cv_score']:.3f} on those that it hadn't seen, where 1 is perfect.",
        "That is the objects it found, divided by those it found, invented or missed.",
        sep="\n",
    )
