"""Reads and writes CSV and other delimited text in UTF-8, also gzipped, a chunk at a time.

The first lines tell the dialect and the header. The rows below them become chunks of tidy CSV, in
which every row has its line number and a cell for each column, and pandas parses those. Only the
numbers and dates of a long file stay in memory; its text is read again where it is needed.
"""

import csv
import gzip
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from io import BytesIO, StringIO
from itertools import chain, islice, tee
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Self, TextIO, cast

import pandas as pd

from vicinal.errors import InputError
from vicinal.io.decoding import decoding
from vicinal.io.tables.table import (
    DECIMAL_COMMA,
    MISSING_NUMBERS,
    TOP_ROWS,
    ZONE,
    Table,
    check_names,
    folded,
    has_text,
    header_line,
    lines_above,
    names_all,
)

_LONG = 20_000  # rows, from which a table doesn't keep its text
_CHUNK = 2**17  # characters for each column
_BATCH = 2**13  # rows that are written at a time
_NUL = "\uffff"  # stands in for that character, at which pandas 2 would cut a cell short
_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_BLANKS = [*MISSING_NUMBERS, *map(str.lower, MISSING_NUMBERS)]
# Spreadsheets run what starts with one of =+-@, unless it is a number or follows an apostrophe.
# Text with apostrophes of its own gets one more, so that reading can always take one off.
_FORMULA = re.compile(r"'*\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?\s*\Z))")


def read_table(path: Path, wanted: Collection[str] = (), holds_lines: bool = False) -> Table:
    """Leave out a title, rows without any text, and rows that repeat the header.

    In a table that ``holds_lines`` of raw text, leading spaces and rows of empty cells are kept.
    """
    with _reading(path):
        return _filled(_outline_of(path, wanted, holds_lines))


def read_pieces(
    path: Path,
    wanted: Collection[str],
    holds_lines: bool,
    cells: int,
    parsed: Collection[str] | None,
) -> Iterator["CsvTable"]:
    """Yield tables of about so many ``cells``. Columns that aren't ``parsed`` are only text."""
    with _reading(path):
        outline = _outline_of(path, wanted, holds_lines)
        chunks = outline.rows.chunks()
        while held := _some(chunks, cells):
            yield _filled(replace(outline, rows=replace(outline.rows, held=held)), parsed)


def _some(chunks: Iterator["_Chunk"], cells: int) -> list["_Chunk"]:
    taken = []
    for chunk in chunks:
        taken.append(chunk)
        if (cells := cells - len(chunk.lines) * chunk.width) <= 0:
            break
    return taken


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with decoding(path, "CSV"):
        try:
            yield
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error


def _outline_of(path: Path, wanted: Collection[str], holds_lines: bool) -> "CsvTable":
    table = _outline(_Text(path, partial(_open, path, "rt", "utf-8-sig")), wanted, holds_lines)
    with _open(path, "rt", "utf-8") as file:
        return replace(table, has_bom=file.read(1) == "\ufeff")


def read_rows(
    name: Path, lines: list[str], wanted: Collection[str], holds_lines: bool, done: int
) -> Table:
    """Read a stream's header and its latest lines, between which ``done`` lines are left out."""
    text = _Text(name, partial(StringIO, "".join(lines), newline=""), skipped=done)
    return _filled(_outline(text, wanted, holds_lines))


