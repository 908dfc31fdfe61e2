"""Reads a labeled table, and sets up the `SequenceLabeler` for it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from vicinal._errors import InputError
from vicinal.formats.names import TABLE_SUFFIXES
from vicinal.formats.tables import read_table
from vicinal.labeling import SequenceLabeler
from vicinal.workflows.inputs import list_files
from vicinal.workflows.messages import naming
from vicinal.workflows.sequences.columns import columns_for_fit, without_padding
from vicinal.workflows.settings import apply_settings
from vicinal.workflows.spellings import spelling_notes
from vicinal.workflows.training_sets import TrainingSet


def read_sequences(
    source: Path,
    *,
    label: str,
    group: str | None = None,
    drop: Sequence[str] = (),
    settings: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Read a table for a `SequenceLabeler`. Every column without another role is a feature."""
    model = SequenceLabeler(**parameters)
    apply_settings(model, settings)
    if source.is_dir():
        raise InputError(f"{source} is a folder. Give one table that holds all the sequences.")
    files = list_files(source, TABLE_SUFFIXES)
    table = read_table(source, holds_lines=model.text is not None)

    label = table.require(label)
    group, text, sequence, order = (
        None if name is None else table.require(str(name))
        for name in (group, model.text, model.sequence, model.order)
    )
    dropped = {table.require(name) for name in drop}
    notes = []
    if sequence is None and table.find("sequence") not in {None, label, text, order, *dropped}:
        sequence = table.require("sequence")
        notes.append(f"The column {sequence!r} tells the sequences apart.")
    elif sequence is None:
        notes.append("The table is read as one sequence. If it holds several, give --sequence.")
    if len(table.columns) < table.cells.shape[1]:
        notes.append("Columns without a name are left out.")
    roles = [name for name in (label, text, sequence, order) if name is not None]
    if len(set(roles)) < len(roles):
        raise InputError(
            f"{source}: --label, --text, --sequence and --order each need their own column."
        )

    table = without_padding(table, text, sequence, order)
    features = [name for name in table.columns if name not in {group, *roles, *dropped}]
    X, y = columns_for_fit(table, features, text, sequence, order), table.text(label)
    notes += spelling_notes(pd.concat([X[features], y], axis=1))
    arguments = {
        "X": X,
        "y": y,
        "groups": None if group is None else table.identifiers(group),
    }
    model.set_params(text=text, sequence=sequence, order=order)
    return TrainingSet(
        model, arguments, source, source, files, notes=notes, naming=partial(naming, source)
    )
