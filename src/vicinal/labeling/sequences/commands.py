"""The commands and the printed results for sequences."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vicinal.commands import fitting as training
from vicinal.commands import options
from vicinal.commands.printing import (
    print_choices,
    print_columns,
    print_evaluation,
    print_method,
    print_table,
    print_training,
    version_of,
)

_MOST_LISTED, _WORST = 40, 10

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


def fit(
    source: Table,
    output: options.NewModel,
    label: LabelColumn = None,
    intervals: options.Intervals = None,
    text: TextColumn = None,
    words: WordsColumn = None,
    sequence: SequenceColumn = None,
    order: OrderColumn = None,
    epoch: Epoch = None,
    lookahead: Lookahead = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
    timezone: options.Timezone = None,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    preset: options.Preset = "default",
    n_jobs: options.Jobs = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to label the rows of a table of sequences."""
    training.fit("sequences", _show_fit, **locals())


def compare(
    source: Table,
    label: LabelColumn = None,
    folds: options.Folds = None,
    leave_one_out: options.LeaveOneOut = False,
    methods: options.Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
    intervals: options.Intervals = None,
    text: TextColumn = None,
    words: WordsColumn = None,
    sequence: SequenceColumn = None,
    order: OrderColumn = None,
    epoch: Epoch = None,
    lookahead: Lookahead = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
    timezone: options.Timezone = None,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    preset: options.Preset = "default",
    n_jobs: options.Jobs = None,
    random_state: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Find out which method labels the rows of this table best."""
    training.compare("sequences", **locals())


def show_model(summary: dict[str, Any]) -> None:
    print(f"Labels sequences. {version_of(summary)}")
    for role in ("label", "sequence", "order"):
        if summary[role] is not None:
            print(f"{role.capitalize()} column: {summary[role]}")
    _print_features(summary)
    print_method(summary)
    print_training(summary, "Rows")


def show_scores(scores: dict[str, Any]) -> None:
    result = f"Accuracy {scores['accuracy']:.4f}, error {scores['error_percent']:.2f} %"
    part = "group" if "by_group" in scores else "sequence"
    _print_parts(part, scores[f"by_{part}"])
    print_evaluation(scores, result, "labeled row")


def _print_parts(noun: str, parts: dict[str, dict[str, Any]]) -> None:
    rows = sorted(parts.items(), key=lambda each: each[1]["accuracy"])
    if len(rows) > _MOST_LISTED:
        print(f"The {_WORST} worst of {len(rows):,} {noun}s. --json lists all.")
        rows = rows[:_WORST]
    if len(rows) > 1:
        cells = [(name, f"{each['rows']:,}", f"{each['accuracy']:.4f}") for name, each in rows]
        print_table([noun.capitalize(), "Rows", "Accuracy"], cells)


def _show_fit(summary: dict[str, Any]) -> None:
    _print_features(summary)
    print()
    print_training(summary, "Rows")
    print_choices(summary)


def _print_features(summary: dict[str, Any]) -> None:
    if summary["text"] is not None:
        print(f"The model reads lines of text from {summary['text']}.")
    if summary["words"] is not None:
        print(f"The model reads words from {summary['words']}.")
    print_columns(summary)
    if summary["epoch"] > 1:
        print(f"It labels {summary['epoch']} rows at a time, by the signal around them.")
    if summary["lookahead"] is not None:
        print(f"It can label live, with a lookahead of {summary['lookahead']}.")