@dataclass(frozen=True)
class _Text:
    """Lines that can be read again and again, and the way to split them into cells."""

    path: Path
    open: Callable[[], TextIO]
    start: int = 1  # The lines before this one are left out.
    skipped: int = 0  # lines that are missing after the first, but count
    delimiter: str = ","
    keeps_spaces: bool = False
    has_quoting: bool = True
    has_backslashes: bool = False  # before quotation marks in a cell, as R's write.table has them

    @contextmanager
    def opened(self) -> Iterator[TextIO]:
        with self.open() as file:
            for _ in range(1, self.start):
                file.readline()
            yield file

    def number(self, line: int) -> int:
        """Return the line's number in the whole stream."""
        return line + self.skipped if line > 1 else line

    def rows(
        self, lines: Iterable[str], start: int, strict: bool = True
    ) -> Iterator[tuple[int, int, list[str]]]:
        """Yield each row's first line, counted from ``start``, the line after it, and its cells."""
        if self.has_backslashes:
            lines = (line.replace('\\"', '""') for line in lines)
        reader = csv.reader(
            (line.strip() + "\n" for line in lines) if self.delimiter == " " else lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
            strict=strict,
            skipinitialspace=not self.keeps_spaces,
        )
        first = start
        try:
            for row in reader:
                yield first, start + reader.line_num, row
                first = start + reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {self.number(first)}: not valid CSV ({error}). "
                "Check the quotation marks from that row on."
            ) from error

    def all_rows(self) -> Iterator[tuple[int, list[str]]]:
        with self.opened() as file:
            for first, _, row in self.rows(file, self.start):
                yield first, row


def _outline(text: _Text, wanted: Collection[str], holds_lines: bool) -> "CsvTable":
    """Return a table that knows its dialect and its header, but has no rows yet."""
    text = _with_dialect(replace(text, keeps_spaces=holds_lines), wanted)
    top = {line: list(map(_unguarded, row)) for line, row in islice(text.all_rows(), TOP_ROWS + 1)}
    start = header_line(top, wanted)
    below = [line for line in top if start and line > start]
    body = replace(text, start=min(below, default=1))
    if not start or not below or not any(has_text(row) for _, row in body.all_rows()):
        raise InputError(
            f"{text.path} has no data. It needs a header line and a row for each sample."
        )
    header = _completed(top[start], body)
    if holds_lines and any(name.startswith(" ") for name in header[1:]):
        raise InputError(
            f"{text.path}, line {start}: spaces follow the separators, and can't be told from the "
            "text's indentation. Save the table without them."
        )
    rows = _Rows(body, header)
    has_commas = text.delimiter != "," and any(map(_has_decimal_commas, rows.chunks()))
    return CsvTable(
        str(text.path),
        pd.DataFrame(),
        rows=rows,
        kept=pd.DataFrame(),
        delimiter=text.delimiter,
        has_decimal_commas=has_commas,
        lines_above=lines_above(top, start),
    )


def _filled(outline: "CsvTable", parsed: Collection[str] | None = None) -> "CsvTable":
    rows = outline.rows
    values = _plain_columns(rows, "," if outline.has_decimal_commas else ".", parsed)
    check_names(rows.body.path, rows.header)
    kept = values.index[:TOP_ROWS] if len(values) >= _LONG else values.index
    return replace(outline, values=values, kept=rows.text_at(kept, range(len(rows.header))))


def _with_dialect(text: _Text, wanted: Collection[str]) -> _Text:
    """Choose the delimiter, which should reveal the ``wanted`` columns, and then the quoting."""
    with text.opened() as file:
        top = list(islice(file, TOP_ROWS))
        has_quotes = any('"' in part for part in chain(top, iter(partial(file.read, _CHUNK), "")))
    delimiters = ",;\t" if _is_named_csv(text.path.name) else "\t,;"
    if top and (hint := _EXCELS_HINT.fullmatch(top[0])):
        text, top, delimiters = replace(text, start=2), top[1:], hint[1]
    elif not text.keeps_spaces:
        delimiters += " "
    options = [replace(text, delimiter=each) for each in delimiters]
    text = max(options, key=lambda each: _fitness(each, top, wanted))
    if not has_quotes:
        return text
    try:
        return replace(text, has_quoting=not _has_bare_quotes(text, top))
    except InputError:
        if text.delimiter not in "\t ":
            raise
    if top[0].startswith('"'):  # R's write.table quotes all text.
        with suppress(InputError):
            escaped = replace(text, has_backslashes=True)
            for _ in escaped.all_rows():
                pass
            return escaped
    return replace(text, has_quoting=False)


