"""Trains on labeled files of any kind: to save a model, or to compare methods."""

import warnings
from pathlib import Path
from typing import Any

from vicinal.commands.score_files import report_comparison
from vicinal.commands.training_sets import TrainingSet
from vicinal.conventions import conventions_of, set_conventions
from vicinal.evaluation import Comparison, compare
from vicinal.io.outputs import check_model_file, check_report, drafting
from vicinal.kinds import kind_of
from vicinal.labeling.fitted import summarize
from vicinal.metrics.confusion import AT_CHANCE

_DEEP = "With --deep, an optional install, it would take minutes and likely be more accurate."


def fit_and_save(training: TrainingSet, output: Path) -> tuple[dict[str, Any], list[str]]:
    """Return the saved model's summary, and remarks on the input."""
    check_model_file(output, training.files)
    model, read = training.model, training.conventions
    with training.naming():
        model.fit(**training.for_fit())
    columns = conventions_of(model).columns | read.columns
    set_conventions(model, legend=read.legend, columns=columns, missing=read.missing)
    set_conventions(model, units=read.units, unmet_markers=read.unmet_markers)
    with drafting([output]) as (draft,):
        model.save(draft)
    kind = kind_of(model)
    summary = summarize(model)
    hints = [_DEEP] * kind.could_be_deeper(summary)
    return summary, training.notes + kind.remarks(summary) + hints


def compare_methods(
    training: TrainingSet, cv: int | str, methods: list[str] | None, report: Path | None
) -> Comparison:
    if report is not None:
        check_report(report, training.files)
    arguments = training.for_comparison(cv)
    with training.naming(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", AT_CHANCE)  # else said for every fold
        comparison = compare(training.model, **arguments, methods=methods, cv=cv)
    if report is not None:
        report_comparison(report, comparison, training)
    return comparison
