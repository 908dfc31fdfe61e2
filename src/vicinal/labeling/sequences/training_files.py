"""Reads labeled tables, to fit a `SequenceLabeler` to them or to score one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vicinal.commands.options import EvaluateOptions
from vicinal.commands.settings import apply_settings
from vicinal.commands.training import TrainingSet
from vicinal.conventions import Conventions, conventions_of
from vicinal.errors import InputError, listed, naming
from vicinal.evaluation.report import write_command_report
from vicinal.familiarity import one_warning
from vicinal.io.catalog import TABLE_OR_TEXT_SUFFIXES, TABLE_SUFFIXES, is_folder, suffix_of
from vicinal.io.inputs import FileSelection, list_files
from vicinal.io.outputs import check_report
from vicinal.io.tables.clocks import parts_of, zone_of
from vicinal.io.tables.columns import (
    MARKERS,
    check_classes,
    column_notes,
    feature_names,
    markers_in,
    row_counters,
    spelling_notes,
    title_notes,
    unmet_markers,
)
from vicinal.io.tables.files import bytes_to_read, pieces_in, read_pieces, read_table
from vicinal.io.tables.instruments import EDF_SUFFIXES, converted, units_of
from vicinal.io.tables.table import Table
from vicinal.labeling import SequenceLabeler, summarize
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.sequences.intervals import LABEL, Intervals
from vicinal.labeling.sequences.labeled_parts import LabeledPart, are_long, labeled_part
from vicinal.labeling.sequences.options import SequenceOptions
from vicinal.labeling.sequences.rows import Rows
from vicinal.labeling.sequences.scoring import SequenceScorer
from vicinal.labeling.sequences.tables import (
    ROLES,
    Pieces,
    check_restarts,
    column_of_sequences,
    in_units,
    list_tables,
    model_columns,
    on_one_clock,
    read_whole,
    with_roles,
    without_padding,
)

_JITTER, _MANY = 0.25, 0.05
_NOTED_ROWS = 200_000  # at most, in which to look for misspelled values


def read_sequences(options: SequenceOptions, label: str | None) -> TrainingSet:
    """Read a table, or a folder of them. Every column without another role is a feature."""
    source, intervals, missing = options.source, options.intervals, options.missing or ()
    selection = FileSelection.of(
        source, recursive=options.recursive, pick=options.pick, others=[intervals]
    )
    model, zone = _labeler(options), zone_of(options.timezone)
    suffixes = TABLE_SUFFIXES if is_folder(source) else TABLE_OR_TEXT_SUFFIXES
    files = list_files(source, suffixes, selection=selection)
    needed = model.order if intervals else label or LABEL
    wanted, holds_lines = [] if needed is None else [str(needed)], model.text is not None
    is_long = are_long(files)

    def read(file: Path) -> Table:
        return read_table(file, wanted, missing=missing, holds_lines=holds_lines)

    if is_long and pieces_in(files[0]) > 1:
        first = next(read_pieces(files[0], wanted, missing=missing, holds_lines=holds_lines))
    else:
        first = read(files[0])
    by_interval = intervals is not None or first.intervals is not None
    is_named, label = label is not None, label or first.roles.get("label", LABEL)
    if not by_interval:
        label = first.require(label, "Name the column of labels with --label, or give --intervals.")
    group = None if options.group is None else first.require(options.group)
    dropped = {first.require(name) for name in options.drop or ()}
    notes = title_notes(first) + _find_roles(model, first, label, dropped, by_interval, len(files))
    known, given = _labels_in_settings(model), None
    if by_interval:
        given = Intervals(
            intervals,
            files,
            label,
            model.sequence,
            known,
            not is_named,
            zone,
            missing,
            selection=selection,
        )
    parts = [
        labeled_part(Pieces(file, model, wanted, missing), given or label, zone)
        if is_long and bytes_to_read(file)
        else LabeledPart.whole(without_padding(first if file == files[0] else read(file), model))
        for file in files
    ]
    tables = [part.table for part in parts]
    first = tables[0]
    n_kept, n_rows = sum(len(table.index) for table in tables), sum(part.n_rows for part in parts)
    if n_kept < n_rows:
        notes.append(f"Of {n_rows:,} rows, the {n_kept:,} in and around the labels were used.")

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

    if given:
        y = _by_intervals(given, files, parts, X, model)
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
        telling = labels if len(X) == 1 else None
        _check_one_sequence(table, columns, telling, [*features, *filter(None, [group])], model)
    groups = None if group is None else [table.groups(group) for table in tables]

    counters = _counters(X, features, model)
    features = [name for name in features if name not in counters]
    X = [
        in_units(table, columns.drop(columns=counters) if counters else columns, model.order, units)
        for table, columns in zip(tables, X, strict=True)
    ]
    values = pd.concat(
        pd.concat([each[features], its], axis=1) for each, its in zip(X, y, strict=True)
    )
    values = values[:: ceil(len(values) / _NOTED_ROWS)]
    notes += column_notes(first, taken, counters) + spelling_notes(values)
    notes += _timing_notes(X, model, is_whole=n_kept == n_rows)
    arguments = {"X": X, "y": y, "groups": groups}
    return TrainingSet(
        model,
        arguments if len(X) > 1 else {name: each and each[0] for name, each in arguments.items()},
        source,
        intervals or source,
        files,
        names=list(map(selection.name_of, files[: len(X)])) if len(X) > 1 else None,
        notes=notes,
        naming=partial(naming, source),
        conventions=Conventions(
            columns={"label": label} | ({"group": group} if group else {}),
            missing=tables[0].missing,
            units=units,
            unmet_markers=unmet,
        ),
    )


def _by_intervals(
    intervals: Intervals,
    files: Sequence[Path],
    parts: Sequence[LabeledPart],
    X: Sequence[pd.DataFrame],
    model: SequenceLabeler,
) -> list[pd.Series]:
    y = [
        intervals.labels(file, table, own.get(model.order), own.get(model.sequence), counts)
        for file, (table, _, counts), own in zip(files, parts, X, strict=True)
    ]
    intervals.finish()
    return y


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


def _labeler(options: SequenceOptions) -> SequenceLabeler:
    roles = {role: getattr(options, role) for role in ROLES}
    model = SequenceLabeler(
        **roles, preset=options.preset, n_jobs=options.n_jobs, random_state=options.random_state
    )
    if options.epoch is not None:
        model.set_params(epoch=_step(options.epoch))
    if options.lookahead is not None:
        model.set_params(lookahead=_step(options.lookahead))
    apply_settings(model, options.settings)
    return model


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


def _timing_notes(
    tables: Sequence[pd.DataFrame], model: SequenceLabeler, is_whole: bool
) -> list[str]:
    if model.order is None:
        return []
    names = [name for name in (model.sequence, model.order) if name is not None]
    rows = Rows.of([table[names] for table in tables])
    arranged = rows.arranged(model.sequence, model.order)
    steps, usual = arranged.steps(), arranged.step.median
    is_gap, unit = steps > arranged.largest_step("auto"), " s" if arranged.is_timed else ""
    uneven = (steps > 0) & ~is_gap & (np.abs(steps / usual - 1) > _JITTER)
    notes = []
    if is_whole and is_gap.any():
        notes.append(
            f"Gaps in {model.order!r}: {is_gap.sum():,}, the longest {steps.max():g}{unit}, where "
            f"the usual step is {usual:g}{unit}. Context stops at a long gap."
        )
    if repeated := int((steps == 0).sum()):
        notes.append(f"Rows that repeat the {model.order!r} before: {repeated:,}. All are kept.")
    if uneven.sum() > _MANY * len(steps):
        notes.append(
            f"The steps of {model.order!r} are irregular: {uneven.mean():.0%} are far from the "
            f"usual {usual:g}{unit}. A signal is resampled by its times, unless the model is live."
        )
    return notes


def _labels_in_settings(model: SequenceLabeler) -> list[str]:
    """Return the labels that the model's settings refer to, which the tables must spell so."""
    weighted = model.class_weight if isinstance(model.class_weight, dict) else ()
    ignored = [] if model.ignore_label is None else [str(model.ignore_label)]
    return [*ignored, *(each for each in weighted if isinstance(each, str))]


