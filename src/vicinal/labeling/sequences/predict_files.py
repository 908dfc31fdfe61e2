"""Labels the rows of tables or texts with a fitted `SequenceLabeler`, and lists their bouts."""

import shutil
import sys
from codecs import getincrementaldecoder
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, tzinfo
from io import StringIO
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.atomic import scratch_folder
from vicinal.commands.options import PIPE, PredictOptions
from vicinal.conventions import conventions_of
from vicinal.errors import USERS_ERRORS, InputError, naming
from vicinal.familiarity import refuse_or_warn
from vicinal.io.catalog import is_folder
from vicinal.io.inputs import check_file, name_of
from vicinal.io.outputs import check_outputs, check_table_name, drafting
from vicinal.io.resuming import Outcome, failure_of, resumable_run
from vicinal.io.tables import csv
from vicinal.io.tables.clocks import LiveClock, zone_of
from vicinal.io.tables.columns import PREDICTED, check_unpredicted
from vicinal.io.tables.files import check_writable, write_table, write_values
from vicinal.labeling import SequenceLabeler
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.sequences.intervals import FILE
from vicinal.labeling.sequences.predictor import SequencePredictor, SortedScenes
from vicinal.labeling.sequences.rows import GAP_STEPS, typical_steps
from vicinal.labeling.sequences.tables import (
    columns_for,
    in_units,
    list_tables,
    needed,
    read_to_label,
)
from vicinal.stack.predict import BOTH, LABELS, Prediction

_NAME = Path("standard input")


def predict_sequences(model: SequenceLabeler, options: PredictOptions) -> Outcome:
    is_piped = [options.source, *options.outputs] == [PIPE, PIPE]
    if is_piped and model.lookahead is not None and not options.intervals:
        _label_pipe(model, zone_of(options.timezone))
        return Outcome(1, [])
    with _through_files(options.source, options.outputs) as (source, outputs):
        return _label_tables(model, options, source, outputs)


