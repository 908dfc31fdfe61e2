"""Arguments and options that several commands share."""

from math import inf
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option


def parse_axes(text: str) -> str:
    axes = text.upper()
    spatial = axes.replace("C", "", 1).replace("T", "", 1)
    if sorted(spatial) not in (["X", "Y"], ["X", "Y", "Z"]):
        raise BadParameter("give Y and X, and Z, C and T if present, once each, as in ZYX or YXC.")
    return axes


def parse_spacing(text: str | None) -> tuple[float, ...] | None:
    if text is None:
        return None
    try:
        spacing = tuple(map(float, text.split(",")))
    except ValueError:
        spacing = ()
    if len(spacing) not in (2, 3) or not all(0 < size < inf for size in spacing):
        raise BadParameter(
            "give a positive number for each spatial axis, as in 4,1,1.", param_hint="'--spacing'"
        )
    return spacing


Model = Annotated[Path, Argument(metavar="MODEL", help="A model file from vicinal fit.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="An image or a table, or a folder of them.")]
NewModel = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Axes = Annotated[
    str | None,
    Option(
        metavar="ZYX",
        parser=parse_axes,
        help="The axes in stored order; C is channels, T is time. Default: what the files say.",
    ),
]
Spacing = Annotated[
    str | None,
    Option(
        metavar="Z,Y,X",
        help="The distance between samples on each spatial axis. Default: what the files say.",
    ),
]
Jobs = Annotated[int | None, Option(metavar="N", min=1, help="Threads. Default: all cores.")]
Memory = Annotated[
    str | None, Option(metavar="2GB", help="A bound on the peak for images. The rest goes to disk.")
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The random seed.")]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="NAME=VALUE", help="Any other setting, by its name in Python. Repeatable."
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Trust = Annotated[
    bool,
    Option(
        "--trust",
        help="Open a model that holds other libraries' estimators. Only for files you trust.",
    ),
]
Report = Annotated[
    Path | None, Option(metavar="FILE.html", help="Also write a page with tables and pictures.")
]
Maps = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="Another detector's probabilities: an image, or a folder with the same stems.",
    ),
]

# What fit and compare share.
Preset = Annotated[
    Literal["default", "paper"], Option(help="paper is the method as it was published.")
]
PixelPreset = Annotated[
    Literal["default", "scribbles", "masks", "paper"],
    Option(
        help="default picks scribbles or masks by how much is labeled. paper is the method as it "
        "was published."
    ),
]
Images = Annotated[Path, Argument(metavar="IMAGES", help="An image, or a folder of them.")]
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
    Option(metavar="CSV", help="Columns file and group. A group's images share a fold."),
]
Table = Annotated[
    Path,
    Argument(metavar="TABLE", help="A CSV, TSV, txt, Parquet or xlsx file with a row a sample."),
]
LabelColumn = Annotated[str, Option(metavar="COL", help="The labels. An empty cell is unlabeled.")]
TextColumn = Annotated[
    str | None, Option(metavar="COL", help="Raw lines of text, to be labeled by their layout.")
]
SequenceColumn = Annotated[
    str | None,
    Option(metavar="COL", help="Tells sequences apart. Default: a column called sequence."),
]
OrderColumn = Annotated[
    str | None,
    Option(metavar="COL", help="Numbers or dates that order the rows. Default: as listed."),
]
GroupColumn = Annotated[str | None, Option(metavar="COL", help="A group's rows share a fold.")]
DroppedColumns = Annotated[
    list[str] | None, Option(metavar="COL", help="A column that is no feature. Repeatable.")
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="VALUE",
        help="What a table holds for no value, such as -999.25. A model remembers it. Repeatable.",
    ),
]

# For tags.
TagTable = Annotated[Path, Argument(metavar="TABLE", help="A CSV file with a row an item.")]
TagColumn = Annotated[
    str, Option(metavar="COL", help="The tags: paths such as chart/bar, joined by |.")
]
ImageFolder = Annotated[
    Path | None,
    Option(metavar="DIR", help="For tags: the folder of the images that a table names."),
]
FileColumn = Annotated[
    str | None, Option(metavar="COL", help="The images' names. Default: a column called file.")
]
HierarchyFile = Annotated[
    Path | None,
    Option(metavar="CSV", help="Columns code and parent. Default: the tree that the paths spell."),
]
KeepUntagged = Annotated[
    bool,
    Option("--keep-untagged", help="An empty cell of tags means that none applies, not unlabeled."),
]

# What predict and evaluate share.
Shifts = Annotated[
    list[float] | None,
    Option(
        "--shift",
        metavar="K",
        help="Look for objects K scales larger, or smaller if negative. Repeatable.",
    ),
]
GraphCut = Annotated[
    float | None,
    Option(metavar="WEIGHT", help="Smooth the labels with a graph cut. Try 0.5 to 16."),
]
PredictionSettings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="A setting that needs no new fit, such as shift_pooling=mean. Repeatable.",
    ),
]
