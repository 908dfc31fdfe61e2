"""Films of numbered objects, and the links between their time points."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import tifffile

from benchmarks.datasets.facts import Facts
from benchmarks.datasets.protocol import Kind, Metric, Trait, Trial

DIVISIONS = "divisions"
Links = set[tuple[int, ...]]  # a time and an object, and the next time and object


@dataclass(frozen=True)
class Film:
    """``objects`` (n_times, y, x), numbered anew in each time point, and their true ``links``."""

    objects: np.ndarray
    links: Links

    def excerpt(self) -> Self:
        return type(self)(self.objects[:3], {link for link in self.links if link[2] < 3})


def f1(truth: set[Any], predicted: set[Any]) -> float:
    return 2 * len(truth & predicted) / (len(truth) + len(predicted)) if truth | predicted else 1.0


def divisions(links: Links) -> set[Any]:
    """Return each mother with her daughters."""
    daughters = defaultdict(set)
    for link in links:
        daughters[link[:2]].add(link[2:])
    return {(mother, frozenset(own)) for mother, own in daughters.items() if len(own) > 1}


def links_of(table: pd.DataFrame) -> Links:
    """Read a table of ``time``, ``object``, ``track`` and ``parent``."""
    links: Links = set()
    last: dict[int, tuple[int, int]] = {}
    rows = table.sort_values("time")[["time", "object", "track", "parent"]].to_numpy(int)
    for time, number, track, parent in rows.tolist():
        if before := last.get(track) or last.get(parent):
            links.add((*before, time, number))
        last[track] = time, number
    return links


@dataclass(frozen=True)
class TrackSet:
    """``train|test/objects.tif`` and ``links.csv``."""

    name: str
    folder: Path
    facts: Facts
    kind: ClassVar[Kind] = "tracks"
    metric: ClassVar[Metric] = Metric("F1 of links", higher_is_better=True)
    traits: ClassVar[set[Trait]] = set()

    @staticmethod
    def recognizes(folder: Path) -> bool:
        return (folder / "train" / "links.csv").is_file()

    def read(self, *, for_peer: bool) -> list[Trial]:
        test = self._read("test")
        return [Trial(self._read("train"), test.objects, test.links, test.objects.size)]

    def score(self, truth: Links, predicted: Links) -> float:
        return f1(truth, predicted)

    def other_scores(self, truth: Links, predicted: Links) -> dict[str, float]:
        return {DIVISIONS: f1(divisions(truth), divisions(predicted))}

    def _read(self, split: str) -> Film:
        links = pd.read_csv(self.folder / split / "links.csv")
        rows = links[["time", "object", "next_time", "next_object"]].to_numpy().tolist()
        return Film(tifffile.imread(self.folder / split / "objects.tif"), {*map(tuple, rows)})
