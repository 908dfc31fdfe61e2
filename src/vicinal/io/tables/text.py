"""Text in UTF-8: as a table of its lines, or as CoNLL's tokens."""

from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from vicinal.errors import InputError
from vicinal.io.tables.table import Table

LINE = "line"
_UNIVERSAL = ["id", "word", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]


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


def read_conllu(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Leave out comments, and the lines of contractions and empty nodes, which have no tags."""
    cells = _tokens(path, lambda line: line.split("\t") if line.split()[0].isdigit() else None)
    if cells.shape[1] != 1 + len(_UNIVERSAL):
        raise InputError(f"{path} is no CoNLL-U, whose lines have ten cells with tabs between.")
    cells.columns = ["sequence", *_UNIVERSAL]
    tags = _UNIVERSAL[2:]
    cells[tags] = cells[tags].replace("_", "")
    return _table(path, cells, "upos")


def read_conll(path: Path, wanted: Collection[str], holds_lines: bool) -> Table:
    """Take the first cell for the word and the last for the label."""

    def split(line: str) -> list[str] | None:
        cells = line.strip().split("\t" if "\t" in line else None)
        is_comment = line.startswith("# ") and (" = " in line or line.count(" ") > 4)
        return None if is_comment or cells[0] == "-DOCSTART-" else cells

    cells = _tokens(path, split)
    between = [f"column {number}" for number in range(2, cells.shape[1] - 1)]
    cells.columns = ["sequence", "word", *between, "label"][: cells.shape[1]]
    return _table(path, cells, "label")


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
        raise InputError(f"{path} has no tokens.")
    return pd.DataFrame(list(rows.values()), list(rows), dtype=object)


def _table(path: Path, cells: pd.DataFrame, label: str) -> Table:
    roles = {"sequence": "sequence", "words": "word", "label": label}
    return Table(str(path), cells, roles=roles, has_features=False)
