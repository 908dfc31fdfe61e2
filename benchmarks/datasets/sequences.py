"""Tables of labeled sequences."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from benchmarks.datasets.facts import Facts
from benchmarks.datasets.protocol import Kind, Metric, Trait, Trial
from benchmarks.datasets.table_files import has_tables, table_path

SEQUENCE_COLUMN = "sequence"
WORD_COLUMN = "word"
GAZE_COLUMNS = ("x", "y")
REORDERED = "reordered"
_LABEL_COLUMN = "label"
_EXCERPT_ROWS = 3000


@dataclass(frozen=True)
class LabeledTable:
    """What a sequence method is fitted on. Each sequence's rows are in order; NaN is unlabeled."""

    table: pd.DataFrame
    labels: pd.Series
    order_column: str | None = None
    groups: np.ndarray | None = None

    def excerpt(self) -> Self:
        # Thinned, not cut short, so that it keeps several sequences and classes.
        rows = slice(None, None, max(1, len(self.table) // _EXCERPT_ROWS))
        table, labels = (
            part.iloc[rows].reset_index(drop=True) for part in (self.table, self.labels)
        )
        return replace(self, table=table, labels=labels, groups=None)

    def reordered(self, bouts: np.ndarray) -> tuple[pd.DataFrame, pd.Series]:
        """Put each sequence's ``bouts``, which are numbered from −1 or 0, in a random order."""
        turn = np.random.default_rng(0).random(bouts.max() + 2)[bouts]
        order = np.lexsort([turn, pd.factorize(self.table[SEQUENCE_COLUMN])[0]])
        table, labels = (
            part.iloc[order].reset_index(drop=True) for part in (self.table, self.labels)
        )
        if self.order_column is not None:
            table[self.order_column] = self.table[self.order_column].to_numpy()
        return table, labels


@dataclass(frozen=True)
class SequenceSet:
    """``train|test.csv[.gz]`` with the columns ``sequence``, features and ``label``."""

    name: str
    folder: Path
    facts: Facts
    kind: ClassVar[Kind] = "sequences"
    metric: ClassVar[Metric] = Metric("error %", higher_is_better=False)

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return has_tables(folder, {SEQUENCE_COLUMN, _LABEL_COLUMN})

    @property
    def traits(self) -> set[Trait]:
        return set()

    def read(self, *, for_peer: bool) -> list[Trial]:
        training, test = (self._read_split(split) for split in ("train", "test"))
        return [Trial(training, test.table, test.labels, len(test.table), self._changed(test))]

    def score(self, truth: pd.Series, predicted: np.ndarray) -> float:
        wrong = truth.to_numpy() != np.asarray(predicted)
        return 100 * float(wrong[truth.notna()].mean())

    def _changed(self, test: LabeledTable) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
        if not self.facts.scripted:
            return {}
        # Unlabeled rows make runs of their own.
        keys = np.c_[pd.factorize(test.table[SEQUENCE_COLUMN])[0], pd.factorize(test.labels)[0]]
        runs = np.r_[0, np.diff(keys, axis=0).any(axis=1).cumsum()]
        return {REORDERED: test.reordered(runs)}

    def _read_split(self, split: str) -> LabeledTable:
        table = pd.read_csv(table_path(self.folder, split), converters={WORD_COLUMN: str})
        order, group = self.facts.order_column, self.facts.group_column
        if order is not None:
            table = table.sort_values([SEQUENCE_COLUMN, order], ignore_index=True)
        labels = table.pop(_LABEL_COLUMN)
        groups = None if group is None else table.pop(group).to_numpy()
        return LabeledTable(table, labels, order, groups)


@dataclass(frozen=True)
class WordSet(SequenceSet):
    """A `SequenceSet` whose feature is the column ``word``."""

    kind: ClassVar[Kind] = "words"

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return has_tables(folder, {SEQUENCE_COLUMN, WORD_COLUMN, _LABEL_COLUMN})


@dataclass(frozen=True)
class GazeSet(SequenceSet):
    """A `SequenceSet` whose only features are the position, ``x`` and ``y``, at each ``time``."""

    kind: ClassVar[Kind] = "gaze"

    @staticmethod
    def recognizes(folder: Path) -> bool:
        columns = {SEQUENCE_COLUMN, "time", *GAZE_COLUMNS, _LABEL_COLUMN}
        return has_tables(folder, columns) and columns == set(
            pd.read_csv(table_path(folder, "train"), nrows=0)
        )
