"""The arguments and options that the commands of several kinds share.

The fields of each dataclass are a command's options, in the order of its help.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from vicinal.errors import InputError
from vicinal.io.stains import parse_stains

if TYPE_CHECKING:
    from vicinal.io.inputs import FileSelection
    from vicinal.lattice.raster import PixelSize

PIPE = Path("-")
# The options of predict and evaluate that only some models take, with their flags.
_DEPEND_ON_MODEL = {
    "images": "--images",
    "within": "--within",
    "keep_untagged": "--keep-untagged",
    "maps": "--maps",
    "axes": "--axes",
    "spacing": "--spacing",
    "shifts": "--shift",
    "graph_cut": "--graph-cut",
    "settings": "--set",
    "memory": "--memory",
    "scheduler": "--scheduler",
    "missing": "--missing",
    "unannotated": "--unannotated",
    "intervals": "--intervals",
    "timezone": "--timezone",
    "measure": "--measure",
    "summary": "--summary",
    "classes": "--class",
    "split": "--split",
    "ring": "--ring",
    "track": "--track",
    "join": "--join",
    "mask": "--mask",
    "mask_values": "--mask-value",
}


def _parse_axes(text: str) -> str:
    axes = text.upper()
    spatial = axes.replace("C", "", 1).replace("T", "", 1)
    if sorted(spatial) not in (["X", "Y"], ["X", "Y", "Z"]):
        raise BadParameter("give Y and X, and Z, C and T if present, once each, as in ZYX or YXC.")
    return axes


def _parse_lengths(text: str) -> "PixelSize":
    """Read numbers with commas between. One without a unit has that of the last."""
    from vicinal.io.images.image_file import in_unit, standard
    from vicinal.lattice.raster import MICROMETERS, PixelSize

    lengths = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*([\d.]+(?:[eE][-+]?\d+)?)\s*(\S*)\s*", part)
        try:
            size, unit = standard((float(found[1]), found[2])) if found else (0, None)
        except ValueError:
            size, unit = 0, None
        if not 0 < size < inf or unit not in (None, *MICROMETERS):
            raise BadParameter("give positive numbers, perhaps with a unit such as um, mm or m.")
        lengths.append((size, unit))
    if unit is None and any(its for _, its in lengths):
        raise BadParameter("give the last number a unit too.")
    return PixelSize(tuple(in_unit(length, unit) for length in lengths), unit)


def _parse_spacing(text: str) -> "PixelSize":
    size = _parse_lengths(text)
    if len(size.steps) > 3:
        raise BadParameter("give a positive number for each spatial axis, as in 4,1,1.")
    return size._replace(steps=size.steps * 2) if len(size.steps) == 1 else size


def _parse_width(text: str) -> "PixelSize":
    if "," in text:
        raise BadParameter("give one width, in pixels or with a unit, as in 5 or 2.5um.")
    return _parse_lengths(text)


def _parse_stains(text: str) -> tuple[str, ...]:
    try:
        return parse_stains(text)
    except InputError as error:
        raise BadParameter(str(error)) from None


Model = Annotated[Path, Argument(metavar="MODEL", help="A model file from vicinal fit.")]
Input = Annotated[Path, Argument(metavar="INPUT", help="An image or a table, or a folder of them.")]
NewModel = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")
]
Recursive = Annotated[
    bool, Option("--recursive", help="Take subfolders too. The outputs get the same subfolders.")
]
Pick = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Take only this file, series, well, dataset or layer. * stands for any text. "
        "Repeatable.",
    ),
]
Axes = Annotated[
    str | None,
    Option(
        metavar="ZYX",
        parser=_parse_axes,
        help="The axes in the order in which they are stored. C is channels, and T is time. "
        "Default: what the files say.",
    ),
]
Spacing = Annotated[
    Any,  # Typer would take a tuple for several words.
    Option(
        metavar="Z,Y,X",
        parser=_parse_spacing,
        help="The pixel size, as in 0.65um, or in a volume 2,0.5,0.5um. Default: what the files "
        "say.",
    ),
]
Join = Annotated[
    Any,
    Option(
        metavar="w1,w2",
        parser=_parse_stains,
        help="Files whose names differ only in these parts are the channels of one image. A model "
        "remembers it.",
    ),
]
Mask = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Leave out clouds: polygons, or a raster that is 0 where it is clear. Or a folder of "
        "them, named like the images.",
    ),
]
MaskValues = Annotated[
    list[int] | None,
    Option("--mask-value", metavar="V", help="Leave out only this value of --mask. Repeatable."),
]
Jobs = Annotated[
    int | None,
    Option(
        "--jobs", metavar="N", min=1, help="How many threads to use. Default: one for each core."
    ),
]
Memory = Annotated[
    str | None,
    Option(metavar="2GB", help="Use at most this much memory, and keep the rest on disk."),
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
Deep = Annotated[
    bool,
    Option(
        "--deep",
        help="Also use a pretrained model, which is slower and more accurate. It needs the extra "
        "deep.",
    ),
]
Preset = Annotated[
    Literal["default", "paper"],
    Option(help="With paper, Vicinal uses the method as it was published."),
]
GroupColumn = Annotated[
    str | None,
    Option(
        metavar="COL", help="The column that says which rows belong together, such as one person's."
    ),
]
DroppedColumns = Annotated[
    list[str] | None, Option(metavar="COL", help="A column not to learn from. Repeatable.")
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="VALUE",
        help="The marker for a missing value, such as -999.25. A model remembers it. Repeatable.",
    ),
]

# What fit and compare share with predict or evaluate.
Intervals = Annotated[
    Path | None,
    Option(
        metavar="PATH", help="Take the labels from a table with the columns start, end and label."
    ),
]
Timezone = Annotated[
    str | None,
    Option(
        metavar="ZONE",
        help="The time zone of times that don't state one, such as Europe/Berlin or UTC.",
    ),
]
Field = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="The polygons' classes. Default: a field called label or class. For masks, the "
        "names of their values, as in 1=forest,2=water.",
    ),
]
Within = Annotated[
    float | None,
    Option(
        metavar="PIXELS",
        min=0,
        help="How far from a point an object's center may be. Default: 1.5 times the objects' "
        "radius.",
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
    Option(
        "--keep-untagged",
        help="Read an empty cell as an item without tags, and not as an unlabeled one.",
    ),
]

# What predict and evaluate share.
Shifts = Annotated[
    list[float] | None,
    Option(
        "--shift",
        metavar="K",
        help="Look for objects that are K scales larger than in training. 1 is twice the size, "
        "and -1 is half. Repeatable.",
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

# What predict and measure share.
Classes = Annotated[
    list[str] | None,
    Option(
        "--class",
        metavar="V",
        help="Measure only this class, given by its value or name. Repeatable.",
    ),
]
Split = Annotated[
    bool, Option("--split", help="Cut touching objects of a class apart at their necks.")
]
MinSize = Annotated[
    int,
    Option(
        metavar="N",
        min=0,
        show_default=False,
        help="Leave out objects that have fewer pixels than this.",
    ),
]
Summary = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Also sum up the objects of each well or file, or the time in each activity.",
    ),
]
Ring = Annotated[
    Any,
    Option(
        metavar="WIDTH",
        parser=_parse_width,
        help="Also measure this far around each object, in pixels or as in 2um.",
    ),
]
Track = Annotated[
    bool,
    Option(
        "--track",
        help="Follow the objects through time and divisions. It needs the extra tracking.",
    ),
]


@dataclass(frozen=True)
class CompareOptions:
    """What ``vicinal compare`` takes besides the training data."""

    folds: Annotated[
        int | None, Option(metavar="N", min=2, help="The number of folds. Default: 3.")
    ] = None
    leave_one_out: Annotated[
        bool, Option("--leave-one-out", help="Make a fold of each image, sequence, item or group.")
    ] = False
    methods: Annotated[
        str | None,
        Option(metavar="A,B", help="The methods to try. Default: all that suit the data."),
    ] = None
    as_json: Json = False
    report: Report = None

    def __post_init__(self) -> None:
        if self.leave_one_out and self.folds is not None:
            raise BadParameter("give either it or --leave-one-out.", param_hint="'--folds'")


@dataclass(frozen=True)
class PredictOptions:
    """The arguments and options of ``vicinal predict``."""

    model_file: Model
    source: Input
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="OUTPUT",
            help="Where the labels go. Give a folder if INPUT is one. For sequences, - writes to "
            "standard output, and as INPUT it reads standard input.",
        ),
    ] = None
    intervals: Annotated[
        Path | None, Option(metavar="FILE", help="Write the bouts of sequences to this table.")
    ] = None
    probabilities: Annotated[
        Path | None, Option(metavar="PATH", help="Also write each class's probability here.")
    ] = None
    measure: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Also write a row for each object, as vicinal measure does."),
    ] = None
    summary: Summary = None
    classes: Classes = None
    split: Split = False
    min_size: MinSize = 1
    ring: Ring = None
    track: Track = False
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Also write a page with the outlines, or the timelines."),
    ] = None
    allow_unfamiliar: Annotated[
        bool,
        Option("--allow-unfamiliar", help="Label input even if it is unlike the training data."),
    ] = False
    memory: Memory = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Label images on this Dask cluster.")
    ] = None
    recursive: Recursive = False
    pick: Pick = None
    join: Join = None
    mask: Mask = None
    mask_values: MaskValues = None
    images: ImageFolder = None
    maps: Maps = None
    shifts: Shifts = None
    graph_cut: GraphCut = None
    settings: PredictionSettings = None
    axes: Axes = None
    spacing: Spacing = None
    missing: Missing = None
    timezone: Timezone = None
    n_jobs: Jobs = None
    trust: Trust = False

    @property
    def outputs(self) -> list[Path]:
        """Where the labels go, and then any probabilities."""
        return [path for path in (self.output, self.probabilities) if path is not None]

    @property
    def is_measured(self) -> bool:
        return bool(self.measure or self.summary or self.report)

    def selection(self, stains: Sequence[str] = ()) -> "FileSelection":
        """``stains`` are those that the model remembers."""
        from vicinal.io.inputs import FileSelection

        tables = self.intervals, self.measure, self.summary, self.report
        others = [self.model_file, self.images, self.maps, self.mask, *self.outputs, *tables]
        join = self.join or stains
        return FileSelection.of(
            self.source, recursive=self.recursive, pick=self.pick, others=others, join=join
        )

    def label_settings(self) -> tuple[object, ...]:
        """Return the options that change the labels. A run is resumed only with the same."""
        model = self.shifts, self.graph_cut, self.settings
        return (
            self.axes,
            self.spacing,
            self.missing,
            self.timezone,
            model,
            bool(self.report),
            self.mask_values,
        )


@dataclass(frozen=True)
class EvaluateOptions:
    """The arguments and options of ``vicinal evaluate``."""

    model_file: Model
    source: Input
    labels: Annotated[
        Path | None,
        Argument(
            metavar="LABELS",
            help="The true masks or points. Leave this out for a table, which holds its own "
            "labels.",
        ),
    ] = None
    intervals: Intervals = None
    label: Field = None
    unannotated: Unannotated = None
    as_json: Json = False
    report: Report = None
    within: Within = None
    keep_untagged: KeepUntagged = False
    memory: Memory = None
    recursive: Recursive = False
    pick: Pick = None
    join: Join = None
    mask: Mask = None
    mask_values: MaskValues = None
    images: ImageFolder = None
    maps: Maps = None
    shifts: Shifts = None
    graph_cut: GraphCut = None
    settings: PredictionSettings = None
    axes: Axes = None
    spacing: Spacing = None
    missing: Missing = None
    timezone: Timezone = None
    n_jobs: Jobs = None
    trust: Trust = False

    def selection(self, stains: Sequence[str] = ()) -> "FileSelection":
        """``stains`` are those that the model remembers."""
        from vicinal.io.inputs import FileSelection

        return FileSelection.of(
            self.source,
            self.labels,
            recursive=self.recursive,
            pick=self.pick,
            others=[self.model_file, self.images, self.maps, self.mask, self.intervals],
            join=self.join or stains,
        )

    def files_by_title(self) -> dict[str, Path | None]:
        """Return the files that a report lists."""
        data = {"Data": self.source, "Images": self.images, "Labels": self.labels}
        return {"Model": self.model_file, **data, "Maps": self.maps}


RunOptions = PredictOptions | EvaluateOptions


def configure(model: Any, options: RunOptions, takes: Collection[str], purpose: str) -> None:
    """Set a loaded model to run with the options, and on this machine's cores.

    Of the options that only some models take, refuse all but those that this one ``takes``.
    Its ``purpose``, such as "labels tables", is for the message.
    """
    from vicinal.conventions import conventions_of, set_conventions

    given = {each.name for each in fields(options) if getattr(options, each.name) != each.default}
    flags = _DEPEND_ON_MODEL | ({"report": "--report"} if type(options) is PredictOptions else {})
    if refused := [flag for name, flag in flags.items() if name in given - set(takes)]:
        raise InputError(f"{options.model_file} {purpose}. Leave out {', '.join(refused)}.")
    set_conventions(model, missing=(*conventions_of(model).missing, *(options.missing or ())))
    model.set_params(n_jobs=options.n_jobs)
    if "memory" in takes and "memory" in model.get_params():
        model.set_params(memory=options.memory)
    for name in given & {"allow_unfamiliar", "shifts", "graph_cut"}:
        model.set_params(**{name: getattr(options, name)})
    if options.settings:
        from vicinal.commands.settings import apply_prediction_settings

        apply_prediction_settings(model, options.settings)
    chooses_objects = given & {"classes", "split", "min_size"}
    if chooses_objects and not given & {"measure", "summary", "report"}:
        raise InputError("--class, --split and --min-size need --measure or --summary.")
    if "ring" in given and not given & {"measure", "summary"}:
        raise InputError("--ring adds columns to a table. Give --measure or --summary too.")
    if "track" in given and "measure" not in given:
        raise InputError("--track adds columns to the table of objects. Give --measure too.")
