"""Fits a model on files and saves it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vicinal.conventions import conventions_of, set_conventions
from vicinal.workflows.messages import listed
from vicinal.workflows.models import summary_of
from vicinal.workflows.outputs import check_model_file, drafting
from vicinal.workflows.training_sets import TrainingSet

_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Fit:
    """The saved model's summary, and remarks on how the input was read."""

    summary: dict[str, Any]
    notes: list[str]


def fit_and_save(training: TrainingSet, output: Path) -> Fit:
    check_model_file(output, training.files)
    arguments = dict(training.arguments)
    if polygons := training.polygons_to_hold_out:
        arguments["groups"] = [drawing.group_array() for drawing in polygons]
    with training.naming():
        training.model.fit(**arguments)
    if training.labeled is not None:
        set_conventions(training.model, legend=training.labeled.labels.legend)
    columns = conventions_of(training.model).columns | training.columns
    set_conventions(training.model, columns=columns, missing=training.missing)
    with drafting([output]) as (draft,):
        training.model.save(draft)
    summary, notes = summary_of(training.model), list(training.notes)
    if summary["kind"] == "pixels" and summary["ignore_label"] is None:
        counts = dict(zip(summary["classes"], summary["class_counts"], strict=True))
        if (share := counts.get(0, 0) / sum(counts.values())) >= _NEARLY_ALL:
            notes.append(
                f"Class 0 fills {100 * share:.1f} % of the masks. If 0 means unlabeled, as around "
                "scribbles, fit again with --ignore-label 0."
            )
    if summary.get("rare"):
        notes.append(
            f"Seen only once, so hardly learned: {listed(summary['rare'])}. "
            "Check the spelling, or add examples."
        )
    return Fit(summary, notes)
