"""Sorting the rows of a table, or of a list of tables, into sequences."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.features import TextLines
from vicinal.features.tables import TableSchema, as_frame, column_of
from vicinal.features.words import word_attributes


def is_collection(X: Any) -> bool:
    """Tell a list of sequences from a table that is written as a list of rows."""
    return isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) == 2


@dataclass(frozen=True, eq=False)
class Rows:
    """All rows as one ``table``. ``lengths`` are those of the list that it came from, if any."""

    table: pd.DataFrame
    named: bool
    lengths: list[int] | None

    @classmethod
    def of(cls, X: Any) -> "Rows":
        given = list(X) if is_collection(X) else [X]
        frames = [as_frame(table) for table in given]
        for index, frame in enumerate(frames):
            if set(frame.columns) != set(frames[0].columns):
                raise InputError(f"Sequence {index} has other columns than sequence 0.")
        table = pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]
        if len(table) == 0:
            raise InputError("The table has no rows.")
        lengths = [len(frame) for frame in frames] if is_collection(X) else None
        return cls(table, isinstance(given[0], pd.DataFrame), lengths)

    def as_in_training(self, columns: Sequence[Any], named: bool, estimator: str) -> "Rows":
        """Name the columns by position, unless both tables have names of their own."""
        if self.named and named:
            return self
        if self.table.shape[1] != len(columns):
            raise InputError(
                f"X has {self.table.shape[1]} features, but {estimator} is "
                f"expecting {len(columns)} features as input."
            )
        return Rows(self.table.set_axis(columns, axis=1), True, self.lengths)

    def with_attributes(self, text: Hashable | None, words: Hashable | None = None) -> "Rows":
        """Replace a column of raw lines by their layout, and one of words by their spelling."""
        table = self.table
        for name, describe in (text, _layout), (words, word_attributes):
            if name is not None:
                attributes = describe(column_of(table, name)).add_prefix(f"{name}: ")
                others = table.drop(columns=name).reset_index(drop=True)
                table = pd.concat([others, attributes.reset_index(drop=True)], axis=1)
        return Rows(table, self.named, self.lengths)

    def feature_schema(self, sequence: Hashable | None, order: Hashable | None) -> TableSchema:
        columns = [name for name in self.table.columns if name not in (sequence, order)]
        if not columns:
            raise InputError("The table has no feature columns, only its sequence and order.")
        return TableSchema.fit(self.table, columns, self.named)

    def group_numbers(self, groups: Any) -> NDArray:
        """Number each row's group."""
        numbers = pd.factorize(self.per_row("groups", groups, per_sequence=True))[0]
        if (numbers < 0).any():
            raise InputError("Some rows have no group. Give each one a group.")
        return numbers

    def per_row(self, name: str, values: Any, per_sequence: bool = False) -> NDArray:
        """Return one value per row from labels or the like, which are arranged as the rows are."""
        if self.lengths is None:
            joined = _vector(values)
        elif len(values) != len(self.lengths):
            raise InputError(f"{name} has {len(values)} entries for {len(self.lengths)} sequences.")
        else:
            pieces = []
            for index, (piece, length) in enumerate(zip(values, self.lengths, strict=True)):
                pieces.append(
                    _vector([piece] * length if per_sequence and np.ndim(piece) == 0 else piece)
                )
                if pieces[-1].shape != (length,):
                    raise InputError(
                        f"Sequence {index} has {length} rows, but its {name} has shape "
                        f"{pieces[-1].shape}."
                    )
            mixed = len({piece.dtype.kind in "OU" for piece in pieces}) > 1
            joined = np.concatenate(pieces, dtype=object if mixed else None)
        if joined.shape != (len(self.table),):
            raise InputError(
                f"{name} has shape {joined.shape}, but the table has {len(self.table)} rows. "
                "Give one value per row."
            )
        return joined

    def as_given(self, values: NDArray) -> Any:
        """Split one value per row into a list, if the rows came as one."""
        return values if self.lengths is None else np.split(values, np.cumsum(self.lengths)[:-1])

    def sequence_numbers(self, sequence: Hashable | None) -> NDArray:
        """Number each row's sequence, in the order of the sequences' names."""
        lengths = self.lengths or [len(self.table)]
        numbers = np.repeat(np.arange(len(lengths)), lengths)
        if sequence is None:
            return numbers
        codes, names = pd.factorize(complete(self.table, sequence), sort=True)
        return np.unique(numbers * len(names) + codes, return_inverse=True)[1]

    def arranged(self, sequence: Hashable | None, order: Hashable | None) -> "Arrangement":
        numbers = self.sequence_numbers(sequence)
        positions = None if order is None else _positions(self.table, order)
        rows = np.lexsort([numbers] if positions is None else [positions, numbers])
        bounds = [0, *(np.flatnonzero(np.diff(numbers[rows])) + 1).tolist(), len(rows)]
        sequences = [slice(*pair) for pair in pairwise(bounds)]
        return Arrangement(rows, sequences, None if positions is None else positions[rows])


class Arrangement(NamedTuple):
    """The rows in sorted ``order``, each sequence's part of that, and the order column's values."""

    order: NDArray
    sequences: list[slice]
    positions: NDArray | None


def _layout(lines: pd.Series) -> pd.DataFrame:
    return TextLines().transform(lines.astype(object).map(str, na_action="ignore"))


def _vector(values: Any) -> NDArray:
    """Make an array without turning NaN among text into "nan", or dropping a mask."""
    if np.ma.isMA(values):
        return np.array(values.tolist(), object)
    if isinstance(values, list | tuple) and any(isinstance(each, str) for each in values):
        return np.array(values, object)
    return np.asarray(values)


def complete(table: pd.DataFrame, name: Hashable) -> pd.Series:
    column = column_of(table, name)
    if column.isna().any():
        raise InputError(
            f"Column {name!r} is empty in row {int(column.isna().to_numpy().argmax()) + 1} of the "
            "data. Fill it in, or remove the row."
        )
    return column


def ordering(table: pd.DataFrame, order: Hashable) -> pd.Series:
    """Return the order column, which holds numbers or times."""
    column = complete(table, order).infer_objects()
    if column.dtype.kind not in "iufMm":
        raise InputError(
            f"The order column {order!r} holds text, such as {column.iloc[0]!r}. Convert it to "
            "numbers or dates."
        )
    return column


def _positions(table: pd.DataFrame, order: Hashable) -> NDArray:
    """Return the order column as numbers; times are in seconds."""
    column = ordering(table, order)
    if column.dtype.kind in "Mm":
        return (column - column.min()).dt.total_seconds().to_numpy()
    return (column - column.min()).to_numpy(float)
