"""The commands and the printed results for tags."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vicinal.commands import fitting as training
from vicinal.commands import options
from vicinal.commands.printing import count, print_columns, print_scores, print_table, version_of

TagTable = Annotated[
    Path,
    Argument(
        metavar="TABLE",
        help="A CSV file with a row an item, or a folder with a folder of images for each class.",
    ),
]
TagColumn = Annotated[
    str, Option(metavar="COL", help="The tags: paths such as chart/bar, joined by |.")
]
FileColumn = Annotated[
    str | None, Option(metavar="COL", help="The images' names. Default: a column called file.")
]
HierarchyFile = Annotated[
    Path | None,
    Option(metavar="CSV", help="Columns code and parent. Default: the tree that the paths spell."),
]


def fit(
    source: TagTable,
    output: options.NewModel,
    images: options.ImageFolder = None,
    label: TagColumn = "tags",
    file: FileColumn = None,
    hierarchy: HierarchyFile = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
    keep_untagged: options.KeepUntagged = False,
    pick: options.Pick = None,
    preset: options.Preset = "default",
    deep: options.Deep = False,
    n_jobs: options.Jobs = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to give whole images, or rows of features, any number of tags."""
    training.fit("tags", _show_fit, **locals())


def compare(
    source: TagTable,
    folds: options.Folds = None,
    leave_one_out: options.LeaveOneOut = False,
    methods: options.Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
    images: options.ImageFolder = None,
    label: TagColumn = "tags",
    file: FileColumn = None,
    hierarchy: HierarchyFile = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
    keep_untagged: options.KeepUntagged = False,
    pick: options.Pick = None,
    preset: options.Preset = "default",
    deep: options.Deep = False,
    n_jobs: options.Jobs = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Find out which method tags these images or rows best."""
    training.compare("tags", **locals())


def show_model(summary: dict[str, Any]) -> None:
    print(f"Tags {'images' if summary['input'] == 'images' else 'rows'}. {version_of(summary)}")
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
    print_scores(scores, "Tag")
    for note in scores["notes"]:
        print(note)
    if unknown := ", ".join(scores["unknown_classes"]):
        print(f"Tags that the model never saw count as misses: {unknown}")
    print(f"Micro-F1 {scores['score']:.4f}, on {count(scores['samples'], 'item')}")


def _show_fit(summary: dict[str, Any]) -> None:
    items = summary["items"]
    tags = zip(summary["classes"], summary["class_counts"], strict=True)
    print_table(
        ["Tag", "Items", "Share"],
        [(name, f"{number:,}", f"{100 * number / items:.1f} %") for name, number in tags],
    )
    print_columns(summary)
    if summary["backbone"] is not None:
        print(f"The pretrained model is {summary['backbone']}.")
    if summary["preset"] != "default":
        print(f"Preset: {summary['preset']}")
    untagged = f", {summary['untagged']:,} of them without tags" if summary["untagged"] else ""
    print(
        f"The model learned from {count(items, 'item')}{untagged}.",
        f"It scores {summary['cv_score']:.3f} on those that it hadn't seen, where 1 is perfect.",
        "That score counts missed and wrong tags alike (micro-F1).",
        sep="\n",
    )
