"""Compares methods on labeled files."""

from pathlib import Path

from vicinal.evaluation import Comparison, compare
from vicinal.workflows.outputs import check_report
from vicinal.workflows.reports import report_comparison
from vicinal.workflows.training_sets import TrainingSet


def compare_methods(
    training: TrainingSet, cv: int | str, methods: list[str] | None, report: Path | None
) -> Comparison:
    if report is not None:
        check_report(report, training.files)
    with training.naming():
        comparison = compare(
            training.model, **training.arguments, methods=methods, cv=cv, names=training.names
        )
    if report is not None:
        report_comparison(report, comparison, training)
    return comparison
