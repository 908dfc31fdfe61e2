"""The options that say what a model of pixels learns from. Objects share some of them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from vicinal.commands import options

if TYPE_CHECKING:
    from vicinal.io.images.files import ImageReader
    from vicinal.io.inputs import FileSelection


def _parse_ignored(text: str) -> int | tuple[int, ...]:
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
        help="Its mask, a folder of masks that are named like the images, a file of polygons, or "
        "annotations from QuPath, Fiji, LabelMe or COCO.",
    ),
]
IgnoreLabel = Annotated[
    Any,
    Option(
        metavar="V",
        parser=_parse_ignored,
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
Channels = Annotated[
    list[str] | None,
    Option(
        "--channel",
        metavar="C",
        help="Look only at this channel, by its name or its number from 1. A model remembers it. "
        "Repeatable.",
    ),
]
GroupFile = Annotated[
    Path | None,
    Option(
        metavar="CSV",
        help="A table with the columns file and group, which says which images belong together.",
    ),
]


@dataclass(frozen=True)
class PixelOptions:
    """What ``fit pixels`` and ``compare pixels`` share."""

    images: Images
    labels: Labels = None
    label: options.Field = None
    moved: options.ImageFolder = None
    unannotated: options.Unannotated = None
    ignore_label: IgnoreLabel = None
    many_classes: ManyClasses = False
    recursive: options.Recursive = False
    pick: options.Pick = None
    join: options.Join = None
    mask: options.Mask = None
    mask_values: options.MaskValues = None
    channels: Channels = None
    axes: options.Axes = None
    spacing: options.Spacing = None
    group_file: GroupFile = None
    preset: PixelPreset = "default"
    deep: options.Deep = False
    n_jobs: options.Jobs = None
    memory: options.Memory = None
    random_state: options.Seed = 0
    settings: options.Settings = None


def with_clouds(
    reader: "ImageReader", given: Any, images: Path, selection: "FileSelection"
) -> tuple["ImageReader", list[Path]]:
    """Return a reader that leaves out what the ``given`` options mask, and those masks' files."""
    if given.mask is None and not given.mask_values:
        return reader, []
    from vicinal.io.clouds import Clouds  # imports pandas

    clouds = Clouds.of(given.mask, given.mask_values, images, selection)
    return replace(reader, clouds=clouds), sorted({*clouds.files.values()})
