"""Find a set's tables."""

from pathlib import Path

import pandas as pd


def table_path(folder: Path, split: str) -> Path:
    plain = folder / f"{split}.csv"
    return plain if plain.is_file() else folder / f"{split}.csv.gz"


def has_tables(folder: Path, columns: set[str]) -> bool:
    """Return whether both splits have a table with these columns."""
    paths = [table_path(folder, split) for split in ("train", "test")]
    return all(path.is_file() and columns <= set(pd.read_csv(path, nrows=0)) for path in paths)
