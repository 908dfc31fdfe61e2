"""Find the sets in a folder."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets.facts import FACTS, Facts
from benchmarks.datasets.land import LandSet
from benchmarks.datasets.objects import ObjectSet, PaintedSet
from benchmarks.datasets.pixels import DenseSet, ScribbleSet
from benchmarks.datasets.points import PointSet
from benchmarks.datasets.protocol import Dataset
from benchmarks.datasets.sequences import GazeSet, SequenceSet, WordSet
from benchmarks.datasets.signals import SignalSet
from benchmarks.datasets.tags import TagSet
from benchmarks.datasets.tracks import TrackSet

_LAYOUTS = (
    PointSet,
    TrackSet,
    ObjectSet,
    DenseSet,
    ScribbleSet,
    LandSet,
    SignalSet,
    GazeSet,
    WordSet,
    SequenceSet,
    TagSet,
)


def find_sets(folder: Path, depth: int = 2) -> Iterator[Dataset]:
    """Yield the set that `folder` is, or else those up to `depth` levels below it."""
    for layout in _LAYOUTS:
        if layout.recognizes(folder):
            facts = FACTS.get(folder.name, Facts())
            yield layout(folder.name, folder, facts)
            if PaintedSet.recognizes(folder):
                yield PaintedSet(f"{folder.name}-painted", folder, facts)
            return
    if depth > 0:
        for child in sorted(filter(Path.is_dir, folder.iterdir())):
            yield from find_sets(child, depth - 1)
