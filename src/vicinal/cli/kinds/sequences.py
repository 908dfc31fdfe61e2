"""The commands and the printed results for sequences."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from vicinal.cli import options, training
from vicinal.cli.labeler_display import (
    print_evaluation,
    print_method,
    print_training,
    special_settings,
)
from vicinal.cli.printing import print_columns, version_of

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


def fit(
    source: Table,
    label: LabelColumn,
    output: options.NewModel,
    text: TextColumn = None,
    sequence: SequenceColumn = None,
    order: OrderColumn = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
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
    label: LabelColumn,
    folds: options.Folds = None,
    leave_one_out: options.LeaveOneOut = False,
    methods: options.Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
    text: TextColumn = None,
    sequence: SequenceColumn = None,
    order: OrderColumn = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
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
    print_evaluation(scores, result, "labeled row")


def _show_fit(summary: dict[str, Any]) -> None:
    _print_features(summary)
    print(*special_settings(summary), "", sep="\n")
    print_training(summary, "Rows")


def _print_features(summary: dict[str, Any]) -> None:
    if summary["text"] is not None:
        print(f"Text column: {summary['text']}")
    print_columns(summary)
