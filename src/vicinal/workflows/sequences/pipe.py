"""Labels the rows of a pipe, each as soon as its label is final."""

import sys
from codecs import getincrementaldecoder
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import tzinfo
from io import StringIO
from pathlib import Path
from typing import Any, cast

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.formats.tables import csv
from vicinal.labeling import SequenceLabeler
from vicinal.workflows.columns import PREDICTED, check_unpredicted
from vicinal.workflows.messages import naming
from vicinal.workflows.sequences.clocks import LiveClock
from vicinal.workflows.sequences.columns import columns_for, needed

_NAME = Path("standard input")


def label_pipe(model: SequenceLabeler, zone: tzinfo | None = None) -> None:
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
        table = csv.parsed(_NAME, header + lines, wanted, model.text is not None, before - 1)
        table = replace(table, missing=conventions_of(model).missing)
        if not delimiter:
            check_unpredicted(table)
            delimiter = table.delimiter
            _write([[*table.cells.columns, PREDICTED]], delimiter)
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