def score_sequences(model: SequenceLabeler, options: EvaluateOptions) -> dict[str, Any]:
    """Return what ``evaluate --json`` prints, and write any report."""
    if options.labels is not None:
        raise InputError(
            f"{options.model_file} labels tables, which hold their own labels. Leave out "
            f"{options.labels}, or give it as --intervals."
        )
    selection = options.selection()
    files = list_tables(options.source, model, selection=selection)
    zone, conventions = zone_of(options.timezone), conventions_of(model)
    label = options.label or summarize(model)["label"] or "label"
    ignored = [] if model.ignore_label is None else [str(model.ignore_label)]
    known, read, intervals = [*model.classes_.tolist(), *ignored], files, None
    is_long, first = are_long(files), Pieces.for_fitted(files[0], model)
    has_annotations = suffix_of(files[0]) in EDF_SUFFIXES and next(first.read(())).intervals
    if options.intervals or has_annotations:
        intervals = Intervals(
            options.intervals,
            files,
            label,
            model.sequence,
            known,
            not options.label,
            zone,
            conventions.missing,
            selection=selection,
        )
    parts, X, margin = [], [], predictor_of(model).margin * model.epoch_
    for file in files:
        if is_long and bytes_to_read(file):
            part = labeled_part(Pieces.for_fitted(file, model), intervals or label, zone, margin)
        else:
            part = LabeledPart.whole(read_whole(file, model))
        table, columns = model_columns(part.table, model, zone)
        parts.append(part._replace(table=table))
        X.append(columns)
    tables = [part.table for part in parts]
    if intervals:
        y = _by_intervals(intervals, files, parts, X, model)
        read = [*files, *intervals.files]
    elif model.classes_.dtype.kind in "iuf":  # Python fitted it, and 1 and 1.0 are one class.
        y = [table.numbers(label) for table in tables]
    else:
        markers = (*conventions.missing, *(each for each in MARKERS if each not in known))
        y = [replace(table, missing=markers).text(label, known) for table in tables]
    y = [labels.where(~labels.isin(ignored), None) if ignored else labels for labels in y]
    X = [in_units(*pair, model.order, conventions.units) for pair in zip(tables, X, strict=True)]
    names = list(map(selection.name_of, files))
    group, groups = conventions.columns.get("group"), None
    if group and all(table.find(group) for table in tables):
        groups = np.concatenate([table.groups(group) for table in tables])
    if options.report:
        check_report(options.report, [options.model_file, *read])
    explain = options.report is not None
    with one_warning(renamed={f"Table {index}": file for index, file in enumerate(files)}):
        scores, result = SequenceScorer.evaluate(model, X, y, names, explain=explain, groups=groups)
    if options.report:
        write_command_report(options.report, scores, model, options.files_by_title())
    return result
