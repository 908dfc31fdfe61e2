"""The commands and the printed results for objects."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from vicinal.commands import fitting as training
from vicinal.commands import options
from vicinal.commands.printing import (
    count,
    number,
    print_choices,
    print_method,
    print_table,
    print_training,
    version_of,
)
from vicinal.labeling.pixels.commands import GroupFile, IgnoreLabel, print_input

Images = Annotated[Path, Argument(metavar="IMAGES", help="An image, or a folder of them.")]
Labels = Annotated[
    Path,
    Argument(
        metavar="LABELS",
        help="Its mask, or a folder of masks with the same stems. Each object has a number, and "
        "the background is 0. Or outlines from QuPath, Fiji, LabelMe or COCO.",
    ),
]


def fit(
    images: Images,
    labels: Labels,
    output: options.NewModel,
    ignore_label: IgnoreLabel = None,
    unannotated: options.Unannotated = None,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    group_file: GroupFile = None,
    deep: options.Deep = False,
    n_jobs: options.Jobs = None,
    memory: options.Memory = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to find and number objects, such as nuclei, also where they touch."""
    training.fit("objects", _show_new, **locals())


def compare(
    images: Images,
    labels: Labels,
    folds: options.Folds = None,
    leave_one_out: options.LeaveOneOut = False,
    methods: options.Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
    ignore_label: IgnoreLabel = None,
    unannotated: options.Unannotated = None,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    group_file: GroupFile = None,
    deep: options.Deep = False,
    n_jobs: options.Jobs = None,
    memory: options.Memory = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Find out which method finds the objects of these images or volumes best."""
    training.compare("objects", **locals())


def show_model(summary: dict[str, Any]) -> None:
    print(f"Finds objects. {version_of(summary)}")
    print_input(summary)
    print_method(summary)
    print_training(summary, "Pixels")
    how = "Trees choose among the cuts of" if summary["judged"] else "Objects are cut by"
    print(f"{how}: {', '.join(summary['routes'])}.")
    _show_fit(summary)


def show_scores(scores: dict[str, Any]) -> None:
    print_table(
        ["IoU above", "Found", "Invented", "Missed", "Score"],
        [(iou, *map(number, row.values())) for iou, row in scores["by_iou"].items()],
    )
    _, mean, count_error = scores["scores"].values()
    print(
        f"Counted {count(scores['predicted_objects'], 'object')} for "
        f"{scores['true_objects']:,} true ones. Image by image, the count is off by "
        f"{100 * count_error:.1f} %.",
        "The score is found / (found + invented + missed).",
        f"Score {scores['score']:.4f} at IoU 0.5, and {mean:.4f} over 0.5 to 0.9, "
        f"in {count(scores['files'], 'image')}",
        sep="\n",
    )


def _show_new(summary: dict[str, Any]) -> None:
    _show_fit(summary)
    print_choices(summary)


def _show_fit(summary: dict[str, Any]) -> None:
    across = f"{2 * summary['radius']:.0f} {'pixels' if summary['dimensions'] == 2 else 'voxels'}"
    print(
        f"The model learned from {count(summary['n_objects'], 'object')}, "
        f"typically {across} across.",
        f"It scores {summary['cv_score']:.3f} on those that it hadn't seen, where 1 is perfect.",
        "That is the objects it found, divided by those it found, invented or missed.",
        sep="\n",
    )
