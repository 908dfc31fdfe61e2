"""Plain text in UTF-8, as a table of its lines."""

from pathlib import Path

from vicinal.errors import InputError
from vicinal.formats.tables.table import Table
from vicinal.late import pd

LINE = "line"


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
