"""CSV and other delimited text in UTF-8, also gzipped."""

from __future__ import annotations

import csv
import gzip
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from io import StringIO
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, TextIO

from vicinal.errors import InputError
from vicinal.io.decoding import decoding
from vicinal.io.tables.table import (
    LONG,
    MISSING_NUMBERS,
    TOP_ROWS,
    ZONE,
    LongTable,
    Table,
    check_names,
    header_line,
    is_finite,
    lengthened,
    lines_above,
    names_all,
)
from vicinal.late import pd

Rows = dict[int, list[str]]  # by the line on which each starts

_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
# Spreadsheets run what starts with one of =+-@, unless it is a number or follows an apostrophe.
# Text with apostrophes of its own gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?\s*\Z))")
_BATCH = 2**13  # rows
_HEAD, _CHUNK = 500, 2**18


def split_lines(
    path: Path, lines: list[str], delimiters: str, wanted: Collection[str], keeps_spaces: bool
) -> tuple[Rows, str]:
    """Return the rows and their delimiter, which should reveal the ``wanted`` columns."""
    if lines and (hint := _EXCELS_HINT.fullmatch(lines[0])):
        lines, delimiters = ["", *lines[1:]], hint[1]
    elif not keeps_spaces:
        delimiters += " "
    splitters = [_Splitter(each, keeps_spaces) for each in delimiters]
    splitter = max(splitters, key=lambda each: each.fitness(lines[:TOP_ROWS], wanted))
    return splitter.rows(path, lines), splitter.delimiter


@dataclass(frozen=True)
class _Splitter:
    delimiter: str
    keeps_spaces: bool

    def fitness(self, lines: list[str], wanted: Collection[str]) -> tuple[float, ...]:
        rows: Rows = {}
        with suppress(csv.Error):
            rows.update(self._read(lines, strict=False))
        if (start := header_line(rows, wanted)) is None:
            return ()
        header = rows[start]
        widths = [len(row) for line, row in rows.items() if line >= start and row]
        # R writes no name above its row names.
        fitting = sum(width - len(header) in (0, 1) for width in widths) / len(widths)
        # Split at its spaces, "id, start time" would seem to have a column start.
        is_split_amiss = self.delimiter == " " and header[0].endswith((",", ";"))
        reveals = names_all(header, wanted) and not is_split_amiss
        return reveals, len(header) > 1, self.delimiter != " ", fitting

    def rows(self, path: Path, lines: list[str]) -> Rows:
        rows: Rows = {}
        try:
            rows.update(self._read(lines))
        except csv.Error as error:
            if self.delimiter not in "\t ":
                raise InputError(
                    f"{path}, line {max(rows, default=0) + 1}: not valid CSV ({error}). "
                    "Check the quotation marks from that row on."
                ) from error
            if lines[0].startswith('"'):  # R's write.table quotes all text, and escapes like this.
                with suppress(csv.Error):
                    return dict(self._read(line.replace('\\"', '""') for line in lines))
        else:
            if not self._has_bare_quotes(lines, rows):
                return rows
        return dict(self._read(lines, has_quoting=False))

    def _has_bare_quotes(self, lines: list[str], rows: Rows) -> bool:
        """Tell whether every row that quotes hold together starts and ends in a whole line.

        A row that really has a delimiter or a line break in a cell doesn't.
        """
        joined = []
        for start, stop in pairwise([*rows, len(lines) + 1]):
            if '"' in lines[start - 1]:
                first = self._literally(lines[start - 1])
                if stop > start + 1 or len(first) != len(rows[start]):
                    joined.append((first, self._literally(lines[stop - 2])))
        if not joined:
            return False
        widths = [len(self._literally(line)) for line in lines[:TOP_ROWS] if '"' not in line]
        width = max(set(widths) - {0}, key=widths.count, default=0)
        # Tabs in a cell are rare, but commas aren't: there, only a lone mark is evidence.
        is_likely = (self.delimiter == "\t" and width > 1) or any('"' in row for row, _ in joined)
        return is_likely and all(len(first) == len(last) == width for first, last in joined)

    def _literally(self, line: str) -> list[str]:
        return next(self._read([line], has_quoting=False))[1]

    def _read(
        self, lines: Iterable[str], *, strict: bool = True, has_quoting: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(
            (line.strip() + "\n" for line in lines) if self.delimiter == " " else lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
            strict=strict,
            skipinitialspace=not self.keeps_spaces,
        )
        line = 1
        for row in reader:
            yield line, row
            line = reader.line_num + 1


def read_table(path: Path, wanted: Collection[str] = (), holds_lines: bool = False) -> Table:
    """Read every cell as text. Rows without any text are left out.

    In a table that ``holds_lines`` of raw text, leading spaces and rows of empty cells are kept.
    """
    with decoding(path, "CSV"), opened(path, "rt", "utf-8-sig") as file:
        try:
            table = parsed(path, list(file), wanted, holds_lines)
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
        file.buffer.seek(0)
        return replace(table, has_bom=file.buffer.read(len(BOM_UTF8)) == BOM_UTF8)


def parsed(
    path: Path, lines: list[str], wanted: Collection[str], holds_lines: bool = False, done: int = 0
) -> Table:
    """Read the ``lines`` of a file, of which ``done`` are left out after the first."""
    delimiters = ",;\t" if _is_named_csv(path.name) else "\t,;"
    rows, delimiter = split_lines(path, lines, delimiters, wanted, holds_lines)
    rows = {line + done * (line > 1): list(map(_unguarded, row)) for line, row in rows.items()}
    start = header_line(rows, wanted) or 0
    filled = {line: row for line, row in rows.items() if line > start and any(map(str.strip, row))}
    if not start or not filled:
        raise InputError(f"{path} has no data. It needs a header line and a row for each sample.")
    header, above = _completed(rows[start], filled), lines_above(rows, start)
    if holds_lines and any(name.startswith(" ") for name in header[1:]):
        raise InputError(
            f"{path}, line {start}: spaces follow the separators, and can't be told from the "
            "text's indentation. Save the table without them."
        )
    # With only one column, an empty line is an empty cell.
    rows = {
        line: row or [""]
        for line, row in rows.items()
        if line in filled or (holds_lines and line > start and max(len(row), 1) == len(header))
    }
    _check_layout(path, header, rows)
    cells = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object)
    return Table(str(path), cells, delimiter, lines_above=above)


