"""Reads and writes a table in the format that its name asks for, and reads text by the line."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vicinal.errors import InputError
from vicinal.io.catalog import TableFormat, format_of
from vicinal.io.decoding import how_to_export
from vicinal.io.tables import csv, instruments, typed
from vicinal.io.tables.table import Table

LINE = "line"
_CONLLU = ["id", "word", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_TYPED_WRITERS = {"Parquet": typed.write_parquet, "xlsx": typed.write_xlsx}
PIECE_CELLS = 2**20
_BYTES_A_CELL = 60  # in memory, with all that labeling adds
_STORED_BYTES = {"EDF": 2, "BDF": 3}
_SHEET_ROWS = 2**20 - 1  # below the header


def read_table(
    path: Path,
    wanted: Collection[str] = (),
    *,
    missing: Iterable[str] = (),
    holds_lines: bool = False,
) -> Table:
    """Read a table. The names of some ``wanted`` columns help to find its header.

    ``missing`` cells count as empty. Only a table that ``holds_lines`` of text keeps empty rows.
    """
    if way_out := how_to_export(path):
        raise InputError(way_out)
    readers = {  # by the formats' names in the catalog
        "Parquet": typed.read_parquet,
        "xlsx": typed.read_xlsx,
        "EDF": instruments.read_edf,
        "BDF": instruments.read_edf,
        "LAS": instruments.read_las,
        "CoNLL": _read_conll,
        "CoNLL-U": _read_conllu,
    }
    table = readers.get(_format_name(path), csv.read_table)(path, wanted, holds_lines)
    return replace(table, missing=tuple(each.strip() for each in missing))


def bytes_to_read(path: Path) -> int:
    """Estimate the memory for labeling a table in one piece, or 0 if it has no pieces."""
    name, size = _format_name(path), path.stat().st_size
    if name == "Parquet":
        return _BYTES_A_CELL * typed.parquet_cells(path)
    if name not in ("CSV", "text", "EDF", "BDF"):
        return 0
    cells = size // _STORED_BYTES.get(name, 6) * (4 if path.suffix.lower() == ".gz" else 1)
    return _BYTES_A_CELL * cells


def pieces_in(path: Path) -> int:
    """Estimate how many pieces `read_pieces` gives. Only if they are several is it of use."""
    return bytes_to_read(path) // (_BYTES_A_CELL * PIECE_CELLS) + 1


def read_pieces(
    path: Path,
    wanted: Collection[str] = (),
    *,
    missing: Iterable[str] = (),
    holds_lines: bool = False,
    parsed: Collection[str] | None = None,
) -> Iterator[Table]:
    """Yield the rows of `read_table` a piece at a time.

    Naming the only columns whose numbers need to be ``parsed`` saves time.
    """
    pieces: Iterator[Table]
    if (name := _format_name(path)) == "Parquet":
        pieces = typed.read_parquet_pieces(path, holds_lines, PIECE_CELLS)
    elif name in ("EDF", "BDF"):
        pieces = instruments.read_edf_pieces(path, PIECE_CELLS)
    else:
        pieces = csv.read_pieces(path, wanted, holds_lines, PIECE_CELLS, parsed)
    markers = tuple(each.strip() for each in missing)
    return (replace(piece, missing=markers) for piece in pieces)


def read_lines(path: Path) -> Table:
    """Read each line as typed, blank ones too, into the column `LINE`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = [line.removesuffix("\n") for line in file]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it in UTF-8.") from error
    if not lines:
        raise InputError(f"{path} is empty. Give a file with lines to label.")
    return Table(str(path), pd.DataFrame({LINE: lines}, range(1, len(lines) + 1), dtype=object))


def check_writable(path: Path, n_rows: int = 0) -> None:
    """Refuse a format that isn't installed, or that can't hold so many rows."""
    if row := format_of(path, TableFormat):
        row.check_installed()
    if _format_name(path) == "xlsx" and n_rows > _SHEET_ROWS:
        raise InputError(f"{path.name}: no sheet holds {n_rows:,} rows. Write CSV or Parquet.")


