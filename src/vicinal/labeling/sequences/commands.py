"""The commands and the printed results for sequences."""

from typing import TYPE_CHECKING, Any

from vicinal.commands import printing
from vicinal.commands.options import (
    CompareOptions,
    EvaluateOptions,
    NewModel,
    PredictOptions,
    configure,
)
from vicinal.labeling.sequences.options import LabelColumn, SequenceOptions

if TYPE_CHECKING:
    from vicinal.io.resuming import Outcome

_TAKES = {"shifts", "graph_cut", "settings", "missing", "intervals", "timezone"}
_MOST_LISTED, _WORST = 40, 10


def fit(output: NewModel, label: LabelColumn = None, *, options: SequenceOptions) -> None:
    """Learn to label the rows of a table of sequences."""
    from vicinal.commands.training import fit_and_save
    from vicinal.labeling.sequences.training_files import read_sequences

    with printing.progress_bars():
        training = read_sequences(options, label)
        summary = fit_and_save(training, output)
    _print_features(summary)
    print()
    printing.print_training(summary, "Rows")
    printing.print_choices(summary)
    printing.show_saved(output, training.notes)


def compare(label: LabelColumn = None, *, how: CompareOptions, options: SequenceOptions) -> None:
    """Find out which method labels the rows of this table best."""
    from vicinal.commands.training import compare_methods
    from vicinal.labeling.sequences.training_files import read_sequences

    with printing.progress_bars():
        training = read_sequences(options, label)
        comparison = compare_methods(training, how)
    printing.show_comparison(comparison, training.notes, how)


def predict(model: Any, options: PredictOptions) -> "Outcome":
    from vicinal.labeling.sequences.predict_files import predict_sequences

    configure(model, options, _TAKES | {"memory", "summary", "report"}, "labels tables")
    return predict_sequences(model, options)


def evaluate(model: Any, options: EvaluateOptions) -> dict[str, Any]:
    from vicinal.labeling.sequences.training_files import score_sequences

    configure(model, options, _TAKES, "labels tables")
    return score_sequences(model, options)


def show_model(summary: dict[str, Any]) -> None:
    print(f"Labels sequences. {printing.version_of(summary)}")
    for role in ("label", "sequence", "order"):
        if summary[role] is not None:
            print(f"{role.capitalize()} column: {summary[role]}")
    _print_features(summary)
    printing.print_method(summary)
    printing.print_training(summary, "Rows")


def show_scores(scores: dict[str, Any]) -> None:
    result = f"Accuracy {scores['accuracy']:.4f}, error {scores['error_percent']:.2f} %"
    part = "group" if "by_group" in scores else "sequence"
    _print_parts(part, scores[f"by_{part}"])
    printing.print_evaluation(scores, result, "labeled row")


def _print_parts(noun: str, parts: dict[str, dict[str, Any]]) -> None:
    rows = sorted(parts.items(), key=lambda each: each[1]["accuracy"])
    if len(rows) > _MOST_LISTED:
        print(f"The {_WORST} worst of {len(rows):,} {noun}s. --json lists all.")
        rows = rows[:_WORST]
    if len(rows) > 1:
        cells = [(name, f"{each['rows']:,}", f"{each['accuracy']:.4f}") for name, each in rows]
        printing.print_table([noun.capitalize(), "Rows", "Accuracy"], cells)


def _print_features(summary: dict[str, Any]) -> None:
    if summary["text"] is not None:
        print(f"The model reads lines of text from {summary['text']}.")
    if summary["words"] is not None:
        print(f"The model reads words from {summary['words']}.")
    printing.print_columns(summary)
    if summary["epoch"] > 1:
        print(f"It labels {summary['epoch']} rows at a time, by the signal around them.")
    if summary["lookahead"] is not None:
        print(f"It can label live, with a lookahead of {summary['lookahead']}.")
