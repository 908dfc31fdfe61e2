"""Runs a fitted `SequenceLabeler` on tables or texts: to label their rows, or to score them."""

from pathlib import Path
from typing import Any

import pandas as pd

from vicinal.errors import InputError
from vicinal.formats.tables.files import check_format, write_table
from vicinal.formats.tables.table import Table
from vicinal.labeling import SequenceLabeler, summarize
from vicinal.labeling.labeler import predictor_of
from vicinal.labeling.predictor import BOTH, LABELS
from vicinal.workflows.columns import PREDICTED, check_unpredicted
from vicinal.workflows.job import Job
from vicinal.workflows.messages import naming
from vicinal.workflows.outputs import Batch
from vicinal.workflows.prediction import label_files
from vicinal.workflows.scoring import score_stages
from vicinal.workflows.selection import name_of
from vicinal.workflows.sequences.columns import list_tables, read_for_model, read_to_label


def prepare_sequences(model: SequenceLabeler, job: Job) -> None:
    job.allow_only("--shift --graph-cut --set --missing", "labels tables")


def predict_sequences(model: SequenceLabeler, job: Job, outputs: list[Path]) -> Batch:
    files = list_tables(job.source, model, [*outputs, job.model_file], or_text=True)
    return label_files(job, files, outputs, lambda file, _, *to: label_table(model, file, *to), {})


def label_table(
    model: SequenceLabeler, source: Path, output: Path, probabilities: Path | None = None
) -> None:
    table, columns = read_to_label(source, model)
    check_unpredicted(table)
    for path in filter(None, (output, probabilities)):
        check_format(path, table)
    with naming(source):
        answer = predictor_of(model).predict(columns, BOTH if probabilities else LABELS)
    write_table(output, table, pd.DataFrame({PREDICTED: list(map(str, answer.labels))}))
    if probabilities is not None:
        names = [str(each) for each in model.classes_]
        values = pd.DataFrame(answer.probabilities, columns=names, dtype=float)
        write_table(probabilities, table, values, alone=True)


def score_sequences(model: SequenceLabeler, job: Job, report: Path | None) -> dict[str, Any]:
    if job.labels is not None:
        raise InputError(
            f"{job.model_file} labels tables, which hold their own labels. Leave out {job.labels}."
        )
    files = list_tables(job.source, model)
    read = (read_for_model(path, model) for path in files)
    X, y = zip(*((columns, _truth(table, model)) for table, columns in read), strict=True)
    scores = score_stages(model, job, report, files, X=X, y=y, names=list(map(name_of, files)))
    return {**scores, "error_percent": 100 * (1 - scores["accuracy"])}


def _truth(table: Table, model: SequenceLabeler) -> pd.Series:
    """Read the labels as the model's own values, which needn't be text if Python fitted it."""
    label = summarize(model)["label"] or "label"
    if model.classes_.dtype.kind in "iuf":
        return table.numbers(label)  # So that 1 and 1.0 are one class.
    ignored = [] if model.ignore_label is None else [str(model.ignore_label)]
    labels = table.text(label, [*model.classes_.tolist(), *ignored])
    return labels.where(~labels.isin(ignored), None)
