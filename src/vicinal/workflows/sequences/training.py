"""Reads labeled tables, and sets up the `SequenceLabeler` for them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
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
from vicinal.workflows.columns import (
    column_notes,
    converted,
    feature_names,
    row_counters,
    title_notes,
    units_of,
)
from vicinal.workflows.inputs import list_files
from vicinal.workflows.messages import listed, naming
from vicinal.workflows.selection import name_of
from vicinal.workflows.sequences.clocks import parts_of, zone_of
from vicinal.workflows.sequences.columns import (
    ROLES,
    in_units,
    on_one_clock,
    with_roles,
    without_padding,
)
from vicinal.workflows.sequences.intervals import Intervals
from vicinal.workflows.sequences.several import check_restarts, column_of_sequences
from vicinal.workflows.sequences.sheets import LABEL
from vicinal.workflows.sequences.timing import timing_notes
from vicinal.workflows.settings import apply_settings
from vicinal.workflows.spellings import check_classes, markers_in, spelling_notes, unmet_markers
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
    timezone: str | None = None,
    **parameters: Any,
) -> TrainingSet:
    """Read a table, or a folder of them. Every column without another role is a feature."""
    steps = {key: _step(parameters[key]) for key in ("epoch", "lookahead") if key in parameters}
    model = SequenceLabeler(**parameters | steps)
    apply_settings(model, settings)
    zone = zone_of(timezone)
    suffixes = TABLE_SUFFIXES if is_folder(source) else TABLE_OR_TEXT_SUFFIXES
    files = list_files(source, suffixes, [intervals] if intervals else ())
    wanted = [
        str(name) for name in [model.order if intervals else label or LABEL] if name is not None
    ]
    read = partial(
        read_table, missing=missing, holds_lines=model.text is not None, may_be_long=True
    )
    tables = [read(file, wanted) for file in files]
    first = tables[0]
    by_interval = intervals is not None or first.intervals is not None
    is_named, label = label is not None, label or first.roles.get("label", LABEL)
    if not by_interval:
        label = first.require(label, "Name the column of labels with --label, or give --intervals.")
    group = None if group is None else first.require(group)
    dropped = {first.require(name) for name in drop}
    notes = title_notes(first) + _find_roles(model, first, label, dropped, by_interval, len(files))
    tables = [without_padding(table, model) for table in tables]
    taken = {group, first.find(label), *(getattr(model, role) for role in ROLES), *dropped}
    features = feature_names(first, taken) if first.has_features else []
    own = _features(tables, features, taken)
    labels = pd.Series() if by_interval else pd.concat([table.text(label) for table in tables])
    if markers := markers_in((column for each in own for column in each.values()), labels):
        tables = [replace(table, missing=(*table.missing, *markers)) for table in tables]
        own = _features(tables, features, taken)
    unmet = unmet_markers(column for each in own for column in each.values())
    units = units_of(tables, [*features, *([str(model.order)] if model.order else [])])
    X = []
    for table, columns in zip(tables, own, strict=True):
        columns = {name: converted(table, columns[name], units.get(name)) for name in features}
        X.append(on_one_clock(table, with_roles(columns, table, model), model, zone))
    known = _labels_in_settings(model)
    if by_interval:
        given = Intervals(
            intervals, files, label, model.sequence, known, not is_named, zone, missing
        )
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
    if first.has_features:
        classes = pd.concat(y).drop_duplicates()
        check_classes(intervals or source, classes.dropna() if by_interval else classes)
    for table, columns, labels in zip(tables, X, y, strict=True):
        # Over several files, a category that has one block in each may well be a feature.
        _check_one_sequence(
            table,
            columns,
            labels if len(X) == 1 else None,
            [*features, *filter(None, [group])],
            model,
        )
    groups = None if group is None else [table.groups(group) for table in tables]

    counters = _counters(X, features, model)
    features = [name for name in features if name not in counters]
    X = [
        in_units(table, columns.drop(columns=counters) if counters else columns, model.order, units)
        for table, columns in zip(tables, X, strict=True)
    ]
    values = pd.concat([pd.concat([X[i][features], y[i]], axis=1) for i in range(len(X))])
    values = values[:: -(-len(values) // _NOTED_ROWS)]
    notes += column_notes(first, taken, counters) + spelling_notes(values) + timing_notes(X, model)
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
            columns={"label": label} | ({"group": group} if group else {}),
            missing=tables[0].missing,
            units=units,
            unmet_markers=unmet,
        ),
    )


def _check_one_sequence(
    table: Table,
    columns: pd.DataFrame,
    labels: pd.Series | None,
    features: list[str],
    model: SequenceLabeler,
) -> None:
    names, times = columns.get(model.sequence), columns.get(model.order)
    if times is None and (clock := table.find("time")) in features:
        times = columns[clock] if columns[clock].dtype.kind == "f" else None
    if names is None and (name := column_of_sequences(table, features, times, labels)):
        raise InputError(
            f"{table.name} seems to hold several sequences, which its column {name!r} tells "
            f"apart. Give --sequence {name}, or leave that column out if it is one recording."
        )
    if times is not None:
        remedy = "Give --sequence a column that tells them apart, or put each in a file of its own."
        check_restarts(table, times, names, remedy)


def _counters(X: list[pd.DataFrame], features: list[str], model: SequenceLabeler) -> list[str]:
    """Return the features that count the rows of every table, unless they are all there is."""
    found = features
    for columns in X:
        parts = parts_of(columns.get(model.sequence), len(columns))
        found = row_counters(columns[found], parts)
    return found if found != features or model.text or model.words else []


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
