"""Finds the row that names a table's columns, below any title or export details."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import median
from unicodedata import normalize

from vicinal.errors import InputError

TOP_ROWS = 200


def folded(name: str) -> str:
    """Ignore case, and the mark with which NumPy's savetxt starts a header."""
    return normalize("NFC", name).strip().removeprefix("# ").casefold()


def names_all(row: Sequence[str], wanted: Collection[str]) -> bool:
    return bool(wanted) and set(map(folded, wanted)) <= set(map(folded, row))


def header_line(rows: Mapping[int, Sequence[str]], wanted: Collection[str]) -> int | None:
    """Return the one line that names the ``wanted`` columns, else the first that is no title.

    >>> rows = {1: ["Survey", ""], 2: ["", ""], 3: ["x", "label"], 4: ["1", "a"]}
    >>> header_line(rows, ["label"]), header_line(rows, [])
    (3, 3)
    """
    top = {line: row for line, row in islice(rows.items(), TOP_ROWS) if any(map(str.strip, row))}
    naming = [line for line, row in top.items() if names_all(row, wanted)]
    if len(naming) == 1 or not top:
        return next(iter(naming), None)
    # The first cell always counts, since an index column has no name.
    filled = {line: 1 + sum(bool(c.strip()) for c in row[1:]) for line, row in top.items()}
    usual = median(filled.values())
    return next(line for line, count in filled.items() if count > usual / 2)


def lines_above(rows: Mapping[int, Sequence[str]], header: int) -> tuple[int, ...]:
    return tuple(line for line, row in rows.items() if line < header and any(map(str.strip, row)))


def check_names(path: Path, header: Sequence[str]) -> None:
    for name, count in Counter(map(str.strip, header)).items():
        if name and count > 1:
            raise InputError(
                f"{path} has {count} columns called {name!r}. "
                "The header must give each column a name of its own."
            )
