"""Notes on categories that are probably one, and on values that probably mean missing."""

from collections import defaultdict
from unicodedata import normalize

import pandas as pd

from vicinal.spelling import is_among
from vicinal.workflows.messages import listed

_MOST_SHOWN = 5
_USUAL_MARKERS = ("-999.25", "-999", "-9999", "-99999", "-32768", "NA", "NaN", "nan", "#N/A")


def spelling_notes(columns: pd.DataFrame) -> list[str]:
    """Name the values of text columns that differ only in case, Unicode form or a final period.

    >>> spelling_notes(pd.DataFrame({"soil": ["sand", "Sand.", "clay", None], "depth": 1.0}))
    ["Column 'soil' has 'sand' and 'Sand.', which count as different. ..."]
    """
    notes = []
    for name, column in columns.items():
        spellings = defaultdict(list)
        for value in column.unique():
            if isinstance(value, str):
                spellings[normalize("NFKC", value).casefold().rstrip(".")].append(value)
        notes += [
            f"Column {name!r} has {' and '.join(map(ascii, alike))}, which count as different. "
            "If they are one, spell them alike."
            for alike in spellings.values()
            if len(alike) > 1
        ][:_MOST_SHOWN]
    return notes


def marker_notes(columns: pd.DataFrame) -> list[str]:
    """Name the values that loggers and R write where there is none.

    >>> marker_notes(pd.DataFrame({"gamma": [80.5, -999.25], "rock": ["sand", "-999.2500"]}))
    ["-999.25 counts as a value in 'gamma', 'rock'. If it means missing, give --missing -999.25."]
    """
    found = defaultdict(list)
    for name, column in columns.items():
        values = column.dropna().drop_duplicates()
        if values.dtype.kind == "f":  # A marker stands apart from a sensor's readings.
            values = values[~((values + 1).isin(values) | (values - 1).isin(values)).to_numpy()]
        values = values[is_among(values, _USUAL_MARKERS)]
        for marker in _USUAL_MARKERS if len(values) else ():
            if is_among(values, [marker]).any():
                found[marker].append(repr(name))
    return [
        f"{marker} counts as a value in {listed(names)}. If it means missing, give --missing "
        f"{marker}."
        for marker, names in found.items()
    ]