@contextmanager
def _through_files(source: Path, outputs: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Yield scratch files in place of any pipes, since the labels need the whole input."""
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


def _label_tables(
    model: SequenceLabeler, options: PredictOptions, source: Path, outputs: list[Path]
) -> Outcome:
    files = list_tables(source, model, or_text=True, selection=options.selection())
    zone, intervals = zone_of(options.timezone), options.intervals
    if intervals:
        check_table_name(intervals)
        check_writable(intervals)
        single = [] if is_folder(source) else [each for each in outputs if not is_folder(each)]
        check_outputs([intervals, *single], [options.model_file, *files])
    bouts: dict[Path, pd.DataFrame] = {}
    failures: list[str] = []
    if outputs:
        settings = options.label_settings()
        with resumable_run(source, files, outputs, options.model_file, settings) as run:
            for task in run:
                with run.attempting(task), task.drafting() as drafts:
                    check_file(task.file)
                    label_table(model, zone, task.file, bouts if intervals else None, *drafts)
        failures = run.failures
    if intervals:
        for file in [each for each in files if each not in bouts]:  # such as an earlier run's
            try:
                label_table(model, zone, file, bouts)
            except USERS_ERRORS as error:
                if not is_folder(source):
                    raise
                failures += [] if outputs else [failure_of(file, error)]
    if intervals and bouts:
        named = {name_of(file, source): bouts[file] for file in files if file in bouts}
        joined = pd.concat(named, names=[FILE]).reset_index(FILE, drop=not is_folder(source))
        with drafting([intervals]) as (draft,):
            write_values(draft, joined.reset_index(drop=True))
    return Outcome(len(files) - len(failures), failures)


def label_table(
    model: SequenceLabeler,
    zone: tzinfo | None,
    source: Path,
    bouts: dict[Path, pd.DataFrame] | None,
    output: Path | None = None,
    probabilities: Path | None = None,
) -> None:
    """Label one file, and write what has a path. Add its bouts to ``bouts``, if that is given."""
    table, columns = read_to_label(source, model, zone)
    if output is not None:
        check_unpredicted(table)
    for path in filter(None, (output, probabilities)):
        check_writable(path, len(table.index))
    predictor, names = predictor_of(model), [str(each) for each in model.classes_]
    with naming(source):
        found = predictor.sorted(in_units(table, columns, model.order, conventions_of(model).units))
    refuse_or_warn([each.named(source) for each in found.unfamiliar], predictor.refuses)
    with naming(source):
        answer = predictor.by_sample(found, BOTH if probabilities or bouts is not None else LABELS)
    if bouts is not None:
        times, order = columns.get(model.order), str(model.order)
        if times is None or times.dtype.kind != "M":
            zone = None
        elif not table.is_local(order):
            zone = (zone or UTC) if table.is_zoned(order) else None
        bouts[source] = _bouts(predictor, found, answer, times, zone)
    places = found.places()
    if output is not None:
        labels = pd.Categorical.from_codes(answer.labels[places], names)
        write_table(output, table, pd.DataFrame({PREDICTED: labels}))
    if probabilities is not None:
        values = pd.DataFrame(answer.probabilities[places], columns=names, copy=False)
        write_table(probabilities, table, values, alone=True)


def _bouts(
    predictor: SequencePredictor,
    found: SortedScenes,
    answer: Prediction[NDArray],
    positions: pd.Series | None,
    zone: tzinfo | None = None,
) -> pd.DataFrame:
    """A bout ends where the next starts, or one step after the last row before a gap or the end.

    ``positions`` are in the file's own unit, or in UTC for bouts in a ``zone``. Without them,
    rows count from 0 in each sequence.
    """
    table, order, places = found.rows.table, found.order, found.places()[found.order]
    codes, stops = answer.labels[places], np.cumsum(found.lengths)
    firsts = stops - found.lengths
    if positions is None:
        begins = np.arange(len(order)) - np.repeat(firsts, found.lengths)
    else:
        begins = positions.to_numpy()[order]
    finishes, gaps = _finishes(begins, stops)
    starts = np.unique(np.concatenate([np.flatnonzero(np.diff(codes)) + 1, firsts, gaps]))
    ends, own = np.append(starts[1:], len(codes)), np.searchsorted(stops, starts, "right")
    sureness = answer.probabilities[np.arange(len(answer.labels)), answer.labels]
    duration = np.add.reduceat(finishes - begins, starts)
    bouts = pd.DataFrame(
        {
            "start": begins[starts],
            "end": finishes[ends - 1],
            "label": predictor.classes[codes[starts]].astype(str),
            "duration": duration / np.timedelta64(1, "s") if begins.dtype.kind == "M" else duration,
            "confidence": np.add.reduceat(sureness[places], starts, dtype=float) / (ends - starts),
        }
    ).round({"confidence": 4, "duration": 9})
    for end in ("start", "end") if zone else ():
        bouts[end] = bouts[end].dt.tz_localize("UTC").dt.tz_convert(zone)
    if predictor.sequence is not None:
        name = str(predictor.sequence)
        names = table[predictor.sequence].to_numpy()[order[starts]]
        bouts.insert(0, "sequence" if name in bouts else name, names)
    return bouts.iloc[np.argsort(order[firsts][own], kind="stable")]


def _finishes(begins: NDArray, stops: NDArray) -> tuple[NDArray, NDArray]:
    """Return where each row's time ends, and the rows that follow a gap.

    A row lasts until the next, or for the usual step if rows are missing there.
    """
    exact = np.diff(begins)
    steps = exact.astype(float)
    steps[stops[:-1] - 1] = 0
    usual = typical_steps(steps)[0]
    is_gap = steps > GAP_STEPS * usual
    # Only on a steady clock does a somewhat longer step mean that a row is missing.
    is_steady = (np.abs(steps - usual) < usual / 10).sum() > 0.6 * (steps > 0).sum()
    is_last = np.append(steps > 1.5 * usual if is_steady else is_gap, True)
    is_last[stops - 1] = True
    finishes = np.where(is_last, begins + np.array(usual).astype(exact.dtype), np.roll(begins, -1))
    return finishes, np.flatnonzero(is_gap) + 1


def _label_pipe(model: SequenceLabeler, zone: tzinfo | None = None) -> None:
    """Copy CSV from standard input to standard output, with a column of labels."""
    stream, wanted = model.stream(), needed(model)
    header: list[str] = []
    waiting: deque[list[str]] = deque()
    delimiter, n_lines = "", 0
    clock, order = LiveClock(zone), model.order

    def give(labels: Iterable[Any]) -> None:
        _write([[*waiting.popleft(), str(label)] for label in labels], delimiter)

    for lines in _arrivals():
        before, n_lines = n_lines, n_lines + len(lines)
        if not header:
            header, lines, before = lines[:1], lines[1:], 1
        if not any(line.strip() for line in lines):
            continue
        table = csv.read_rows(_NAME, header + lines, wanted, model.text is not None, before - 1)
        table = replace(table, missing=conventions_of(model).missing)
        if not delimiter:
            check_unpredicted(table)
            delimiter = table.delimiter
            _write([[*table.header, PREDICTED]], delimiter)
        table, columns = columns_for(table, model)
        if order and columns[order].dtype.kind == "M" and table.is_local(str(order)):
            columns[order] = clock.times(table.name, columns[order])
        waiting.extend(table.cells.to_numpy().tolist())
        with naming(_NAME):
            give(stream.push(columns))
    if not delimiter:
        raise InputError("Standard input has no data. It needs a header line, and then the rows.")
    give(stream.flush())


def _write(rows: list[list[str]], delimiter: str) -> None:
    sys.stdout.buffer.write("".join(csv.line_of(row, delimiter) for row in rows).encode())
    sys.stdout.buffer.flush()


def _arrivals() -> Iterator[list[str]]:
    """Yield the whole rows that have come, without waiting for more."""
    decoder, rest = getincrementaldecoder("utf-8-sig")(), ""
    while data := cast(Any, sys.stdin.buffer).read1(2**18):
        try:
            lines = list(StringIO(rest + decoder.decode(data), newline="\n"))
        except UnicodeDecodeError as error:
            raise InputError("Standard input is not UTF-8 text.") from error
        whole, is_quoted = 0, False
        for number, line in enumerate(lines, 1):
            is_quoted ^= "\t" not in line and line.count('"') % 2 == 1
            whole = number if line.endswith("\n") and not is_quoted else whole
        rest = "".join(lines[whole:])
        if whole:
            yield lines[:whole]
    if rest:
        yield list(StringIO(rest, newline="\n"))
