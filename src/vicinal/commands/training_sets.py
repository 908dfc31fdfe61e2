"""Labeled files as they were read, with the model for them. Fitting and comparing start here."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from vicinal.conventions import Conventions


@dataclass(frozen=True)
class TrainingSet:
    """An unfitted ``model``, and the ``arguments`` of its fit by name.

    Attributes
    ----------
    source, labels : Path
        Where the user pointed for the samples, and for their labels.
    files : list of Path
        Every input, so that no output replaces one.
    names : list of str or None
        What to call each sample, where the data doesn't say.
    notes : list of str
        Remarks on how the input was read.
    naming : callable
        Returns a context in which the model's complaints name the file.
    conventions : Conventions
        What the model's file should remember of these files.
    """

    model: BaseEstimator
    arguments: dict[str, Any]
    source: Path
    labels: Path
    files: list[Path]
    names: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    naming: Callable[[], AbstractContextManager[None]] = nullcontext
    conventions: Conventions = field(default_factory=Conventions)

    def for_fit(self) -> dict[str, Any]:
        return self.arguments

    def for_comparison(self, cv: int | str) -> dict[str, Any]:
        return {**self.arguments, "names": self.names}
