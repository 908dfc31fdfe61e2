"""A word's spelling as categories, which say something even of a word that was never seen."""

from itertools import groupby
from unicodedata import category, normalize

import numpy as np
import pandas as pd

_SUFFIXES, _PREFIXES, _LONGEST = range(1, 6), range(1, 5), 10
ATTRIBUTES = (
    "as written",
    "lower case",
    "shape",
    "length",
    *(f"last {n}" for n in _SUFFIXES),
    *(f"first {n}" for n in _PREFIXES),
)


def word_attributes(words: pd.Series) -> pd.DataFrame:
    """Return a column of text for each of `ATTRIBUTES`. A missing word has none.

    >>> word_attributes(pd.Series(["McCoy's"])).loc[0, ["shape", "last 2"]].tolist()
    ["XxXx'x", "'s"]
    """
    codes, distinct = pd.factorize(words)
    rows = [*(_described(str(word)) for word in distinct), [None] * len(ATTRIBUTES)]
    return pd.DataFrame(np.array(rows, object)[codes], columns=ATTRIBUTES, dtype=object)


def _described(word: str) -> list[str]:
    word = normalize("NFC", word)
    lower = word.lower()
    return [
        word,
        lower,
        "".join(kind for kind, _ in groupby(map(_kind, word))),
        str(min(len(word), _LONGEST)),
        *(lower[-n:] for n in _SUFFIXES),
        *(lower[:n] for n in _PREFIXES),
    ]


def _kind(character: str) -> str:
    if character.isupper():
        return "X"
    return {"L": "x", "M": "x", "N": "d"}.get(category(character)[0], character)
