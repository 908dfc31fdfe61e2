"""Arguments and options that several commands share.

A command lists its options under the names that its workflow takes, and passes on its ``locals()``.
"""

from contextlib import AbstractContextManager
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

Deep = Annotated[
    bool,
    Option("--deep", help="Also use a pretrained model: slower, and more accurate. Extra: deep."),
]
Intervals = Annotated[
    Path | None,
    Option(metavar="PATH", help="The labels as a table of start, end, label and the sequence."),
]
Timezone = Annotated[
    str | None,
    Option(metavar="ZONE", help="The zone of times that state none, such as Europe/Berlin or UTC."),
]


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Leave out the options without a value, so that the library's defaults apply."""
    return {name: value for name, value in arguments.items() if value is not None}


def selection(arguments: dict[str, Any], source: str, *others: Any) -> AbstractContextManager[None]:
    """Take ``--recursive`` and ``--pick`` out of the arguments, to hold around the work."""
    from vicinal.io.inputs import selecting

    return selecting(
        arguments[source],
        arguments.get("labels"),
        recursive=arguments.pop("recursive", False),
        pick=arguments.pop("pick", None) or (),
        others=[*arguments.values(), *others],
    )


def parse_axes(text: str) -> str:
    axes = text.upper()
    spatial = axes.replace("C", "", 1).replace("T", "", 1)
    if sorted(spatial) not in (["X", "Y"], ["X", "Y", "Z"]):
        raise BadParameter("give Y and X, and Z, C and T if present, once each, as in ZYX or YXC.")
    return axes


def parse_spacing(text: str) -> tuple[float, ...]:
    try:
        spacing = tuple(map(float, text.split(",")))
    except ValueError:
        spacing = ()
    if len(spacing) not in (2, 3) or not all(0 < size < inf for size in spacing):
        raise BadParameter("give a positive number for each spatial axis, as in 4,1,1.")
    return spacing


Model = Annotated[Path, Argument(metavar="MODEL", help="A model file from vicinal fit.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="An image or a table, or a folder of them.")]
NewModel = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Recursive = Annotated[
    bool, Option("--recursive", help="Take subfolders too. A folder of outputs keeps their tree.")
]
Pick = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Take only this file, series, well, dataset or layer. * and ? are wild. Repeatable.",
    ),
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
    Any,  # Typer would take a tuple for several words.
    Option(
        metavar="Z,Y,X",
        parser=parse_spacing,
        help="The distance between samples on each spatial axis. Default: what the files say.",
    ),
]
Jobs = Annotated[
    int | None, Option("--jobs", metavar="N", min=1, help="Threads. Default: all cores.")
]
Memory = Annotated[
    str | None, Option(metavar="2GB", help="A bound on the peak for images. The rest goes to disk.")
]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, max=2**31 - 1, help="The random seed.")]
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
GroupColumn = Annotated[
    str | None, Option(metavar="COL", help="Rows that belong together, such as a person's.")
]
DroppedColumns = Annotated[
    list[str] | None, Option(metavar="COL", help="A column not to learn from. Repeatable.")
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="VALUE",
        help="What a table holds for no value, such as -999.25. A model remembers it. Repeatable.",
    ),
]
Folds = Annotated[int | None, Option(metavar="N", min=2, help="The number of folds. Default: 3.")]
LeaveOneOut = Annotated[
    bool, Option("--leave-one-out", help="Make a fold of each image, sequence, item or group.")
]
Methods = Annotated[
    str | None, Option(metavar="A,B", help="The methods to try. Default: all that suit the data.")
]

# What fit and compare share with predict or evaluate.
Field = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="The polygons' classes. Default: a field called label or class. For masks, the "
        "names of their values, as in 1=forest,2=water.",
    ),
]
Unannotated = Annotated[
    Literal["background", "unlabeled"] | None,
    Option(help="What the pixels outside another tool's shapes are. Default: that tool's custom."),
]
ImageFolder = Annotated[
    Path | None,
    Option(
        "--images",
        metavar="DIR",
        help="The folder of the images that a table of tags or an ilastik project names.",
    ),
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
    Option(metavar="WEIGHT", help="Remove speckle from the labels. Try 1 to 8."),
]
PredictionSettings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="A setting that needs no new fit, such as shift_pooling=mean. Repeatable.",
    ),
]
