"""Labels the rows of tables or texts with a fitted `SequenceLabeler`, and lists their bouts."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, tzinfo
from pathlib import Path

import pandas as pd

from vicinal.atomic import scratch_folder
from vicinal.conventions import conventions_of
from vicinal.errors import USERS_ERRORS, InputError
from vicinal.familiarity.findings import judge
from vicinal.formats.names import is_folder
from vicinal.formats.tables.files import check_format, check_installed, write_table, write_values
from vicinal.labeling import SequenceLabeler
from vicinal.labeling.model import predictor_of
from vicinal.labeling.predictor import BOTH, LABELS
from vicinal.workflows.columns import PREDICTED, check_unpredicted
from vicinal.workflows.failures import failure_of
from vicinal.workflows.job import PIPE, Job
from vicinal.workflows.messages import naming
from vicinal.workflows.outputs import Batch, check_outputs, check_table_name, drafting
from vicinal.workflows.prediction import label_files
from vicinal.workflows.selection import name_of
from vicinal.workflows.sequences.bouts import bouts_of
from vicinal.workflows.sequences.clocks import zone_of
from vicinal.workflows.sequences.columns import in_units, list_tables, read_to_label
from vicinal.workflows.sequences.intervals import FILE
from vicinal.workflows.sequences.pipe import label_pipe


def prepare_sequences(model: SequenceLabeler, job: Job) -> None:
    job.allow_only("--shift --graph-cut --set --missing --intervals --timezone", "labels tables")


def predict_sequences(model: SequenceLabeler, job: Job, outputs: list[Path]) -> Batch:
    if [job.source, *outputs] == [PIPE, PIPE] and model.lookahead is not None and not job.intervals:
        label_pipe(model, zone_of(job.timezone))
        return Batch(1, [])
    with _through_files(job.source, outputs) as (source, places):
        return _label_tables(model, replace(job, source=source), places)


@contextmanager
def _through_files(source: Path, outputs: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Stand files in for the pipes, since the labels need the whole input."""
    if PIPE not in (source, *outputs):
        yield source, outputs
        return
    if is_folder(source) or PIPE in outputs[1:]:
        raise InputError("Only the labels of one table can go to standard output.")
    with scratch_folder() as folder:
        given, labeled = Path(folder, "standard input.csv"), Path(folder, "labeled.csv")
        if source == PIPE:
            with given.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        yield given if source == PIPE else source, [labeled if p == PIPE else p for p in outputs]
        if PIPE in outputs:
            with labeled.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)


def _label_tables(model: SequenceLabeler, job: Job, outputs: list[Path]) -> Batch:
    places = [*outputs, job.intervals] if job.intervals else outputs
    files = list_tables(job.source, model, [*places, job.model_file], or_text=True)
    zone = zone_of(job.timezone)
    if job.intervals is None:
        return label_files(
            job, files, outputs, lambda f, _, *to: label_table(model, zone, f, None, *to), {}
        )
    check_table_name(job.intervals)
    check_installed(job.intervals)
    single = [] if is_folder(job.source) else [each for each in outputs if not is_folder(each)]
    check_outputs([job.intervals, *single], [job.model_file, *files])
    bouts: dict[Path, pd.DataFrame] = {}
    failures: list[str] = []
    if outputs:
        batch = label_files(
            job, files, outputs, lambda f, _, *to: label_table(model, zone, f, bouts, *to), {}
        )
        failures = list(batch[1])
    for file in [each for each in files if each not in bouts]:  # such as those of an earlier run
        try:
            label_table(model, zone, file, bouts)
        except USERS_ERRORS as error:
            if not is_folder(job.source):
                raise
            failures += [] if outputs else [failure_of(file, error)]
    if bouts:
        names = {name_of(file): bouts[file] for file in files if file in bouts}
        joined = pd.concat(names, names=[FILE]).reset_index(FILE, drop=not is_folder(job.source))
        with drafting([job.intervals]) as (draft,):
            write_values(draft, joined.reset_index(drop=True))
    return Batch(len(files) - len(failures), failures)


def label_table(
    model: SequenceLabeler,
    zone: tzinfo | None,
    source: Path,
    bouts: dict[Path, pd.DataFrame] | None,
    output: Path | None = None,
    probabilities: Path | None = None,
) -> None:
    table, columns = read_to_label(source, model, zone)
    if output is not None:
        check_unpredicted(table)
    for path in filter(None, (output, probabilities)):
        check_format(path, table)
    predictor, names = predictor_of(model), [str(each) for each in model.classes_]
    with naming(source):
        found = predictor.sorted(in_units(table, columns, model.order, conventions_of(model).units))
    judge([each.named(source) for each in found.unfamiliar], predictor.refuses)
    with naming(source):
        answer = predictor.by_sample(found, BOTH if probabilities or bouts is not None else LABELS)
    if bouts is not None:
        times, order = columns.get(model.order), str(model.order)
        if times is None or times.dtype.kind != "M":
            zone = None
        elif not table.is_local(order):
            zone = (zone or UTC) if table.is_zoned(order) else None
        bouts[source] = bouts_of(predictor, found, answer, times, zone)
    places = found.places()
    if output is not None:
        labels = pd.Categorical.from_codes(answer.labels[places], names)
        write_table(output, table, pd.DataFrame({PREDICTED: labels}))
    if probabilities is not None:
        values = pd.DataFrame(answer.probabilities[places], columns=names, copy=False)
        write_table(probabilities, table, values, alone=True)
