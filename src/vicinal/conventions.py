"""What a model's training files said that their arrays don't, kept for reading the next files."""

from dataclasses import dataclass, field, replace
from typing import Any

from vicinal.archive.names import saved_as


@saved_as("conventions")
@dataclass(frozen=True)
class Conventions:
    """A mask's ``legend``, a table's ``columns`` by their roles, and its markers for ``missing``.

    A model that reads files ``as_stored`` is from the first release, which took no notice of their
    orientation, color space, scale or transparency.

    ``units`` are those of a table's columns. ``unmet_markers`` are usual markers for a missing
    value that no training value came near, so that they can only be that in a later file.

    ``stains`` are the parts of the names by which an image's files were joined.
    """

    legend: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    as_stored: bool = False
    units: dict[str, str] = field(default_factory=dict)
    unmet_markers: tuple[str, ...] = ()
    stains: tuple[str, ...] = ()


def conventions_of(model: Any) -> Conventions:
    """Return a fitted model's conventions. A baseline or a user's own estimator has none."""
    return getattr(model, "_conventions", Conventions())


def set_conventions(model: Any, **changes: Any) -> None:
    model._conventions = replace(conventions_of(model), **changes)