def write_table(path: Path, source: Table, results: pd.DataFrame, *, alone: bool = False) -> None:
    """Write a row of ``results`` for each of the source's, after its columns or ``alone``."""
    check_writable(path, len(results))
    write_pieces(path, lambda: [(source, results)], alone=alone)


def write_pieces(
    path: Path, pieces: Callable[[], Iterable[tuple[Table, pd.DataFrame]]], *, alone: bool = False
) -> None:
    """Like `write_table`, for the ``pieces`` of a source, each with its results."""
    pairs: Iterator[tuple[Table, pd.DataFrame]]
    pairs = ((source, results.set_axis(source.index)) for source, results in pieces())
    first, found = next(pairs)
    pairs = chain([(first, found)], pairs)
    if (write := _TYPED_WRITERS.get(_format_name(path))) is None:
        with csv.results_writer(path, first, list(found.columns), alone) as add:
            for pair in pairs:
                add(*pair)
    elif alone:
        write(path, (_in_plain_types(results) for _, results in pairs))
    else:
        like = () if first.is_typed else _common_types(source for source, _ in pieces())
        write(path, (pd.concat([s.typed(like), _in_plain_types(r)], axis=1) for s, r in pairs))


def _common_types(pieces: Iterable[Table]) -> list[np.dtype[Any]]:
    """Return each column's type for a whole text file, or nothing if that is one piece."""
    rest = iter(pieces)
    first, second = next(rest), next(rest, None)
    if second is None:
        return []
    kinds = zip(
        *([t.kind for t in piece.typed().dtypes] for piece in chain([first, second], rest)),
        strict=True,
    )
    return [np.dtype(object if "O" in each else float if "f" in each else int) for each in kinds]


def write_values(path: Path, values: pd.DataFrame) -> None:
    """Write a table that has no source."""
    check_writable(path, len(values))
    if write := _TYPED_WRITERS.get(_format_name(path)):
        write(path, [_in_plain_types(values)])
    else:
        csv.write_values(path, values)


def _format_name(path: Path) -> str:
    row = format_of(path, TableFormat)
    return row.name if row else ""


def _in_plain_types(values: pd.DataFrame) -> pd.DataFrame:
    plain = {"category": object, "float32": float}
    return values.astype({name: plain.get(kind.name, kind) for name, kind in values.dtypes.items()})


def _read_conllu(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Leave out comments, and the lines of contractions and empty nodes, which have no tags."""
    cells = _tokens(path, lambda line: line.split("\t") if line.split()[0].isdigit() else None)
    if cells.shape[1] != 1 + len(_CONLLU):
        raise InputError(f"{path} is no CoNLL-U, whose lines have ten cells with tabs between.")
    cells.columns = ["sequence", *_CONLLU]
    tags = _CONLLU[2:]
    cells[tags] = cells[tags].replace("_", "")
    return _token_table(path, cells, "upos")


def _read_conll(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Take the first cell for the word and the last for the label."""

    def split(line: str) -> list[str] | None:
        cells = line.strip().split("\t" if "\t" in line else None)
        is_comment = line.startswith("# ") and (" = " in line or line.count(" ") > 4)
        return None if is_comment or cells[0] == "-DOCSTART-" else cells

    cells = _tokens(path, split)
    between = [f"column {number}" for number in range(2, cells.shape[1] - 1)]
    cells.columns = ["sequence", "word", *between, "label"][: cells.shape[1]]
    return _token_table(path, cells, "label")


def _tokens(path: Path, split: Callable[[str], list[str] | None]) -> pd.DataFrame:
    rows: dict[int, list[str]] = {}
    sentence, is_new, width = 0, True, 0
    for number, line in read_lines(path).values[LINE].items():
        if not line.strip():
            is_new = True
        elif cells := split(line):
            if len(cells) != (width := width or len(cells)):
                raise InputError(
                    f"{path}, line {number}: {len(cells)} cells, but the first token has {width}."
                )
            sentence, is_new = sentence + is_new, False
            rows[number] = [str(sentence), *cells]
    if not rows:
        raise InputError(f"{path} has no words. It needs a line for each word.")
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object)


def _token_table(path: Path, cells: pd.DataFrame, label: str) -> Table:
    roles = {"sequence": "sequence", "words": "word", "label": label}
    return Table(str(path), cells, roles=roles, has_features=False)