def write_results(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
    """Keep the source's decimal mark, and its delimiter if that suits the name."""
    mark = "," if source.has_decimal_commas else "."
    cells = results.astype(object).map(
        lambda x: f"{x:.6g}".replace(".", mark) if isinstance(x, float) else str(x)
    )
    cells = cells if alone else pd.concat([source.cells, cells], axis=1)
    write_table(path, cells, delimiter_for(path, source), has_bom=source.has_bom)


def delimiter_for(path: Path, source: Table) -> str:
    if not _is_named_csv(path.name):
        return "\t"
    if source.delimiter == " " or (source.delimiter == "\t" and not _is_named_csv(source.name)):
        return ";" if source.has_decimal_commas else ","
    return source.delimiter


def line_of(cells: Iterable[str], delimiter: str) -> str:
    """Return one row as `write_table` writes it."""
    text = StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerow(map(guarded, cells))
    return text.getvalue()


def write_table(
    path: Path, cells: pd.DataFrame, delimiter: str = ",", *, has_bom: bool = False
) -> None:
    """Write cells of text so that no spreadsheet runs them."""
    with opened(path, "wt", "utf-8-sig" if has_bom else "utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        for row in chain([cells.columns], cells.to_numpy()):
            writer.writerow(map(guarded, row))


def write_values(path: Path, values: pd.DataFrame) -> None:
    """Write a table of any length, with enough digits for a place on a map."""
    with opened(path, "wt", "utf-8") as file:
        writer = csv.writer(
            file, delimiter="," if _is_named_csv(path.name) else "\t", lineterminator="\n"
        )
        writer.writerow(map(guarded, values.columns))
        for start in range(0, len(values), _BATCH):
            columns = [_cells(column) for _, column in values[start : start + _BATCH].items()]
            writer.writerows(zip(*columns, strict=True))


def _cells(column: pd.Series) -> list:
    values = column.tolist()
    if column.dtype.kind == "f":
        digits = 6 if column.dtype == "float32" else 15 if column.abs().max() > 1e9 else 12
        return [f"{x:.{digits}g}" if isinstance(x, float) and x == x else "" for x in values]
    safe = {x: guarded(x) for x in set(values) if isinstance(x, str)}
    return ["" if x is pd.NA else safe.get(x, x) for x in values]


def guarded(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) else cell


def _is_named_csv(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(".csv")


def opened(path: Path, mode: str, encoding: str) -> TextIO:
    opener: Callable[..., TextIO] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, newline="")


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _completed(header: list[str], rows: Rows) -> list[str]:
    """Fit a header to rows that are all one cell longer or shorter, where the cause is plain."""
    widths = {len(row) for row in rows.values()}
    if header[0] == "#" and widths == {len(header) - 1}:  # as NumPy's savetxt writes it
        return header[1:]
    if widths != {len(header) + 1}:
        return header
    first, last = (pd.Series([row[at].strip() for row in rows.values()]) for at in (0, -1))
    may_be_names = first.is_unique and not first.str.fullmatch(r"-?\d+[.,]\d+").any()
    if last.eq("").all():  # a delimiter ends each row, unless R left its last column empty
        return header if may_be_names else [*header, ""]
    may_be_decimals = len(header) == 1 and last.str.isdigit().all()
    return ["", *header] if may_be_names and not may_be_decimals else header


def _check_layout(path: Path, header: list[str], rows: Rows) -> None:
    for line, row in rows.items():
        if len(row) != len(header):
            raise InputError(
                f"{path}, line {line}: {len(row)} cells, but the header, which starts with "
                f"{header[0][:40]!r}, has {len(header)}. Remove any notes below the table, "
                "give each row a cell for every column, and quote cells that hold the delimiter."
            )
    check_names(path, header)


def read(path: Path, wanted: Collection[str]) -> LongTable | None:
    """Return None for a file that needs the careful reader, which also names any fault."""
    with suppress(InputError, ValueError, OSError, EOFError, zlib.error):
        with opened(path, "rt", "utf-8") as file:
            lines = list(islice(file, LONG))
        if len(lines) == LONG:
            head = parsed(path, [lines[0].removeprefix("\ufeff"), *lines[1:_HEAD]], wanted)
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
        completed=partial(read_table, path, wanted),
    )


def _is_plain(column: pd.Series) -> bool:
    """Text must neither repeat the header, nor need a guard against spreadsheets."""
    if column.dtype.kind in "iufb":
        return True
    distinct = column.dropna().unique().tolist()
    doubtful = (cell for cell in map(str, distinct) if not cell[:1].isalnum())
    return column.name not in distinct and all(guarded(cell) == cell for cell in doubtful)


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
    with opened(path, "rt", "utf-8") as file:
        rest = islice(file, first - 1, None)
        while lines := [line.rstrip("\r\n") for line in islice(rest, _CHUNK)]:
            while len(lines) < _CHUNK and lines and not lines[-1]:
                lines.pop()
            yield lines


def write(path: Path, source: Table, results: pd.DataFrame, alone: bool) -> None:
    """Write as `csv.write_results` does, and copy a long source's lines where they suit."""
    if not isinstance(source, LongTable) or source.has_decimal_commas:
        write_results(path, source.whole(), results, alone)
        return
    delimiter = delimiter_for(path, source)
    if alone or source.values is not None:
        write_values(path, results if alone else pd.concat([source.typed(), results], axis=1))
        return
    if delimiter != source.delimiter:
        write_results(path, source.whole(), results, alone)
        return
    (labels,) = (column.astype("category").cat for _, column in results.items())
    ends = labels.categories.map(lambda label: line_of(["", label], delimiter)).to_numpy()
    with opened(path, "wt", "utf-8-sig" if source.has_bom else "utf-8") as file:
        file.write(line_of([*source.columns, *results.columns], delimiter))
        done = 0
        for lines in _body(Path(source.name), int(source.index[0])):
            own = ends[labels.codes.to_numpy()[done : done + len(lines)]]
            file.write("".join(map(str.__add__, lines, own)))
            done += len(lines)
