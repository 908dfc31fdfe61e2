"""The options that say what a tagger learns from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vicinal.commands import options

TagTable = Annotated[
    Path,
    Argument(
        metavar="TABLE",
        help="A CSV file with a row for each item, or a folder with a folder of images for each "
        "class.",
    ),
]
TagColumn = Annotated[
    str,
    Option(
        metavar="COL", help="The column of tags. They are paths such as chart/bar, joined by |."
    ),
]
FileColumn = Annotated[
    str | None,
    Option(metavar="COL", help="The column of the images' names. Default: a column called file."),
]
HierarchyFile = Annotated[
    Path | None,
    Option(
        metavar="CSV",
        help="A table with the columns code and parent. By default, the tags' paths give the tree.",
    ),
]


@dataclass(frozen=True)
class TagOptions:
    """What ``fit tags`` and ``compare tags`` share."""

    source: TagTable
    images: options.ImageFolder = None
    label: TagColumn = "tags"
    file: FileColumn = None
    hierarchy: HierarchyFile = None
    group: options.GroupColumn = None
    drop: options.DroppedColumns = None
    missing: options.Missing = None
    keep_untagged: options.KeepUntagged = False
    pick: options.Pick = None
    preset: options.Preset = "default"
    deep: options.Deep = False
    n_jobs: options.Jobs = None
    random_state: options.Seed = 0
    settings: options.Settings = None