def _fitness(text: _Text, top: list[str], wanted: Collection[str]) -> tuple[float, ...]:
    """Rank a delimiter by what it makes of the ``top`` lines."""
    rows: dict[int, list[str]] = {}
    with suppress(InputError):
        rows.update((line, row) for line, _, row in text.rows(top, 1, strict=False))
    if (start := header_line(rows, wanted)) is None:
        return ()
    header = rows[start]
    widths = [len(row) for line, row in rows.items() if line >= start and row]
    # R writes no name above its row names.
    fitting = sum(width - len(header) in (0, 1) for width in widths) / len(widths)
    # Split at its spaces, "id, start time" would seem to have a column start.
    is_split_amiss = text.delimiter == " " and header[0].endswith((",", ";"))
    reveals = names_all(header, wanted) and not is_split_amiss
    return reveals, len(header) > 1, text.delimiter != " ", fitting


def _has_bare_quotes(text: _Text, top: list[str]) -> bool:
    """Tell whether quotation marks are mere text, as in a file with a token on each line.

    Then every row that they hold together starts and ends in a line that is a whole row. A row
    that really has a delimiter or a line break in a cell doesn't.
    """
    literal = replace(text, has_quoting=False)

    def split(line: str) -> list[str]:
        return next(literal.rows([line], 1))[2]

    widths = [len(split(line)) for line in top if '"' not in line]
    usual = max(set(widths) - {0}, key=widths.count, default=0)
    # Tabs in a cell are rare, but commas aren't: there, only a lone mark is evidence.
    is_likely, joined_widths = text.delimiter == "\t" and usual > 1, set()
    with text.opened() as file:
        lines, again = tee(file)
        for first, stop, row in text.rows(lines, text.start):
            own = list(islice(again, stop - first))
            if '"' not in own[0] or (len(own) == 1 and own[0].count(text.delimiter) < len(row)):
                continue
            if len(cells := split(own[0])) != len(row) or len(own) > 1:
                is_likely |= '"' in cells
                joined_widths |= {len(cells), len(split(own[-1]))}
    return is_likely and joined_widths == {usual}


def _completed(header: list[str], body: _Text) -> list[str]:
    """Fit a header to rows that are all one cell longer or shorter, where the cause is plain."""
    widths, firsts, lasts = set(), [], []
    for row in filter(has_text, (row for _, row in body.all_rows())):
        if len(row) == len(header):
            return header
        widths.add(len(row))
        firsts.append(row[0].strip())
        lasts.append(row[-1].strip())
    if header[0] == "#" and widths == {len(header) - 1}:  # as NumPy's savetxt writes it
        return header[1:]
    if widths != {len(header) + 1}:
        return header
    first = pd.Series(firsts)
    may_be_names = first.is_unique and not first.str.fullmatch(r"-?\d+[.,]\d+").any()
    if not any(lasts):  # a delimiter ends each row, unless R left its last column empty
        return header if may_be_names else [*header, ""]
    may_be_decimals = len(header) == 1 and all(map(str.isdigit, lasts))
    return ["", *header] if may_be_names and not may_be_decimals else header


class _Chunk(NamedTuple):
    """Rows as tidy CSV, in which only cells that need them have quotes, and their line numbers."""

    text: str
    delimiter: str
    width: int
    lines: pd.Index

    def parse(self, **options: Any) -> pd.DataFrame:
        """Return the columns by their positions. ``options`` are those of `pandas.read_csv`."""
        return pd.read_csv(
            BytesIO(self.text.replace("\0", _NUL).encode()),
            sep=self.delimiter,
            lineterminator="\n",
            names=range(self.width),
            skip_blank_lines=False,
            keep_default_na=False,
            low_memory=False,
            **options,
        ).set_axis(self.lines)

    def only(self, lines: pd.Index) -> "_Chunk":
        own = self.lines.intersection(lines)
        if len(own) == len(self.lines):
            return self
        rows = self.cells().loc[own].to_numpy().tolist() if len(own) else []
        return self._replace(text="".join(_as_lines(rows, self.delimiter)), lines=own)

    def cells(self, positions: Sequence[int] | None = None) -> pd.DataFrame:
        cells = self.parse(usecols=positions, dtype=object, na_filter=False)
        return (
            cells.map(lambda cell: cell.replace(_NUL, "\0")).astype(object)
            if "\0" in self.text
            else cells
        )


