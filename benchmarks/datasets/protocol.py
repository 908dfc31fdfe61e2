"""What the runner needs from a set, whatever its layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, Self

Kind = Literal[
    "pixels",
    "objects",
    "painted",
    "points",
    "tracks",
    "land",
    "sequences",
    "signals",
    "gaze",
    "words",
    "tags",
]
Trait = Literal["volumes", "scribbles", "tables"]


class Training(Protocol):
    """Labeled inputs, in memory."""

    def excerpt(self) -> Self:
        """Return a small part with the same types, to warm a method up on."""


@dataclass(frozen=True)
class Trial:
    """One fit, and the held-out inputs that it is scored on.

    ``changed`` holds other inputs and their truth, by the name of what was done to them. Only a set
    of one trial has any.
    """

    training: Training
    inputs: Any
    truth: Any
    n_elements: int
    changed: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Metric:
    """A score's name and direction."""

    name: str
    higher_is_better: bool


class Dataset(Protocol):
    """A set on disk. Its score is the mean over its trials.

    One of a single trial may also have ``other_scores``, which is like `score` but gives a dict.
    """

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> Kind: ...

    @property
    def metric(self) -> Metric: ...

    @property
    def traits(self) -> set[Trait]:
        """What rules some methods out."""

    def read(self, *, for_peer: bool) -> Sequence[Trial]:
        """Read every file, so that no timing includes the disk."""

    def score(self, truth: Any, predicted: Any) -> float:
        """Score one trial."""
