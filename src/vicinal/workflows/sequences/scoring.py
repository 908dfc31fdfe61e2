"""Scores a fitted `SequenceLabeler` on labeled tables, as a whole and by sequence or group."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.evaluation.sequence_problem import named_sequences
from vicinal.familiarity.findings import one_warning
from vicinal.formats.tables.table import Table
from vicinal.labeling import SequenceLabeler, summarize
from vicinal.labeling.sequences.rows import Rows
from vicinal.workflows.job import Job
from vicinal.workflows.scoring import assess_files, stage_scores
from vicinal.workflows.selection import name_of
from vicinal.workflows.sequences.clocks import zone_of
from vicinal.workflows.sequences.columns import in_units, list_tables, read_for_model
from vicinal.workflows.sequences.intervals import Intervals
from vicinal.workflows.spellings import MARKERS


def score_sequences(model: SequenceLabeler, job: Job, report: Path | None) -> dict[str, Any]:
    if job.labels is not None:
        raise InputError(
            f"{job.model_file} labels tables, which hold their own labels. Leave out {job.labels}, "
            "or give it as --intervals."
        )
    files = list_tables(job.source, model, [job.intervals] if job.intervals else ())
    zone, conventions = zone_of(job.timezone), conventions_of(model)
    tables, X = zip(*(read_for_model(path, model, zone) for path in files), strict=True)
    label = job.label or summarize(model)["label"] or "label"
    ignored = [] if model.ignore_label is None else [str(model.ignore_label)]
    known, read = [*model.classes_.tolist(), *ignored], files
    if job.intervals or tables[0].intervals:
        intervals = Intervals(
            job.intervals,
            files,
            label,
            model.sequence,
            known,
            not job.label,
            zone,
            conventions.missing,
        )
        y = [
            intervals.labels(file, table, own.get(model.order), own.get(model.sequence))
            for file, table, own in zip(files, tables, X, strict=True)
        ]
        intervals.finish()
        read = [*files, *intervals.files]
    elif model.classes_.dtype.kind in "iuf":  # Python fitted it, and 1 and 1.0 are one class.
        y = [table.numbers(label) for table in tables]
    else:
        markers = (*conventions.missing, *(each for each in MARKERS if each not in known))
        y = [replace(table, missing=markers).text(label, known) for table in tables]
    y = [labels.where(~labels.isin(ignored), None) if ignored else labels for labels in y]
    X = tuple(
        in_units(*pair, model.order, conventions.units) for pair in zip(tables, X, strict=True)
    )
    names = list(map(name_of, files))
    with one_warning(renamed={f"Table {index}": file for index, file in enumerate(files)}):
        assessment = assess_files(model, job, report, read, X=X, y=y, names=names)
    scores = stage_scores(model, assessment, len(files))
    scores["training_share"] = model._training_share(X, y)
    parts = _by_part(model, tables, Rows.of(X), y, names, assessment.case_scores)
    return {**scores, "error_percent": 100 * (1 - scores["accuracy"]), **parts}


def _by_part(
    model: SequenceLabeler,
    tables: tuple[Table, ...],
    rows: Rows,
    y: list[pd.Series],
    names: list[str],
    accuracies: pd.Series,
) -> dict[str, Any]:
    """Score each sequence, and each group if the tables have the training's column of groups."""
    labeled = np.concatenate([labels.notna() for labels in y])
    if model.ignore_label is not None:
        labeled &= np.concatenate([labels != model.ignore_label for labels in y])
    cases = [(name, own) for name, own in named_sequences(rows, model, names) if labeled[own].any()]
    counts = np.array([labeled[own].sum() for _, own in cases])
    sums = pd.DataFrame({"rows": counts, "right": counts * accuracies.to_numpy()})
    keys = {"by_sequence": [name for name, _ in cases]}
    group = conventions_of(model).columns.get("group")
    if group and all(table.find(group) for table in tables):
        groups = np.concatenate([table.groups(group) for table in tables])
        keys["by_group"] = [groups[own[0]] for _, own in cases]
    return {
        key: {
            str(name): {"rows": int(total["rows"]), "accuracy": total["right"] / total["rows"]}
            for name, total in sums.groupby(np.array(by), sort=False).sum().iterrows()
        }
        for key, by in keys.items()
    }
