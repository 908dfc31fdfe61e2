"""Images or rows of features, each with any number of tags."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.datasets.facts import Facts
from benchmarks.datasets.image_files import read_image
from benchmarks.datasets.protocol import Kind, Metric, Trait, Trial
from benchmarks.datasets.table_files import has_tables, table_path

Items = list[np.ndarray] | np.ndarray  # Images, or rows of features.

_FILE_COLUMN = "file"
_TAGS_COLUMN = "tags"
_EXCERPT_ITEMS = 200


@dataclass(frozen=True)
class TaggedItems:
    """What a tagging method is fitted on. Tags are paths, such as ``chart/bar``."""

    items: Items
    tags: list[set[str]]

    def excerpt(self) -> Self:
        # Thinned, not cut short, since a table may be sorted by tag.
        rows = slice(None, None, max(1, len(self.tags) // _EXCERPT_ITEMS))
        return replace(self, items=self.items[rows], tags=self.tags[rows])


def with_ancestors(tag_sets: Iterable[set[str]]) -> list[set[str]]:
    return [
        {node for tag in tags for node in accumulate(tag.split("/"), "{}/{}".format)}
        for tags in tag_sets
    ]


def micro_f1(truth: list[set[str]], predicted: list[set[str]]) -> float:
    """Pool hits and misses over all items, tags and ancestors."""
    indicator = MultiLabelBinarizer().fit_transform(with_ancestors([*truth, *predicted]))
    actual, guessed = np.split(indicator, [len(truth)])
    return float(f1_score(actual.ravel(), guessed.ravel()))


@dataclass(frozen=True)
class TagSet:
    """``train|test.csv[.gz]`` with ``tags``, and features or a ``file`` in ``train|test/``."""

    name: str
    folder: Path
    facts: Facts
    kind: ClassVar[Kind] = "tags"
    metric: ClassVar[Metric] = Metric("micro-F1", higher_is_better=True)

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return has_tables(folder, {_TAGS_COLUMN})

    @property
    def traits(self) -> set[Trait]:
        return set() if self.has_images else {"tables"}

    @property
    def has_images(self) -> bool:
        return has_tables(self.folder, {_FILE_COLUMN})

    def read(self, *, for_peer: bool) -> list[Trial]:
        training, test = map(self.read_split, ("train", "test"))
        return [Trial(training, test.items, test.tags, len(test.tags))]

    def score(self, truth: list[set[str]], predicted: list[set[str]]) -> float:
        return micro_f1(truth, predicted)

    def read_split(self, split: str) -> TaggedItems:
        text_columns = dict.fromkeys((_FILE_COLUMN, _TAGS_COLUMN), str)
        table = pd.read_csv(table_path(self.folder, split), converters=text_columns)
        tags = [set(filter(None, text.split("|"))) for text in table.pop(_TAGS_COLUMN)]
        if _FILE_COLUMN not in table:
            return TaggedItems(table.to_numpy(float), tags)
        images = [read_image(self.folder / split / name)[0] for name in table[_FILE_COLUMN]]
        return TaggedItems(images, tags)
