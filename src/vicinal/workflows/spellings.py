"""Notes on categories that are probably one, spelled in several ways."""

from collections import defaultdict
from unicodedata import normalize

import pandas as pd

_MOST_SHOWN = 5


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
