"""The quick way through a long CSV file that has a row on each line, and nothing to mend."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from vicinal.errors import InputError
from vicinal.formats.tables import csv
from vicinal.formats.tables.long import LONG, LongTable, is_finite, lengthened
from vicinal.formats.tables.table import MISSING_NUMBERS, ZONE, Table
from vicinal.late import pd

_HEAD, _CHUNK = 500, 2**18


def read(path: Path, wanted: Collection[str]) -> LongTable | None:
    """Return None for a file that needs the careful reader, which also names any fault."""
    with suppress(InputError, ValueError, OSError, EOFError, zlib.error):
        with csv.opened(path, "rt", "utf-8") as file:
            lines = list(islice(file, LONG))
        if len(lines) == LONG:
            head = csv.parsed(path, [lines[0].removeprefix("\ufeff"), *lines[1:_HEAD]], wanted)
            return _checked(path, head, wanted, has_bom=lines[0].startswith("\ufeff"))
    return None


def _checked(path: Path, head: Table, wanted: Collection[str], has_bom: bool) -> LongTable | None:
    if head.delimiter == " " or list(head.cells.columns) != head.columns:
        return None
    first, n_rows = int(head.index[0]), 0
    for lines in _body(path, first):
        text = "".join(lines)
        if '"' in text or text.count(head.delimiter) != len(lines) * (len(head.columns) - 1):
            return None
        n_rows += len(lines)
    reader = partial(
        pd.read_csv,
        path,
        sep=head.delimiter,
        names=head.columns,
        index_col=False,
        skiprows=first - 1,
        keep_default_na=False,
        compression="gzip" if path.suffix.lower() == ".gz" else None,
    )
    pieces: dict[str, list[Any]] = {name: [] for name in head.columns}
    blanks = [*MISSING_NUMBERS, "NaN", "NA"]
    with reader(chunksize=_CHUNK, na_values=blanks, low_memory=False) as chunks:
        for chunk in chunks:
            if chunk.isna().all(axis=1).any() or not all(_is_plain(c) for _, c in chunk.items()):
                return None
            for name in list(pieces):
                pieces[name].append(_parsed(chunk[name]))
                if pieces[name][-1] is None:
                    del pieces[name]
            n_rows -= len(chunk)
    if n_rows:
        return None
    index = pd.RangeIndex(first, first + chunk.index[-1] + 1)
    columns = {name: pd.concat(pieces.pop(name)).set_axis(index) for name in list(pieces)}
    return lengthened(
        head,
        has_bom=has_bom,
        parsed=pd.DataFrame(columns, index, copy=False),
        spelled=lambda name: reader(usecols=[name], dtype=str)[name].set_axis(index),
        completed=partial(csv.read_table, path, wanted),
    )


def _is_plain(column: pd.Series) -> bool:
    """Text must neither repeat the header, nor need a guard against spreadsheets."""
    if column.dtype.kind in "iufb":
        return True
    distinct = column.dropna().unique().tolist()
    doubtful = (cell for cell in map(str, distinct) if not cell[:1].isalnum())
    return column.name not in distinct and all(csv.guarded(cell) == cell for cell in doubtful)


def _parsed(column: pd.Series) -> pd.Series | None:
    if column.dtype.kind in "iufb":
        return column if is_finite(column) else None
    with suppress(ValueError):
        dates = pd.to_datetime(column, format="ISO8601", utc=True).dt.tz_localize(None)
        # Only some with a time zone is a fault, which the careful reader names.
        return dates if column.str.contains(ZONE, na=False).nunique() == 1 else None
    return None


def _body(path: Path, first: int) -> Iterator[list[str]]:
    """Yield the lines from number ``first`` on, without their ends or blank ones at the end."""
    with csv.opened(path, "rt", "utf-8") as file:
        rest = islice(file, first - 1, None)
        while lines := [line.rstrip("\r\n") for line in islice(rest, _CHUNK)]:
            while len(lines) < _CHUNK and lines and not lines[-1]:
                lines.pop()
            yield lines


def write(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
    """Write as `csv.write_results` does, and copy a long source's lines where they suit."""
    if not isinstance(source, LongTable) or source.has_decimal_commas:
        csv.write_results(path, source.whole(), results, alone)
        return
    delimiter = csv.delimiter_for(path, source)
    if alone or source.values is not None:
        csv.write_values(path, results if alone else pd.concat([source.typed(), results], axis=1))
        return
    if delimiter != source.delimiter:
        csv.write_results(path, source.whole(), results, alone)
        return
    (labels,) = (column.astype("category").cat for _, column in results.items())
    ends = labels.categories.map(lambda label: csv.line_of(["", label], delimiter)).to_numpy()
    with csv.opened(path, "wt", "utf-8-sig" if source.has_bom else "utf-8") as file:
        file.write(csv.line_of([*source.columns, *results.columns], delimiter))
        done = 0
        for lines in _body(Path(source.name), int(source.index[0])):
            own = ends[labels.codes.to_numpy()[done : done + len(lines)]]
            file.write("".join(map(str.__add__, lines, own)))
            done += len(lines)
