"""Raw recordings, with their labels as intervals."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from benchmarks.datasets.protocol import Kind
from benchmarks.datasets.sequences import SEQUENCE_COLUMN, LabeledTable, SequenceSet
from benchmarks.datasets.table_files import has_tables, table_path

TIME_COLUMN = "time"
SHUFFLED = "shuffled"


@dataclass(frozen=True)
class SignalSet(SequenceSet):
    """``train|test.csv[.gz]`` with ``sequence``, ``time`` and channels, and ``*-intervals.csv``.

    It is also scored with each test recording's bouts in a random order.
    """

    kind: ClassVar[Kind] = "signals"

    @staticmethod
    def recognizes(folder: Path) -> bool:
        has_intervals = (folder / "train-intervals.csv").is_file()
        return has_intervals and has_tables(folder, {SEQUENCE_COLUMN, TIME_COLUMN})

    def _changed(self, test: LabeledTable) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
        return {SHUFFLED: test.reordered(self._intervals(test.table, "test")[1])}

    def _read_split(self, split: str) -> LabeledTable:
        table = pd.read_csv(table_path(self.folder, split))
        return LabeledTable(table, self._intervals(table, split)[0], TIME_COLUMN)

    def _intervals(self, table: pd.DataFrame, split: str) -> tuple[pd.Series, np.ndarray]:
        """Return each row's label, and the number of its bout."""
        labels, bouts = pd.Series(None, table.index, object), np.full(len(table), -1)
        for row in pd.read_csv(self.folder / f"{split}-intervals.csv").itertuples():
            later = (table[SEQUENCE_COLUMN] == row.sequence) & (table[TIME_COLUMN] >= row.start)
            labels[later & (table[TIME_COLUMN] < row.end)] = row.label
            bouts[later] = row.Index  # with the unlabeled rows that follow it
        return labels, bouts
