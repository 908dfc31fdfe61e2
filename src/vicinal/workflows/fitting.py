"""Fits a model on files and saves it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vicinal._errors import InputError
from vicinal.formats.names import IMAGE_SUFFIXES, TABLE_SUFFIXES, suffix_of
from vicinal.tagging import Tagger
from vicinal.workflows.opening import summary_of
from vicinal.workflows.outputs import check_outputs
from vicinal.workflows.tag_tables import listed
from vicinal.workflows.training_sets import TrainingSet

_MANY_CLASSES = 50


@dataclass(frozen=True)
class Fit:
    """The saved model's summary, and remarks on how the input was read."""

    summary: dict[str, Any]
    notes: list[str]


def fit_and_save(training: TrainingSet, output: Path) -> Fit:
    check_outputs([output], training.files)
    if suffix_of(output) in IMAGE_SUFFIXES + TABLE_SUFFIXES:
        raise InputError(f"{output} is named like data, not a model. End it in .vicinal.")
    with training.naming():
        training.model.fit(**training.arguments)
    if isinstance(training.model, Tagger):
        training.model._names = training.columns
    training.model.save(output)
    summary, notes = summary_of(training.model), list(training.notes)
    if summary["kind"] == "pixels" and len(summary["classes"]) > _MANY_CLASSES:
        notes.append(
            f"{training.labels} has {len(summary['classes'])} values, and each was learned as a "
            "class. If they number objects, give all objects of a kind one value and fit again."
        )
    if summary.get("rare"):
        notes.append(
            f"Seen only once, so hardly learned: {listed(summary['rare'])}. "
            "Check the spelling, or add examples."
        )
    return Fit(summary, notes)
