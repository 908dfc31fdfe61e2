"""Raw recordings, with their labels as intervals."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from benchmarks.datasets.protocol import Kind
from benchmarks.datasets.sequences import SEQUENCE_COLUMN, LabeledTable, SequenceSet
from benchmarks.datasets.table_files import has_tables, table_path

TIME_COLUMN = "time"


@dataclass(frozen=True)
class SignalSet(SequenceSet):
    """``train|test.csv[.gz]`` with ``sequence``, ``time`` and channels, and ``*-intervals.csv``.

    If it is ``shuffled``, each test recording's bouts come in a random order.
    """

    shuffled: bool = False
    kind: ClassVar[Kind] = "signals"

    @staticmethod
    def recognizes(folder: Path) -> bool:
        has_intervals = (folder / "train-intervals.csv").is_file()
        return has_intervals and has_tables(folder, {SEQUENCE_COLUMN, TIME_COLUMN})

    def out_of_order(self) -> Self:
        return replace(self, name=f"{self.name}-shuffled", shuffled=True)

    def _read_split(self, split: str) -> LabeledTable:
        table = pd.read_csv(table_path(self.folder, split))
        labels, bouts = pd.Series(None, table.index, object), np.full(len(table), -1)
        for row in pd.read_csv(self.folder / f"{split}-intervals.csv").itertuples():
            later = (table[SEQUENCE_COLUMN] == row.sequence) & (table[TIME_COLUMN] >= row.start)
            labels[later & (table[TIME_COLUMN] < row.end)] = row.label
            bouts[later] = row.Index  # with the unlabeled rows that follow it
        if self.shuffled and split == "test":
            turn = np.random.default_rng(0).random(bouts.max() + 2)[bouts]
            order = np.lexsort([turn, pd.factorize(table[SEQUENCE_COLUMN])[0]])
            table = table.iloc[order].assign(**{TIME_COLUMN: table[TIME_COLUMN].to_numpy()})
            table, labels = table.reset_index(drop=True), labels[order].reset_index(drop=True)
        return LabeledTable(table, labels, TIME_COLUMN)