@dataclass(frozen=True)
class _Rows:
    """The rows below a ``header``, or only those that are ``held``."""

    body: _Text
    header: list[str]
    held: Sequence[_Chunk] | None = None

    def chunks(self) -> Iterator[_Chunk]:
        return self._read() if self.held is None else iter(self.held)

    def _read(self) -> Iterator[_Chunk]:
        body, width, line = self.body, len(self.header), self.body.start
        delimiter = body.delimiter if body.delimiter in ",;|" else "\t"
        with body.opened() as file:
            while text := file.read(_CHUNK * width) + file.readline():
                if delimiter == body.delimiter and (tidy := self._if_tidy(text)):
                    count, first = tidy.count("\n"), body.number(line)
                    yield _Chunk(tidy, delimiter, width, pd.RangeIndex(first, first + count))
                    line += count
                    continue
                # The last row may go on in the file, if a cell holds a line break.
                own, rows = list(StringIO(text, newline="")), {}
                end = line + len(own)
                for first, line, row in body.rows(chain(own, file), line):  # noqa: B020
                    if self._is_kept(first, row):
                        rows[body.number(first)] = map(_unguarded, row or [""])
                    if line >= end:
                        break
                if rows:
                    tidy = "".join(_as_lines(rows.values(), delimiter))
                    yield _Chunk(tidy, delimiter, width, pd.Index(rows))

    def _if_tidy(self, text: str) -> str | None:
        """Return lines that needn't be split to tell that each is one row of plain cells."""
        delimiter = self.body.delimiter
        text = text.replace("\r\n", "\n") if "\r" in text else text
        text = "\n" + text.removesuffix("\n") + "\n"
        while not self.body.keeps_spaces and re.search(f" (?<=[{delimiter}\n] )", text):
            text = text.replace(f"{delimiter} ", delimiter).replace("\n ", "\n")
        others = bytes(set(range(256)) - set(f'{delimiter}"\r\n'.encode()))
        marks = text.encode().translate(None, others).decode()
        if marks != "\n" + (delimiter * (len(self.header) - 1) + "\n") * (marks.count("\n") - 1):
            return None
        is_guarded = "'" in text and re.search(f"[{delimiter}\n]'", text)
        has_blank_row = re.search(rf"\n[\s{delimiter}]*\n", text)
        if is_guarded or has_blank_row or f"\n{delimiter.join(self.header)}\n" in text:
            return None
        return text[1:]

    def _is_kept(self, line: int, row: list[str]) -> bool:
        width = len(self.header)
        if not has_text(row):  # With only one column, an empty line is an empty cell.
            return self.body.keeps_spaces and max(len(row), 1) == width
        if len(row) != width:
            raise InputError(
                f"{self.body.path}, line {self.body.number(line)}: {len(row)} cells, but the "
                f"header, which starts with {self.header[0][:40]!r}, has {width}. Remove any notes "
                "below the table, give each row a cell for every column, and quote cells that "
                "hold the delimiter."
            )
        # Exports that were joined repeat their header. A single name may as well be a word.
        return row != self.header or sum(bool(name.strip()) for name in row) < 2

    def text_at(self, lines: pd.Index, positions: Sequence[int]) -> pd.DataFrame:
        parts = []
        for chunk in self.chunks():
            parts.append(chunk.cells(positions))
            if chunk.lines[-1] >= lines.max():
                break
        return pd.concat(parts).loc[lines].set_axis([self.header[i] for i in positions], axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class CsvTable(Table):
    """Its ``values`` are only the columns of numbers and dates. The text comes from the ``rows``.

    ``kept`` is the text of all rows, or only of the first ones if the file is long.
    """

    rows: _Rows
    kept: pd.DataFrame

    @property
    def header(self) -> list[str]:
        return self.rows.header

    def text_at(self, lines: pd.Index, positions: Sequence[int]) -> pd.DataFrame:
        if lines.max() > self.kept.index[-1]:
            return self.rows.text_at(lines, positions)
        return self.kept.iloc[:, list(positions)].loc[lines]

    def joined(self, pieces: Iterable[Self]) -> Self:
        held = []
        for piece in pieces:
            held += [c.only(piece.index) for c in piece.rows.chunks() if len(piece.index)]
        rows = replace(self.rows, held=[chunk for chunk in held if len(chunk.lines)])
        return cast(Self, _filled(replace(self, rows=rows)))


def _has_decimal_commas(chunk: _Chunk) -> bool:
    """Tell whether a cell can only be a number with a decimal comma."""
    return bool(re.search(r",\d", chunk.text)) and any(
        cells.str.strip().str.fullmatch(DECIMAL_COMMA).any() for _, cells in chunk.cells().items()
    )


def _plain_columns(rows: _Rows, decimal: str, names: Collection[str] | None) -> pd.DataFrame:
    """Return the columns, of all or of these ``names``, that hold only numbers or ISO dates."""
    parts: dict[int, list[pd.Series]] = {
        position: []
        for position, name in enumerate(rows.header)
        if names is None or folded(name) in map(folded, names)
    }
    lines = []
    for chunk in rows.chunks():
        lines.append(chunk.lines)
        if not parts:
            continue
        parsed = chunk.parse(usecols=list(parts), na_values=_BLANKS, decimal=decimal)
        for position, column in parsed.items():
            values = column if column.dtype.kind in "iuf" else _iso_dates(column)
            if values is None:
                del parts[position]
            else:
                parts[position].append(values)
    if not lines:
        raise InputError(f"{rows.body.path} has no data. Its rows only repeat the header.")
    index, columns = lines[0].append(lines[1:]), {}
    for position in list(parts):
        column = pd.concat(parts.pop(position))
        if column.dtype.kind in "iufM":  # and not, say, dates of which only some have a zone
            columns[rows.header[position]] = column.set_axis(index)
    return pd.DataFrame(columns, index, copy=False)


def _iso_dates(cells: pd.Series) -> pd.Series | None:
    """Return dates that all have a time zone, or that all have none."""
    if not re.match(r"\d{4}-\d\d-\d\d", str(cells.iloc[0])):
        return None
    with suppress(ValueError):
        dates = pd.to_datetime(cells, format="ISO8601", utc=True)
        is_zoned = cells.str.contains(ZONE, na=False)
        if is_zoned.nunique() == 1:
            return dates if is_zoned.all() else dates.dt.tz_localize(None)
    return None


@contextmanager
def results_writer(
    path: Path, first: Table, names: Sequence[str], alone: bool
) -> Iterator[Callable[[Table, pd.DataFrame], None]]:
    """Yield what writes a piece's results after its cells as typed, or ``alone``.

    The decimal mark of the ``first`` piece is kept, and its delimiter if that suits the name.
    """
    delimiter, mark = _delimiter_for(path, first), "," if first.has_decimal_commas else "."
    ending = cache(lambda cells: _as_lines([["", *cells]], delimiter)[0])

    def write(source: Table, results: pd.DataFrame) -> None:
        if alone:
            for batch in _batches(results):
                file.writelines(_as_lines(_spelled(batch, 6, mark), delimiter))
            return
        for lines, starts in _source_rows(source, delimiter):
            ends = map(ending, _spelled(results.loc[lines], 6, mark))
            file.write("".join(chain.from_iterable(zip(starts, ends, strict=True))))

    with _open(path, "wt", "utf-8-sig" if first.has_bom else "utf-8") as file:
        file.write(line_of([*([] if alone else first.header), *names], delimiter))
        yield write


def write_values(path: Path, values: pd.DataFrame) -> None:
    """Write a table that has no source, with enough digits for a place on a map."""
    delimiter = "," if _is_named_csv(path.name) else "\t"
    with _open(path, "wt", "utf-8") as file:
        file.write(line_of(values.columns, delimiter))
        for batch in _batches(values):
            file.writelines(_as_lines(_spelled(batch), delimiter))


def line_of(cells: Iterable[str], delimiter: str) -> str:
    """Return a row of text as a line that no spreadsheet runs."""
    return _as_lines([map(_guarded, cells)], delimiter)[0]


def _source_rows(source: Table, delimiter: str) -> Iterator[tuple[pd.Index, list[str]]]:
    """Yield some line numbers, and their rows as they are to be written, without their ends."""

    def joined(values: pd.DataFrame) -> list[str]:
        # A last cell keeps a lone empty one from being quoted, and is cut off with the line's end.
        rows = ((*row, "") for row in _spelled(values))
        return [line[:-2] for line in _as_lines(rows, delimiter)]

    if not isinstance(source, CsvTable):
        for batch in _batches(source.values):
            cells = batch if source.is_digitized else replace(source, values=batch).cells
            yield batch.index, joined(cells)
        return
    for chunk in source.rows.chunks():
        lines = chunk.lines.intersection(source.index)
        if delimiter == chunk.delimiter and len(lines) == len(chunk.lines) and _is_inert(chunk):
            yield lines, chunk.text.split("\n")[:-1]
        else:
            yield lines, joined(chunk.cells().loc[lines])


def _is_inert(chunk: _Chunk) -> bool:
    """Tell quickly that each line is a row, and that no cell can need a guard."""
    digits = "0-9." if chunk.delimiter == "," else "0-9.,"
    starts_no_number = rf"(?![{digits}]*+(?:[eE][-+]?[0-9]++|)[{chunk.delimiter}\n])(?<!\w.)"
    patterns = '"', "=", "@", f"-{starts_no_number}", rf"\+{starts_no_number}"
    return not any(re.search(each, chunk.text) for each in patterns)


def _batches(values: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (values.iloc[start : start + _BATCH] for start in range(0, len(values), _BATCH))


def _spelled(values: pd.DataFrame, digits: int | None = None, mark: str = ".") -> Iterator[tuple]:
    """Return the rows, with text guarded, and floats to so many ``digits`` or all that count."""
    columns = []
    for _, column in values.items():
        cells = column.to_numpy(object).tolist()
        if column.dtype.kind == "f":
            most = 6 if column.dtype == "float32" else 15 if column.abs().max() > 1e9 else 12
            form = f".{digits or most}g"
            cells = [format(x, form) if isinstance(x, float) and x == x else "" for x in cells]
            columns.append(cells if mark == "." else [x.replace(".", mark) for x in cells])
        else:
            changed = {x: f"'{x}" for x in set(cells) if isinstance(x, str) and _FORMULA.match(x)}
            changed[pd.NA] = ""
            columns.append(list(map(changed.get, cells, cells)))
    return zip(*columns, strict=True)


def _delimiter_for(path: Path, source: Table) -> str:
    if not _is_named_csv(path.name):
        return "\t"
    if source.delimiter == " " or (source.delimiter == "\t" and not _is_named_csv(source.name)):
        return ";" if source.has_decimal_commas else ","
    return source.delimiter


def _as_lines(rows: Iterable[Iterable[Any]], delimiter: str) -> list[str]:
    lines: list[str] = []
    sink = SimpleNamespace(write=lines.append)
    csv.writer(sink, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return lines


def _guarded(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _is_named_csv(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(".csv")


def _open(path: Path, mode: str, encoding: str) -> TextIO:
    opener: Callable[..., TextIO] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding, newline="")
