"""The options that say what a model of sequences learns from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vicinal.commands import options

Table = Annotated[
    Path,
    Argument(
        metavar="TABLE",
        help="A table or a folder of them, as CSV, TSV, txt, Parquet, xlsx, EDF, BDF, LAS or "
        "CoNLL.",
    ),
]
LabelColumn = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="The column of labels. An empty cell is unlabeled. Default: a column called label.",
    ),
]
WordsColumn = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="A column of words, to be labeled by their spelling and their neighbors.",
    ),
]
Epoch = Annotated[
    str | None,
    Option(
        metavar="STEP",
        help="Give one label to each epoch of this length, such as 30s, or 0.5 in the unit of "
        "--order. With none, each row gets its own. By default, Vicinal chooses.",
    ),
]
Lookahead = Annotated[
    str | None,
    Option(
        metavar="ROWS",
        help="Make a live model that sees only this far ahead, such as 0 rows or 2s.",
    ),
]
TextColumn = Annotated[
    str | None,
    Option(metavar="COL", help="A column of lines of text, to be labeled by their layout."),
]
SequenceColumn = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="The column that tells the sequences apart. Default: a column called sequence.",
    ),
]
OrderColumn = Annotated[
    str | None,
    Option(
        metavar="COL",
        help="The column of numbers or dates that orders the rows. Default: the file's order.",
    ),
]


@dataclass(frozen=True)
class SequenceOptions:
    """What ``fit sequences`` and ``compare sequences`` share, besides ``--label``."""

    source: Table
    intervals: options.Intervals = None
    text: TextColumn = None
    words: WordsColumn = None
    sequence: SequenceColumn = None
    order: OrderColumn = None
    epoch: Epoch = None
    lookahead: Lookahead = None
    group: options.GroupColumn = None
    drop: options.DroppedColumns = None
    missing: options.Missing = None
    timezone: options.Timezone = None
    recursive: options.Recursive = False
    pick: options.Pick = None
    preset: options.Preset = "default"
    n_jobs: options.Jobs = None
    random_state: options.Seed = 0
    settings: options.Settings = None
