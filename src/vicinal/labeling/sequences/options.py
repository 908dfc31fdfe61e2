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
        help="A row a sample: CSV, TSV, txt, Parquet, xlsx, EDF, BDF, LAS or CoNLL; or a folder.",
    ),
]
LabelColumn = Annotated[
    str | None, Option(metavar="COL", help="The labels; empty is unlabeled. Default: label.")
]
WordsColumn = Annotated[
    str | None, Option(metavar="COL", help="Words, to be labeled by their spelling and neighbors.")
]
Epoch = Annotated[
    str | None,
    Option(
        metavar="STEP",
        help="Work at this step, such as 0.5 (in --order's units), 30s or none. Default: chosen.",
    ),
]
Lookahead = Annotated[
    str | None,
    Option(metavar="ROWS", help="Make a live model that sees only so far ahead, such as 0 or 2s."),
]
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
