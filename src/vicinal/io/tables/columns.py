"""Which of a table's columns are features, and the checks of their values and of the labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.conventions import Conventions
from vicinal.errors import InputError, listed
from vicinal.features.tables import TableSchema
from vicinal.io.tables.instruments import converted
from vicinal.io.tables.table import Table
from vicinal.spelling import is_among

PREDICTED = "predicted"
_COUNTER_NAME = re.compile(r"(row|record|sample|line)?[ _.]?(id|idx|index|no|nr|number)?|#", re.I)
_FEWEST_COUNTED = 8
_MOST_SHOWN = 5
_CLIPPED = "-32768"  # also the lowest reading of a 16-bit sensor
_NUMBER_MARKERS = ("-999.25", "-999", "-999.9", "-999.99", "-9999", "-99999", "-999999", _CLIPPED)
_TEXT_MARKERS = ("NaN", "nan", "#N/A", "<NA>")
MARKERS = (*_NUMBER_MARKERS, *_TEXT_MARKERS)


def feature_names(table: Table, taken: Collection[str | None]) -> list[str]:
    """Return the columns that are neither ``taken`` for another role nor a stored index."""
    index = table.index_columns
    return [name for name in table.columns if name not in taken and name not in index]


def title_notes(table: Table) -> list[str]:
    if not (lines := table.lines_above):
        return []
    return [f"Left out above the header: line{'s' * (len(lines) > 1)} {listed(lines)}."]


def column_notes(table: Table, taken: Collection[str | None], counters: Sequence[str]) -> list[str]:
    """Say which columns are no features."""
    notes = []
    if len(table.columns) < len(table.header):
        notes.append("Columns without a name are left out.")
    if index := [repr(name) for name in table.index_columns if name not in taken]:
        notes.append(f"Left out as a data frame's index: {listed(index)}.")
    if counters:
        notes.append(f"Left out for only counting the rows: {listed(list(map(repr, counters)))}.")
    return notes


def row_counters(features: pd.DataFrame, sequences: Sequence[NDArray] = ()) -> list[str]:
    """Return the features that only number the rows, or keep time in each of the ``sequences``.

    They would let a model learn when each label came in training.
    """
    return [
        name
        for name, column in features.select_dtypes("number").items()
        if len(column) >= _FEWEST_COUNTED
        and (_is_counter(name, column.to_numpy()) or _is_clock(column.to_numpy(), sequences))
    ]


def _is_counter(name: str, values: NDArray) -> bool:
    """Rows may have been removed or shuffled since they were numbered."""
    if (values != values.round()).any():
        return False
    steps, is_unique = np.diff(values), pd.Index(values).is_unique
    counts = bool((np.abs(steps) == 1).mean() > 0.5)
    if _COUNTER_NAME.fullmatch(name):
        return bool(is_unique or (steps == 1).mean() > 0.5)
    is_in_order = (steps > 0).all() or (steps < 0).all()
    is_shuffled = is_unique and values.min() in (0, 1) and np.ptp(values) == len(values) - 1
    return bool((is_in_order and counts) or is_shuffled)


def _is_clock(values: NDArray, sequences: Sequence[NDArray]) -> bool:
    """In a sequence as short as a word, the position is a fair feature."""
    if not sequences or len(values) < 20 * len(sequences):
        return False
    steps = np.concatenate([np.diff(values[rows]) for rows in sequences])
    usual = np.median(steps)
    return bool(
        usual and (steps / usual > 0).all() and np.isclose(steps, usual, 0.05, 0).mean() > 0.9
    )


def known_features(
    table: Table, schema: TableSchema, names: Collection[str], conventions: Conventions
) -> pd.DataFrame:
    """Read these of a model's columns as the numbers or the categories that it knows."""
    categories = dict(zip(map(str, schema.columns), schema.categories, strict=True))
    markers = list(map(float, conventions.unmet_markers))

    def numbers(name: str) -> pd.Series:
        values = table.numbers(name)
        if (is_marker := np.isin(values.to_numpy(), markers)).any():
            values = values.mask(is_marker)
        return converted(table, values, conventions.units.get(name))

    return pd.DataFrame(
        {
            name: numbers(name) if (known := categories[name]) is None else table.text(name, known)
            for name in names
        },
        copy=False,
    )


