"""Compares methods on labeled files."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from vicinal.evaluation import Comparison, compare
from vicinal.metrics.chance import AT_CHANCE
from vicinal.workflows.outputs import check_report
from vicinal.workflows.pixels.polygon_labels import deal_polygons
from vicinal.workflows.reports import report_comparison
from vicinal.workflows.training_sets import TrainingSet


def compare_methods(
    training: TrainingSet, cv: int | str, methods: list[str] | None, report: Path | None
) -> Comparison:
    if report is not None:
        check_report(report, training.files)
    arguments = {**training.arguments, "names": training.names}
    if training.polygons_to_hold_out:
        arguments = _by_polygons(training, arguments, cv if isinstance(cv, int) else None)
    with training.naming(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", AT_CHANCE)  # else said for every fold
        comparison = compare(training.model, **arguments, methods=methods, cv=cv)
    if report is not None:
        report_comparison(report, comparison, training)
    return comparison


def _by_polygons(
    training: TrainingSet, arguments: dict[str, Any], n_sets: int | None
) -> dict[str, Any]:
    """Repeat each image for each set of polygons, labeled by that set alone, which is its group."""
    drawings = training.polygons_to_hold_out
    cases = [
        (index, f"polygon set {number}", drawing.mask(groups))
        for number, groups in enumerate(deal_polygons(drawings, n_sets), 1)
        for index, drawing in enumerate(drawings)
        if np.isin(drawing.own_groups, groups).any()
    ]
    indices, sets, masks = map(list, zip(*cases, strict=True))
    repeated = {name: each and [each[i] for i in indices] for name, each in arguments.items()}
    names = [", ".join(pair) for pair in zip(repeated["names"], sets, strict=True)]
    return {**repeated, "y": masks, "groups": sets, "names": names}
