"""Categories that are probably one, and values that mean missing."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from vicinal.errors import InputError
from vicinal.spelling import is_among

_MOST_SHOWN = 5
_CLIPPED = "-32768"  # also the lowest reading of a 16-bit sensor
_NUMBER_MARKERS = ("-999.25", "-999", "-999.9", "-999.99", "-9999", "-99999", "-999999", _CLIPPED)
_TEXT_MARKERS = ("NaN", "nan", "#N/A", "<NA>")
MARKERS = (*_NUMBER_MARKERS, *_TEXT_MARKERS)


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