def check_unpredicted(table: Table) -> None:
    if PREDICTED in table.columns:
        raise InputError(f"{table.name} already has a column {PREDICTED!r}. Rename or remove it.")


def spelling_notes(columns: pd.DataFrame) -> list[str]:
    """Name the values of text columns that differ only in case, Unicode form or a final period.

    >>> spelling_notes(pd.DataFrame({"soil": ["sand", "Sand.", "clay", None], "depth": 1.0}))
    ["Column 'soil' has 'sand' and 'Sand.', which count as different. ..."]
    """
    return [
        f"Column {name!r} has {' and '.join(map(ascii, alike))}, which count as different. "
        "If they are one, spell them alike."
        for name, column in columns.items()
        for alike in _alike(column.unique())[:_MOST_SHOWN]
    ]


def _alike(values: Iterable[object]) -> list[list[str]]:
    spellings = defaultdict(list)
    for value in values:
        if isinstance(value, str):
            spellings[normalize("NFKC", value).casefold().rstrip(".")].append(value)
    return [alike for alike in spellings.values() if len(alike) > 1]


def check_classes(source: Path | str, classes: Iterable[object]) -> None:
    """Refuse what is probably no class of its own. In short codes, case may be meant.

    If None is among them, the table leaves its missing labels empty, so that NA is a class.
    """
    classes = list(classes)
    marker = next((each for each in ("NA", "N/A", "n/a") if each in classes), None)
    if marker and None not in classes:
        raise InputError(
            f"{source} has the label {marker!r}. If that means unlabeled, give --missing {marker}. "
            "If it is a class, rename it."
        )
    for alike in _alike(classes):
        if len(alike[0]) > 2:
            raise InputError(
                f"{source} has the labels {' and '.join(map(ascii, alike))}. Spell them alike if "
                "they are one class, or else give them names that differ more."
            )


def markers_in(columns: Iterable[pd.Series], labels: pd.Series) -> tuple[str, ...]:
    """Return the usual markers for a missing value that the features or labels hold.

    >>> markers_in([pd.Series([80.5, -999.25]), pd.Series([-998.0, -999])], pd.Series(["#N/A"]))
    ('-999.25', '#N/A')
    """
    found: set[str] = set()
    for column in columns:
        if column.dtype.kind == "f":
            found.update(each for each in _NUMBER_MARKERS if _stands_out(column.to_numpy(), each))
    distinct = labels.dropna().drop_duplicates()
    return tuple(each for each in MARKERS if each in found or is_among(distinct, [each]).any())


def _stands_out(values: np.ndarray, marker: str) -> bool:
    """A marker lies far from a sensor's readings, or is much commoner than those around it."""
    count = np.count_nonzero(np.isin(values, [float(marker), float(np.float32(marker))]))
    if not count:
        return False
    near = _near(values, marker)
    if not len(near):
        return True
    return marker != _CLIPPED and count >= 5 * np.unique(near, return_counts=True)[1].max()


def _near(values: np.ndarray, marker: str) -> np.ndarray:
    near = values[np.abs(values - float(marker)) < -float(marker) / 2]
    return near[~np.isin(near.astype(np.float32), np.array(_NUMBER_MARKERS, np.float32))]


def unmet_markers(columns: Iterable[pd.Series]) -> tuple[str, ...]:
    """Return the usual markers that lie far below all the features' values."""
    lowest = np.nanmin([0, *(column.min() for column in columns if column.dtype.kind == "f")])
    return tuple(each for each in _NUMBER_MARKERS if float(each) < 2 * lowest)
