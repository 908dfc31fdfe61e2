"""Reads a labeled table, and sets up the `SequenceLabeler` for it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from vicinal.conventions import Conventions
from vicinal.errors import InputError
from vicinal.formats.names import TABLE_OR_TEXT_SUFFIXES
from vicinal.formats.tables.files import read_table
from vicinal.formats.tables.table import Table
from vicinal.labeling import SequenceLabeler
from vicinal.workflows.columns import column_notes, feature_names, title_notes
from vicinal.workflows.inputs import list_files
from vicinal.workflows.messages import naming
from vicinal.workflows.sequences.columns import with_roles, without_padding
from vicinal.workflows.settings import apply_settings
from vicinal.workflows.spellings import marker_notes, spelling_notes
from vicinal.workflows.training_sets import TrainingSet


def read_sequences(
    source: Path,
    *,
    label: str,
    group: str | None = None,
    drop: Sequence[str] = (),
    settings: Sequence[str] = (),
    missing: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Read a table for a `SequenceLabeler`. Every column without another role is a feature."""
    model = SequenceLabeler(**parameters)
    apply_settings(model, settings)
    if source.is_dir():
        raise InputError(f"{source} is a folder. Give one table that holds all the sequences.")
    files = list_files(source, TABLE_OR_TEXT_SUFFIXES)
    table = read_table(source, [label], missing=missing, holds_lines=model.text is not None)

    label = table.require(label)
    group, text, sequence, order = (
        None if name is None else table.require(str(name))
        for name in (group, model.text, model.sequence, model.order)
    )
    dropped = {table.require(name) for name in drop}
    notes = title_notes(table)
    if sequence is None and table.find("sequence") not in {None, label, text, order, *dropped}:
        sequence = table.require("sequence")
        notes.append(f"The column {sequence!r} tells the sequences apart.")
    elif sequence is None:
        notes.append("The table is read as one sequence. If it holds several, give --sequence.")
    roles = [name for name in (label, text, sequence, order) if name is not None]
    if len(set(roles)) < len(roles):
        raise InputError(
            f"{source}: --label, --text, --sequence and --order each need their own column."
        )

    table = without_padding(table, text, sequence, order)
    taken = {group, *roles, *dropped}
    features = feature_names(table, taken)
    X = with_roles({name: table.feature(name) for name in features}, table, text, sequence, order)
    y = _labels(table, label, model)
    notes += column_notes(table, taken, X[features])
    values = pd.concat([X[features], y], axis=1)
    notes += spelling_notes(values) + marker_notes(values)
    arguments = {"X": X, "y": y, "groups": None if group is None else table.groups(group)}
    model.set_params(text=text, sequence=sequence, order=order)
    return TrainingSet(
        model,
        arguments,
        source,
        source,
        files,
        notes=notes,
        naming=partial(naming, source),
        conventions=Conventions(missing=table.missing),
    )


def _labels(table: Table, column: str, model: SequenceLabeler) -> pd.Series:
    """Read the labels as text that the model's settings can refer to."""
    weighted = model.class_weight if isinstance(model.class_weight, dict) else ()
    ignored = [] if model.ignore_label is None else [str(model.ignore_label)]
    labels = table.text(column, [*ignored, *(each for each in weighted if isinstance(each, str))])
    return labels.where(~labels.isin(ignored), None)
