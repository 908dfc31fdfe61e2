"""Reads labeled tables, and sets up the `SequenceLabeler` for them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from vicinal.conventions import Conventions
from vicinal.errors import InputError
from vicinal.formats.names import TABLE_OR_TEXT_SUFFIXES, TABLE_SUFFIXES, is_folder
from vicinal.formats.tables.files import read_table
from vicinal.formats.tables.table import Table
from vicinal.labeling import SequenceLabeler
from vicinal.workflows.columns import column_notes, feature_names, title_notes
from vicinal.workflows.inputs import list_files
from vicinal.workflows.messages import listed, naming
from vicinal.workflows.selection import name_of
from vicinal.workflows.sequences.columns import ROLES, with_roles, without_padding
from vicinal.workflows.sequences.intervals import Intervals
from vicinal.workflows.sequences.timing import timing_notes
from vicinal.workflows.settings import apply_settings
from vicinal.workflows.spellings import marker_notes, spelling_notes
from vicinal.workflows.training_sets import TrainingSet

_NOTED_ROWS = 200_000


def read_sequences(
    source: Path,
    *,
    label: str | None = None,
    intervals: Path | None = None,
    group: str | None = None,
    drop: Sequence[str] = (),
    settings: Sequence[str] = (),
    missing: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Read a table, or a folder of them. Every column without another role is a feature."""
    steps = {key: _step(parameters[key]) for key in ("epoch", "lookahead") if key in parameters}
    model = SequenceLabeler(**parameters | steps)
    apply_settings(model, settings)
    suffixes = TABLE_SUFFIXES if is_folder(source) else TABLE_OR_TEXT_SUFFIXES
    files = list_files(source, suffixes, [intervals] if intervals else ())
    wanted = [str(name) for name in [model.order if intervals else label] if name is not None]
    read = partial(
        read_table, missing=missing, holds_lines=model.text is not None, may_be_long=True
    )
    tables = [read(file, wanted) for file in files]
    first = tables[0]
    by_interval = intervals is not None or first.intervals is not None
    label = label or ("label" if by_interval else first.roles.get("label"))
    if label is None:
        raise InputError("Name the column of labels with --label, or give --intervals.")
    label = label if by_interval else first.require(label)
    group = None if group is None else first.require(group)
    dropped = {first.require(name) for name in drop}
    notes = title_notes(first) + _find_roles(model, first, label, dropped, by_interval, len(files))
    tables = [without_padding(table, model) for table in tables]
    taken = {group, first.find(label), *(getattr(model, role) for role in ROLES), *dropped}
    features = feature_names(first, taken) if first.has_features else []
    own = _features(tables, features, taken)
    X = [with_roles(columns, table, model) for columns, table in zip(own, tables, strict=True)]
    known = _labels_in_settings(model)
    if by_interval:
        given = Intervals(intervals, files, label, model.sequence, known)
        y = [
            given.labels(file, table, columns.get(model.order), columns.get(model.sequence))
            for file, table, columns in zip(files, tables, X, strict=True)
        ]
        given.finish()
        files = [*files, *given.files]
    else:
        y = [table.text(label, known) for table in tables]
    if model.ignore_label is not None:
        y = [labels.where(labels != str(model.ignore_label), None) for labels in y]
    groups = None if group is None else [table.groups(group) for table in tables]

    values = pd.concat([pd.concat([X[i][features], y[i]], axis=1) for i in range(len(X))])
    values = values[:: -(-len(values) // _NOTED_ROWS)]
    notes += column_notes(first, taken, X[0][features]) + spelling_notes(values)
    notes += marker_notes(values) + timing_notes(X, model)
    arguments = {"X": X, "y": y, "groups": groups}
    return TrainingSet(
        model,
        arguments if len(X) > 1 else {name: each and each[0] for name, each in arguments.items()},
        source,
        intervals or source,
        files,
        names=list(map(name_of, files[: len(X)])) if len(X) > 1 else None,
        notes=notes,
        naming=partial(naming, source),
        conventions=Conventions(
            columns={"label": label} | ({"group": group} if group else {}), missing=first.missing
        ),
    )


def _step(text: str) -> Any:
    """Read a number as one, and leave a duration to the model."""
    with suppress(ValueError):
        return int(text) if text.isdigit() else float(text)
    return None if text.lower() == "none" else text


def _find_roles(
    model: SequenceLabeler, table: Table, label: str, dropped: set[str], by_interval: bool, n: int
) -> list[str]:
    """Set the model's columns as the table spells them, with the format's own as defaults."""
    named = {role: getattr(model, role) for role in ROLES}
    roles = {
        role: table.roles.get(role) if name is None else table.require(str(name))
        for role, name in named.items()
    }
    notes, busy = [], {None, label, *roles.values(), *dropped}
    if roles["sequence"] is None and table.find("sequence") not in busy:
        roles["sequence"] = table.require("sequence")
        notes.append(f"The column {roles['sequence']!r} tells the sequences apart.")
    elif roles["sequence"] is None:
        what = "Each file" if n > 1 else "The table"
        notes.append(f"{what} is read as one sequence. If it holds several, give --sequence.")
    if by_interval and roles["order"] is None and table.find("time") not in busy:
        roles["order"] = table.require("time")
        notes.append(f"The intervals refer to the column {roles['order']!r}.")
    elif by_interval and roles["order"] is None:
        notes.append("The intervals count each sequence's rows from 0. For times, give --order.")
    columns = [name for name in (label, *roles.values()) if name is not None]
    if len(set(columns)) < len(columns):
        raise InputError(
            f"{table.name}: --label, --text, --words, --sequence and --order each need their own "
            "column."
        )
    model.set_params(**roles)
    return notes


def _features(
    tables: list[Table], names: list[str], taken: set[str | None]
) -> list[dict[str, pd.Series]]:
    """Read the first table's features from all. One that is text in any is text in all."""
    first = tables[0]
    for table in tables[1:] if first.has_features else ():
        if extra := [name for name in feature_names(table, taken) if not first.find(name)]:
            raise InputError(
                f"{table.name} has columns that {first.name} lacks: {listed(extra)}. "
                "Give all files the same columns."
            )
    found = [{name: table.feature(name) for name in names} for table in tables]
    for name in names:
        if len({columns[name].dtype.kind == "f" for columns in found}) > 1:
            for table, columns in zip(tables, found, strict=True):
                columns[name] = table.text(name)
    return found


def _labels_in_settings(model: SequenceLabeler) -> list[str]:
    """Return the labels that the model's settings refer to, which the tables must spell so."""
    weighted = model.class_weight if isinstance(model.class_weight, dict) else ()
    ignored = [] if model.ignore_label is None else [str(model.ignore_label)]
    return [*ignored, *(each for each in weighted if isinstance(each, str))]
