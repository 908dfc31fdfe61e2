"""The experiments by name."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.thesis import classes, contexts, features, parts, shifting
from benchmarks.thesis.findings import Findings


class Experiment(NamedTuple):
    """A function that yields tables, and the sets that it takes."""

    run: Callable[..., Iterator[Findings]]
    sets: tuple[str, ...]


EXPERIMENTS = {
    "contexts": Experiment(contexts.run, ("email", "horses")),
    "sweep": Experiment(contexts.sweep, ("email",)),
    "features": Experiment(features.run, ("horses",)),
    "classes": Experiment(classes.run, ("facades", "chest")),
    "shifting": Experiment(shifting.run, ("horses",)),
    "parts": Experiment(parts.run, ("people",)),
}
