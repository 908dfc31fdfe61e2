"""Find the sets in a folder."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets.facts import FACTS, Facts
from benchmarks.datasets.objects import ObjectSet
from benchmarks.datasets.pixels import DenseSet, ScribbleSet
from benchmarks.datasets.protocol import Dataset
from benchmarks.datasets.sequences import SequenceSet, WordSet
from benchmarks.datasets.signals import SignalSet
from benchmarks.datasets.tags import TagSet

_LAYOUTS = (ObjectSet, DenseSet, ScribbleSet, SignalSet, WordSet, SequenceSet, TagSet)


def find_sets(folder: Path, depth: int = 2) -> Iterator[Dataset]:
    """Yield the set that `folder` is, or else those up to `depth` levels below it."""
    for layout in _LAYOUTS:
        if layout.recognizes(folder):
            found = layout(folder.name, folder, FACTS.get(folder.name, Facts()))
            yield from (found, found.out_of_order()) if layout is SignalSet else (found,)
            return
    if depth > 0:
        for child in sorted(filter(Path.is_dir, folder.iterdir())):
            yield from find_sets(child, depth - 1)
