"""The commands and the printed results for objects."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from vicinal.commands import options as shared
from vicinal.commands import printing
from vicinal.errors import InputError
from vicinal.labeling.pixels.commands import IMAGE_OPTIONS, print_input
from vicinal.labeling.pixels.options import (
    Channels,
    GroupFile,
    IgnoreLabel,
    PixelOptions,
    with_clouds,
)

if TYPE_CHECKING:
    from vicinal.commands.training import TrainingSet
    from vicinal.io.resuming import Outcome

Images = Annotated[Path, Argument(metavar="IMAGES", help="An image, or a folder of them.")]
Labels = Annotated[
    Path,
    Argument(
        metavar="LABELS",
        help="Its strokes or its mask, or a folder of those with the same stems. In a mask, each "
        "object has a number and the background is 0. Or a table with a point on each object, or "
        "what you drew in QuPath, Fiji, LabelMe or COCO.",
    ),
]
Background = Annotated[
    str | None,
    Option(
        metavar="V",
        help="LABELS are strokes, and this value, class or color marks the background. 0 is "
        "unpainted, and every other value is a kind of object.",
    ),
]
Kinds = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="The names of the strokes' values, as in 2=positive,3=negative. For points or "
        "shapes, the field that has their kinds.",
    ),
]


@dataclass(frozen=True)
class ObjectOptions:
    """What ``fit objects`` and ``compare objects`` share."""

    images: Images
    labels: Labels
    background: Background = None
    label: Kinds = None
    ignore_label: IgnoreLabel = None
    unannotated: shared.Unannotated = None
    recursive: shared.Recursive = False
    pick: shared.Pick = None
    join: shared.Join = None
    mask: shared.Mask = None
    mask_values: shared.MaskValues = None
    channels: Channels = None
    axes: shared.Axes = None
    spacing: shared.Spacing = None
    group_file: GroupFile = None
    deep: shared.Deep = False
    n_jobs: shared.Jobs = None
    memory: shared.Memory = None
    random_state: shared.Seed = 0
    settings: shared.Settings = None


def fit(output: shared.NewModel, options: ObjectOptions) -> None:
    """Learn to find objects such as nuclei, and their kinds, from strokes, points or masks."""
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

    # The options of pixels include all the others, and only differ in their help.
    others = dict(vars(options))
    background = others.pop("background")
    return read_images(ObjectLabeler(), PixelOptions(**others), background=background)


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

    shared.configure(model, options, {*IMAGE_OPTIONS, "within"}, "finds objects")
    conventions = conventions_of(model)
    if options.labels is None:
        raise InputError(
            f"{options.model_file} finds objects. Give the masks or points after {options.source}."
        )
    selection = options.selection(conventions.stains)
    reader = reader_for(model, options.axes, options.spacing, options.join)
    labeled = open_labeled(
        options.source,
        options.labels,
        with_clouds(reader, options, options.source, selection)[0],
        field=options.label,
        legend=conventions.legend,
        numbered=True,
        unannotated=options.unannotated,
        selection=selection,
    )
    if labeled.labels.background is not None:
        raise InputError(
            f"{options.labels} holds strokes, which can't tell how many objects there are. Outline "
            "all of an image's objects, or put a point on each."
        )
    if options.report:
        check_report(options.report, [options.model_file, *labeled.files])
    X, y = labeled.images, labeled.labels.masks
    scores, result = ObjectScorer.evaluate(model, X, y, labeled.names, options.within)
    if options.report:
        write_command_report(options.report, scores, model, options.files_by_title())
    return result


def show_model(summary: dict[str, Any]) -> None:
    print(f"Finds objects. {printing.version_of(summary)}")
    print_input(summary)
    printing.print_method(summary)
    printing.print_training(summary, "Pixels")
    if summary["routes"]:
        how = "Trees choose among the cuts of" if summary["judged"] else "Objects are cut by"
        print(f"{how}: {', '.join(summary['routes'])}.")
    _show_fit(summary)


def show_scores(scores: dict[str, Any]) -> None:
    by_place, named = scores["metric"] == "F1", scores["scores"]
    first, last = ("Objects", "F1") if by_place else ("IoU above", "Score")
    printing.print_table(
        [first, "Found", "Invented", "Missed", last],
        [(iou, *map(printing.number, row.values())) for iou, row in scores["by_iou"].items()],
    )
    if kinds := scores["by_kind"]:
        printing.print_table(
            ["Kind", "True", "Predicted", "Found", "F1"],
            [(kind, *map(printing.number, row.values())) for kind, row in kinds.items()],
        )
    print(
        f"Counted {printing.count(scores['predicted_objects'], 'object')} for "
        f"{scores['true_objects']:,} true ones. Image by image, the count is off by "
        f"{100 * named['count error']:.1f} %."
    )
    images = printing.count(scores["files"], "image")
    if by_place:
        print(f"F1 {scores['score']:.4f}{', with the right kinds,' * bool(kinds)} in {images}")
        return
    mean = named["score over IoU 0.5 to 0.9"]
    print("The score is found / (found + invented + missed).")
    print(f"Score {scores['score']:.4f} at IoU 0.5, and {mean:.4f} over 0.5 to 0.9, in {images}")


def _show_fit(summary: dict[str, Any]) -> None:
    across = f"{2 * summary['radius']:.0f} {'pixels' if summary['dimensions'] == 2 else 'voxels'}"
    count, score = printing.count(summary["n_objects"], "object"), summary["cv_score"]
    if summary["learned_from"] == "strokes":
        print(f"The model learned from strokes on {count}, typically {across} across.")
        print("To see its outlines, run vicinal predict with --report.")
    elif summary["learned_from"] == "points":
        print(f"The model learned from a point on each of {count}. It finds places, not sizes.")
        print(f"Its F1 is {score:.3f} on those that it hadn't seen, where 1 is perfect.")
    else:
        print(
            f"The model learned from {count}, typically {across} across.",
            f"It scores {score:.3f} on those that it hadn't seen, where 1 is perfect.",
            "That is the objects it found, divided by those it found, invented or missed.",
            sep="\n",
        )
    if len(kinds := summary["kinds"]) > 1:
        print(f"Kinds: {', '.join(f'{kind} ({n:,})' for kind, n in kinds.items())}.")
    if summary["kind_accuracy"] is not None:
        print(f"It tells the kind of {100 * summary['kind_accuracy']:.0f} % of unseen objects.")
