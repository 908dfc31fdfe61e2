"""Sorts the rows of a table, or of a list of tables, into sequences, and reads their labels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.features import TextLines
from vicinal.features.tables import TableSchema, as_frame, column_of, word_attributes
from vicinal.settings import is_auto, number
from vicinal.spelling import Speller, is_among
from vicinal.stack.scene import UNLABELED, check_classes, is_labeled

GAP_STEPS = 10  # So many usual steps make a gap.
OTHER_RATE = 1.15  # the factor from which a rate counts as another
_RUN = 256  # steps, which show the rate at one place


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
        is_list = is_collection(X)
        given = list(X) if is_list else [X]
        frames = [as_frame(table) for table in given]
        for index, frame in enumerate(frames):
            if set(frame.columns) != set(frames[0].columns):
                raise InputError(f"Sequence {index} has other columns than sequence 0.")
        table = pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]
        if len(table) == 0:
            raise InputError("The table has no rows.")
        lengths = [len(frame) for frame in frames] if is_list else None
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
        """Sort the rows by the columns ``sequence`` and ``order``, as far as there are any."""
        numbers = self.sequence_numbers(sequence)
        if order is None:
            rows, positions, is_timed = np.argsort(numbers, kind="stable"), None, False
        else:
            column = ordering(self.table, order)
            offsets, is_timed = column - column.min(), column.dtype.kind in "Mm"
            positions = (offsets.dt.total_seconds() if is_timed else offsets).to_numpy(float)
            rows = np.lexsort([positions, numbers])
            positions = positions[rows]
        bounds = [0, *(np.flatnonzero(np.diff(numbers[rows])) + 1).tolist(), len(rows)]
        return Arrangement(rows, [slice(*pair) for pair in pairwise(bounds)], positions, is_timed)


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The rows in sorted ``order``, and the parts of that which are the ``sequences``.

    ``positions`` are the sorted values of any order column, in seconds if it ``is_timed``.
    """

    order: NDArray
    sequences: list[slice]
    positions: NDArray | None
    is_timed: bool

    @property
    def lengths(self) -> list[int]:
        return [each.stop - each.start for each in self.sequences]

    def steps(self) -> NDArray:
        """Return the steps of the order column within the sequences."""
        if self.positions is None:
            return np.ones(0)
        return np.concatenate([np.diff(self.positions[rows]) for rows in self.sequences])

    @cached_property
    def step(self) -> "TypicalStep":
        return typical_steps(self.steps())

    def stretches(self, max_gap: float) -> list[slice]:
        """Cut the sequences at their gaps."""
        if self.positions is None:
            return self.sequences
        after_gaps = np.flatnonzero(np.diff(self.positions) > max_gap) + 1
        starts = np.union1d([rows.start for rows in self.sequences], after_gaps).tolist()
        return [slice(*pair) for pair in pairwise([*starts, len(self.order)])]

    def largest_step(self, max_gap: Any, epoch: int = 1) -> float:
        """Read the setting ``max_gap``, for a model whose epochs have so many rows."""
        if is_auto(max_gap):
            median, mean = self.step
            return GAP_STEPS * (max(median, epoch * mean) if epoch > 1 else median)
        return inf if max_gap is None or max_gap == inf else self.distance("max_gap", max_gap)

    def distance(self, name: str, value: Any, of_signal: bool = False) -> float:
        """Read a setting in the order column's units, which for a signal may be plain seconds."""
        if isinstance(value, str | timedelta | np.timedelta64):
            value = self.seconds(name, value, of_signal)
        return number(name, value, 1e-300)

    def seconds(self, name: str, value: Any, of_signal: bool) -> float:
        """Read a duration. The plain numbers that order a signal are taken to be seconds."""
        if self.positions is None or not (self.is_timed or of_signal):
            raise InputError(f"{name} must be a number, since `order` holds no times: {value!r}.")
        try:
            seconds = pd.Timedelta(value).total_seconds()
        except ValueError:
            raise InputError(
                f"{name} must be a number or a duration such as '5min', not {value!r}."
            ) from None
        return number(name, seconds, 0)


class TypicalStep(NamedTuple):
    """The ``median`` step to a later row, and the ``mean`` step where there is no gap.

    They differ where a coarse clock gives many rows one time. Where the rate changes, the mean is
    that of most rows.
    """

    median: float
    mean: float


def typical_steps(steps: NDArray) -> TypicalStep:
    if not (steps > 0).any():
        return TypicalStep(1.0, 1.0)
    median = float(np.median(steps[steps > 0], overwrite_input=True))
    unbroken = steps[steps <= GAP_STEPS * median]
    mean, n_runs = float(unbroken.mean()), len(unbroken) // _RUN
    if n_runs > 2 and median < mean * _RUN / 16:  # A run spans many ticks of the clock.
        usual = np.median(unbroken[: n_runs * _RUN].reshape(n_runs, _RUN).mean(axis=1))
        mean = float(usual) if usual and not 1 / 1.05 < usual / mean < 1.05 else mean
    return TypicalStep(median, mean)


def labels_of_rows(rows: Rows, y: Any) -> NDArray:
    is_column = rows.lengths is None and np.asarray(y).ndim == 2
    return rows.per_row("y", column_or_1d(y, warn=True) if is_column else y)


def true_labels(rows: Rows, y: Any, model: Any) -> NDArray:
    """Return labels to score by. Where they or the classes are text, 1, 1.0 and "1" are one."""
    labels, classes = labels_of_rows(rows, y), model.classes_
    if markers := conventions_of(model).missing:
        column = pd.Series(labels, dtype=object)
        labels = column.mask(is_among(column, markers)).to_numpy()
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        return labels
    spelled = Speller(classes.tolist()).column(pd.Series(labels, dtype=object))
    return spelled.where(is_labeled(labels, model.ignore_label), None).to_numpy()


def encoded_labels(labels: NDArray, ignore_label: Any) -> tuple[NDArray, NDArray]:
    """Return each row's class code, or `UNLABELED`, and the sorted classes."""
    labeled = is_labeled(labels, ignore_label)
    given = labels[labeled]
    kind = pd.api.types.infer_dtype(given)
    if given.dtype == object and kind != "string":
        if kind.startswith("mixed") and kind != "mixed-integer-float":
            raise InputError("The labels mix text and numbers. Convert them all to text.")
        given = np.array(given.tolist())
    if given.dtype.kind == "f" and not all(map(float.is_integer, np.unique(given).tolist())):
        raise InputError("Unknown label type: continuous. Labels must be text or whole numbers.")
    codes = np.full(len(labels), UNLABELED, np.uint8)
    found, classes = pd.factorize(given, sort=True)
    check_classes(classes, "The labels")
    codes[labeled] = found
    return codes, classes.astype(given.dtype)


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


def _layout(lines: pd.Series) -> pd.DataFrame:
    return TextLines().transform(lines.astype(object).map(str, na_action="ignore"))


def _vector(values: Any) -> NDArray:
    """Make an array without turning NaN among text into "nan", or dropping a mask."""
    if np.ma.isMA(values):
        return np.array(values.tolist(), object)
    if isinstance(values, list | tuple) and any(isinstance(each, str) for each in values):
        return np.array(values, object)
    return np.asarray(values)
