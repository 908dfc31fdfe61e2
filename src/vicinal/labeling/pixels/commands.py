"""The commands and the printed results for pixels."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from vicinal.commands import fitting as training
from vicinal.commands import options
from vicinal.commands.printing import (
    count,
    print_choices,
    print_evaluation,
    print_method,
    print_training,
    version_of,
)


def parse_ignored(text: str) -> int | tuple[int, ...]:
    """Return a mask value, or a color as red, green and blue."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return tuple(bytes.fromhex(text[1:]))
    try:
        return int(text)
    except ValueError:
        raise BadParameter("give a whole number, or a color in quotes such as '#000000'.") from None


Labels = Annotated[
    Path | None,
    Argument(
        metavar="LABELS",
        help="Its mask, a folder of masks with the same stems, a file of polygons, or "
        "annotations from QuPath, Fiji, LabelMe or COCO.",
    ),
]
IgnoreLabel = Annotated[
    Any,
    Option(
        metavar="V",
        parser=parse_ignored,
        help="The mask value, or color such as '#000000', that means unlabeled.",
    ),
]
ManyClasses = Annotated[
    bool,
    Option(
        "--many-classes",
        help="Every mask value is a class, even if they look like instance numbers or JPEG noise.",
    ),
]
PixelPreset = Annotated[
    Literal["default", "scribbles", "masks", "paper"],
    Option(
        help="default picks scribbles or masks by how much is labeled. paper is the method as it "
        "was published."
    ),
]
Images = Annotated[
    Path, Argument(metavar="IMAGES", help="An image, a folder of them, or an ilastik project.")
]
Parts = Annotated[
    Path | None,
    Option(
        "--parts",
        metavar="PARTS",
        help="Masks of the objects' parts, paired like LABELS, for stage 1 to learn.",
    ),
]
GroupFile = Annotated[
    Path | None,
    Option(metavar="CSV", help="Columns file and group, for images that belong together."),
]


def fit(
    images: Images,
    labels: Labels = None,
    *,
    output: options.NewModel,
    parts: Parts = None,
    maps: options.Maps = None,
    label: options.Field = None,
    moved: options.ImageFolder = None,
    unannotated: options.Unannotated = None,
    ignore_label: IgnoreLabel = None,
    many_classes: ManyClasses = False,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    group_file: GroupFile = None,
    preset: PixelPreset = "default",
    deep: options.Deep = False,
    n_jobs: options.Jobs = None,
    memory: options.Memory = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to label the pixels of images or volumes, from masks or strokes."""
    training.fit("pixels", _show_fit, **locals())


def compare(
    images: Images,
    labels: Labels = None,
    *,
    folds: options.Folds = None,
    leave_one_out: options.LeaveOneOut = False,
    methods: options.Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
    parts: Parts = None,
    label: options.Field = None,
    moved: options.ImageFolder = None,
    unannotated: options.Unannotated = None,
    ignore_label: IgnoreLabel = None,
    many_classes: ManyClasses = False,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    group_file: GroupFile = None,
    preset: PixelPreset = "default",
    deep: options.Deep = False,
    n_jobs: options.Jobs = None,
    memory: options.Memory = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Find out which method labels these images or volumes best."""
    training.compare("pixels", **locals())


def print_input(summary: dict[str, Any]) -> None:
    channels = count(summary["channels"], "channel")
    if names := summary["channel_names"]:
        channels += ": " + ", ".join(name or "(no name)" for name in names)
    print(f"Input: {summary['dimensions']}-D, {channels}")
    if summary["spacing"] is not None:
        print("Spacing:", ", ".join(f"{size:g}" for size in summary["spacing"]))
    if summary["ignore_label"] is not None:
        print(f"Ignored label: {summary['ignore_label']}")


def show_model(summary: dict[str, Any]) -> None:
    print(f"Labels {summary['kind']}. {version_of(summary)}")
    print_input(summary)
    print_method(summary)
    print_training(summary, "Pixels")


def show_scores(scores: dict[str, Any]) -> None:
    result = f"Mean IoU {scores['score']:.4f}, accuracy {scores['accuracy']:.4f}"
    print_evaluation(scores, result, "labeled pixel")


def _show_fit(summary: dict[str, Any]) -> None:
    print_training(summary, "Pixels")
    print_choices(summary)
