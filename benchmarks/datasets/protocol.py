"""What the runner needs from a set, whatever its layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

Kind = Literal["pixels", "objects", "sequences", "signals", "words", "tags"]
Trait = Literal["volumes", "scribbles", "tables"]


class Training(Protocol):
    """Labeled inputs, in memory."""

    def excerpt(self) -> Self:
        """Return a small part with the same types, to warm a method up on."""


@dataclass(frozen=True)
class Trial:
    """One fit, and the held-out inputs that it is scored on."""

    training: Training
    inputs: Any
    truth: Any
    n_elements: int


@dataclass(frozen=True)
class Metric:
    """A score's name and direction."""

    name: str
    higher_is_better: bool


class Dataset(Protocol):
    """A set on disk. Its score is the mean over its trials."""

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
