"""A table's columns as planes: numbers as they are, and categories as codes."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby
from typing import Any
from unicodedata import category, normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from vicinal.archive.names import saved_as
from vicinal.errors import InputError

UNSEEN = -1
_FEW_ROWS = 16
INDICATED = 32  # the commonest categories of a column get a plane each
_DIGIT = 250  # the others are told apart by the digits of their rank, each of which fits a byte
_SUFFIXES, _PREFIXES, _LONGEST = range(1, 6), range(1, 5), 10
_ATTRIBUTES = (
    "as written",
    "lower case",
    "shape",
    "length",
    *(f"last {n}" for n in _SUFFIXES),
    *(f"first {n}" for n in _PREFIXES),
)


def as_frame(table: Any) -> pd.DataFrame:
    """Take a data frame as it is, and a numeric array with NaN for its masked elements."""
    if isinstance(table, pd.DataFrame):
        return table
    if np.ma.isMA(table):
        table = np.ma.filled(table.astype(float), np.nan)
    return pd.DataFrame(check_array(table, ensure_all_finite=False, input_name="X"))


def column_of(table: pd.DataFrame, name: Hashable) -> pd.Series:
    matches = int(name in table.columns if table.columns.is_unique else sum(table.columns == name))
    if matches == 0:
        known = ", ".join(map(str, table.columns[:40]))
        raise InputError(
            f"There is no column {name!r}. Add or rename it. The columns are: {known}."
        )
    if matches > 1:
        raise InputError(f"There are {matches} columns called {name!r}. Rename all but one.")
    return table[name]


@saved_as("table")
@dataclass(frozen=True, eq=False)
class TableSchema:
    """The feature ``columns``, with each one's ``categories`` (commonest first) or None.

    If the training table was ``named``, a user's classifier gets data frames with those names.
    """

    columns: list[Any]
    categories: list[list[str] | None]
    named: bool

    def __post_init__(self) -> None:
        if len(self.columns) != len(self.categories):
            raise ValueError("its columns are inconsistent")

    @classmethod
    def fit(cls, table: pd.DataFrame, columns: Sequence[Any], named: bool) -> "TableSchema":
        categories: list[list[str] | None] = []
        for column in (column_of(table, name) for name in columns):
            if column.dtype.kind in "Mmc":
                raise InputError(
                    f"Column {column.name!r} holds {column.dtype}, which is no feature. Make it "
                    "the order column, convert it to numbers, or drop it."
                )
            if _is_numeric(column):
                categories.append(None)
            else:
                codes, distinct = pd.factorize(column)
                spelled = np.array([*map(_spelled, distinct), None], object)[codes]
                counts = pd.Series(spelled, dtype=object).value_counts().sort_index()
                categories.append(counts.sort_values(ascending=False, kind="stable").index.tolist())
        return cls(list(columns), categories, named)

    @property
    def is_numeric(self) -> NDArray:
        return np.array([known is None for known in self.categories], bool)

    def kinds(self) -> dict[str, str]:
        pairs = zip(self.columns, self.categories, strict=True)
        return {str(name): "numeric" if known is None else "categorical" for name, known in pairs}

    def values(self, table: pd.DataFrame, unseen: float = np.nan) -> NDArray:
        """Return (n_columns, n_rows) float32: NaN if missing, and ``unseen`` for a new category."""
        out = np.empty((len(self.columns), len(table)), np.float32)
        are_read = len(table) <= _FEW_ROWS and self._read_numbers(table, out)
        for row, name, known in zip(out, self.columns, self._codes, strict=True):
            if known is None and are_read:
                continue
            column = column_of(table, name)
            if known is None:
                row[:] = _as_numbers(column)
            else:
                found, distinct = pd.factorize(column)
                codes = [known.get(_spelled(value), unseen) for value in distinct]
                row[:] = np.array([*codes, np.nan])[found]
        return out

    def _read_numbers(self, table: pd.DataFrame, out: NDArray) -> bool:
        """Fill in all numeric columns at once, since pandas takes long to hand out each."""
        places = {name: place for place, name in enumerate(table.columns.tolist())}
        with suppress(KeyError, TypeError, ValueError), np.errstate(over="ignore"):
            wanted = [places[name] for name in compress(self.columns, self.is_numeric)]
            values = table.to_numpy(object)[:, wanted].T.astype(np.float32)
            out[self.is_numeric] = np.where(np.isinf(values), np.nan, values)
            return len(places) == table.shape[1]
        return False

    @cached_property
    def _codes(self) -> list[dict[str, int] | None]:
        return [
            None if known is None else {text: code for code, text in enumerate(known)}
            for known in self.categories
        ]

    def recoded(self, values: NDArray) -> NDArray:
        """Return planes (n, n_rows) on which thresholds can single out any category."""
        planes = [values[:0]]
        for codes, categories in zip(values, self.categories, strict=True):
            count = len(categories or ())
            if count > 2:
                planes.append(codes == np.arange(min(count, INDICATED))[:, None])
            if count > _DIGIT:
                planes.append(np.stack([codes % _DIGIT, codes // _DIGIT % _DIGIT]))
        return np.concatenate(planes, dtype=np.float32)

    def __call__(self, matrix: NDArray) -> pd.DataFrame:
        """Present taps (n, n_taps), which start with the table's own columns, as a data frame."""
        added = [f"context_{i}" for i in range(matrix.shape[1] - len(self.columns))]
        frame = pd.DataFrame(matrix, columns=[*map(str, self.columns), *added])
        for position, categories in enumerate(self.categories):
            if categories is not None:
                codes = np.nan_to_num(matrix[:, position], nan=-1).astype(int)
                frame.isetitem(position, pd.Categorical.from_codes(codes, categories))
        return frame


def _spelled(value: Any) -> str:
    """Spell a value so that 7, 7.0 and "7" are one category."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _is_numeric(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty")
    return pd.api.types.infer_dtype(column) in kinds


def _as_numbers(column: pd.Series) -> NDArray:
    numbers = column
    if column.dtype.kind not in "biuf":
        numbers = pd.to_numeric(column, errors="coerce")
        if (wrong := (numbers.isna() & column.notna()).to_numpy()).any():
            raise InputError(
                f"Column {column.name!r} was numeric in training, but here it holds "
                f"{column.iloc[wrong.argmax()]!r}. Correct that, or leave the cell empty."
            )
    with np.errstate(over="ignore"):
        values = numbers.to_numpy(np.float32, na_value=np.nan)
    return np.where(np.isinf(values), np.float32(np.nan), values)


def word_attributes(words: pd.Series) -> pd.DataFrame:
    """Return a column of text for each attribute of a word's spelling. A missing word has none.

    >>> word_attributes(pd.Series(["McCoy's"])).loc[0, ["shape", "last 2"]].tolist()
    ["XxXx'x", "'s"]
    """
    codes, distinct = pd.factorize(words)
    rows = [*(_spelling_of(str(word)) for word in distinct), [None] * len(_ATTRIBUTES)]
    return pd.DataFrame(np.array(rows, object)[codes], columns=_ATTRIBUTES, dtype=object)


def _spelling_of(word: str) -> list[str]:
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
