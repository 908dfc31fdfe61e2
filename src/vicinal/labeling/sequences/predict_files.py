"""Labels the rows of tables or texts with a fitted `SequenceLabeler`, and sums them up."""

import shutil
import sys
from codecs import getincrementaldecoder
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from io import StringIO
from itertools import chain
from pathlib import Path
from typing import Any, cast

import pandas as pd
from numpy.typing import NDArray

from vicinal.atomic import naming_full_disk, scratch_folder
from vicinal.commands.options import PIPE, PredictOptions
from vicinal.conventions import conventions_of
from vicinal.errors import USERS_ERRORS, InputError, naming
from vicinal.evaluation.timeline_report import write_timelines
from vicinal.io.catalog import is_folder
from vicinal.io.inputs import check_file, name_of
from vicinal.io.outputs import check_outputs, check_report, check_table_name, drafting
from vicinal.io.resuming import Outcome, failure_of, resumable_run
from vicinal.io.tables import csv
from vicinal.io.tables.clocks import LiveClock, zone_of
from vicinal.io.tables.columns import PREDICTED, check_unpredicted
from vicinal.io.tables.files import check_writable, pieces_in, write_pieces, write_values
from vicinal.io.tables.sorting import RowFile
from vicinal.io.tables.table import Table
from vicinal.labeling import SequenceLabeler
from vicinal.labeling.sequences.bouts import Timeline
from vicinal.labeling.sequences.intervals import FILE
from vicinal.labeling.sequences.recordings import Recording, spare_memory, with_answers
from vicinal.labeling.sequences.stretches import BATCH
from vicinal.labeling.sequences.tables import (
    Pieces,
    columns_for,
    is_plain_text,
    list_tables,
    needed,
    read_for_model,
    read_plain_text,
)

_FEW_PIECES = 2  # are read as one
_NAME = Path("standard input")


def predict_sequences(model: SequenceLabeler, options: PredictOptions) -> Outcome:
    is_piped = [options.source, *options.outputs] == [PIPE, PIPE]
    if is_piped and model.lookahead is not None and not (options.intervals or options.is_measured):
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
    if options.memory:
        spare_memory(options.memory, 0)
    tables = [each for each in (options.intervals, options.summary) if each]
    for path in tables:
        check_table_name(path)
        check_writable(path)
    if options.report:
        check_report(options.report, [options.model_file, *files])
    if sums := [*tables, *filter(None, [options.report])]:
        single = [] if is_folder(source) else [each for each in outputs if not is_folder(each)]
        check_outputs([*sums, *single], [options.model_file, *files])
    timelines: dict[Path, Timeline | None] = {}
    failures: list[str] = []
    if outputs:
        settings = options.label_settings()
        with resumable_run(source, files, outputs, options.model_file, settings) as run:
            for task in run:
                with run.attempting(task), task.drafting() as drafts:
                    check_file(task.file)
                    timelines[task.file] = label_table(model, options, task.file, *drafts)
        failures = run.failures
    for file in files if sums else ():
        try:
            if file not in timelines:  # such as an earlier run's
                timelines[file] = label_table(model, options, file)
        except USERS_ERRORS as error:
            if not is_folder(source):
                raise
            failures += [] if outputs else [failure_of(file, error)]
    named = {name_of(file, source): own for file in files if (own := timelines.get(file))}
    totals = _write_sums(named, options, is_folder(source)) if named else None
    return Outcome(len(files) - len(failures), failures, totals)


def _write_sums(
    timelines: dict[str, Timeline], options: PredictOptions, names_files: bool
) -> pd.DataFrame | None:
    """Write the bouts, the summary and the report. For the last two, return the totals."""

    def write(path: Path | None, table_of: Callable[[Timeline], pd.DataFrame]) -> pd.DataFrame:
        tables = pd.concat({name: table_of(each) for name, each in timelines.items()}, names=[FILE])
        is_named = names_files and FILE not in tables
        tables = tables.reset_index(FILE, drop=not is_named).reset_index(drop=True)
        if path is not None:
            with drafting([path]) as (draft,):
                write_values(draft, tables)
        return tables

    if options.intervals:
        write(options.intervals, Timeline.bouts)
    if not (options.summary or options.report):
        return None
    summary = write(options.summary, Timeline.summary)
    summed = ["hours"] * all(each.counts_seconds for each in timelines.values())
    totals = summary.groupby("label", sort=False)[[*summed, "duration", "bouts"]].sum()
    totals["share"] = totals["duration"] / totals["duration"].sum()
    if options.report:
        facts = {"Model": str(options.model_file), "Input": str(options.source)}
        write_timelines(options.report, timelines, totals, facts)
    return totals


def label_table(
    model: SequenceLabeler,
    options: PredictOptions,
    source: Path,
    output: Path | None = None,
    probabilities: Path | None = None,
) -> Timeline | None:
    """Label one file, and write what has a path. Return its timeline if the options need it."""
    zone, pieces = zone_of(options.timezone), Pieces.for_fitted(source, model)
    by_day = bool(options.summary or options.report)
    is_summed, whole = by_day or options.intervals is not None, []
    if is_plain_text(source, model):
        whole = [read_plain_text(source, model)]
    elif pieces_in(source) <= _FEW_PIECES:
        whole = [read_for_model(source, model, zone)]
    written = [path for path in (output, probabilities) if path is not None]
    # The temporary folder may be small, or in memory.
    near = [*written, *filter(None, [options.intervals, options.summary, options.report])][0]
    folder = next(each for each in near.absolute().parents if each.is_dir())
    with ExitStack() as cleanup:
        cleanup.enter_context(naming_full_disk(near, folder))
        rest = iter(whole or pieces.for_model(zone))
        first = next(rest)
        if output is not None:
            check_unpredicted(first[0])
        recording = Recording(model, chain([first], rest), zone, folder, cleanup)
        for path in written:
            check_writable(path, len(recording.rows))
        midnights = recording.midnights() if by_day else None
        recording.label(options.memory, is_summed, probabilities is not None)
        timeline = Timeline.of(recording, midnights) if is_summed else None
        answers, names = RowFile(folder, cleanup), [str(each) for each in model.classes_]
        answers.add_sorted(recording.answers.batches(BATCH) if written else (), ["line"])

        def results(of: Callable[[NDArray], pd.DataFrame]) -> Iterator[tuple[Table, pd.DataFrame]]:
            sources = [recording.first] if whole else pieces.read((), "Writing")
            return ((piece, of(own)) for piece, own in with_answers(sources, answers))

        def labels(own: NDArray) -> pd.DataFrame:
            return pd.DataFrame({PREDICTED: pd.Categorical.from_codes(own["code"], names)})

        def shares(own: NDArray) -> pd.DataFrame:
            return pd.DataFrame(own["probabilities"], columns=names)

        if output is not None:
            write_pieces(output, partial(results, labels))
        if probabilities is not None:
            write_pieces(probabilities, partial(results, shares), alone=True)
    return timeline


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
