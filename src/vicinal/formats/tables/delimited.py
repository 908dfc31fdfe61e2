"""Splits lines of text into cells: by which delimiter, and whether quotation marks are text."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from vicinal.errors import InputError
from vicinal.formats.tables.header import TOP_ROWS, header_line, names_all

Rows = dict[int, list[str]]  # by the line on which each starts

_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)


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
