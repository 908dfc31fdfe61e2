"""Which cells of a table are one value, though programs spell it differently."""

import re
from ast import literal_eval
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

# Codes such as 007 and 1E3 are no numbers.
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+][0-9]{2})?")
_LONG_FRACTION = re.compile(r"-?(?:0|[1-9][0-9]{0,6})\.[0-9]{9,}[1-9]")
_BYTES = re.compile(r"""b'(?:[^'\\]|\\[xtnr'\\])*'|b"(?:[^"\\]|\\[xtnr\\])*\"""")


class Speller:
    """Spells a label or category as the ``known`` one that means the same, or else plainly.

    >>> list(map(Speller(), ["1.0", "2.000e+01", "1.10", "007"]))
    ['1', '20', '1.10', '007']
    >>> list(map(Speller(["1.0", "2.5", "True", 7]), ["1", "2.50", "TRUE", "7.0"]))
    ['1.0', '2.5', 'True', 7]
    """

    def __init__(self, known: Iterable[Any] = ()) -> None:
        self._exact = {str(each): each for each in known}
        self._alike = {_meaning(text): each for text, each in reversed(self._exact.items())}

    def __call__(self, value: Any) -> Any:
        text = str(value)
        if text in self._exact:
            return self._exact[text]
        meaning = _meaning(text)
        if meaning in self._alike:
            return self._alike[meaning]
        # Fractions keep their zeros: 1.1 and 1.10 may be the first and the tenth run.
        if isinstance(meaning, Decimal) and meaning == int(meaning):
            return str(int(meaning))
        return _composed(_narrowed(text))

    def column(self, values: pd.Series) -> pd.Series:
        """Spell each value. Missing ones become None."""
        codes, distinct = pd.factorize(values)
        spelled = np.array([*map(self, distinct), None], object)[codes]
        return pd.Series(spelled, values.index, object, values.name)


def path_speller(known: Iterable[str]) -> Callable[[str], str]:
    """Return what spells each step of some tags as it is in the ``known`` paths.

    >>> path_speller(["1/2.0"])("1.0/2|3.0")
    '1/2.0|3'
    """
    spell = Speller(step for path in known for step in path.split("/"))
    return partial(re.sub, r"[^|/]+", lambda step: spell(step[0].strip()) or " ")


def _meaning(text: str) -> Hashable:
    if _BYTES.fullmatch(text):  # as pandas writes bytes, and as the first release learned them
        with suppress(SyntaxError, ValueError):
            text = literal_eval(text).decode()
    if _NUMBER.fullmatch(text):
        return Decimal(_narrowed(text))
    return text.lower() if text.lower() in ("true", "false") else _composed(text)


def _narrowed(text: str) -> str:
    """Drop the digits that a number of single precision gains when it is printed as a double."""
    if _LONG_FRACTION.fullmatch(text) and float(single := np.float32(text)) == float(text):
        return np.format_float_positional(single, trim="-")
    return text


def _composed(text: str) -> str:
    """Undo differences that nobody can see."""
    return normalize("NFC", text).replace("\xa0", " ")


def is_among(values: pd.Series, markers: Collection[str]) -> pd.Series:
    """Tell which values are one of the ``markers`` for a missing value, as text or as a number."""
    numbers = pd.to_numeric(pd.Series(list(markers), dtype=object), errors="coerce").dropna()
    with np.errstate(over="ignore"):  # A column of single precision holds a rounded marker.
        rounded = numbers.to_numpy(np.float32).astype(float)
    found = pd.Series(False, values.index)
    if len(numbers):
        found |= pd.to_numeric(values, errors="coerce").astype(float).isin([*numbers, *rounded])
    if values.dtype.kind not in "iuf":  # As text too, since pandas 2 misreads the 16th digit.
        found |= values.isin([*markers, *map(str, rounded)])
    return found


def without_markers(
    X: pd.DataFrame, markers: Collection[str], features: Collection[Any]
) -> pd.DataFrame:
    """Return a data frame whose ``features`` are missing where they held one of the ``markers``."""
    if not markers:
        return X
    X = X.copy()
    for position, name in enumerate(X.columns):
        if name in features:
            column = X.iloc[:, position]
            X.isetitem(position, column.mask(is_among(column, markers).to_numpy(bool)))
    return X
