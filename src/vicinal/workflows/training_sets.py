"""Labeled files as they were read, with the model for them. Fitting and comparing start here."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vicinal.labeling import PixelLabeler, SequenceLabeler
from vicinal.tagging import Tagger
from vicinal.workflows.pixels.labeled_images import LabeledImages
from vicinal.workflows.pixels.polygon_labels import Drawing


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
    columns : dict
        The table's ``label`` and ``file`` columns, which a tagger's file remembers.
    labeled : LabeledImages or None
        For pixels, the images with their masks' legend, and with their polygons if any.
    missing : tuple of str
        What stood for an empty cell in the table, which the model's file remembers.
    """

    model: PixelLabeler | SequenceLabeler | Tagger
    arguments: dict[str, Any]
    source: Path
    labels: Path
    files: list[Path]
    names: list[str] | None = None
    notes: list[str] = field(default_factory=list)
    naming: Callable[[], AbstractContextManager[None]] = nullcontext
    columns: dict[str, str] = field(default_factory=dict)
    labeled: LabeledImages | None = None
    missing: tuple[str, ...] = ()

    @property
    def polygons_to_hold_out(self) -> list[Drawing]:
        """The polygons, if folds must hold those out because all images belong together."""
        if self.labeled is None or len(set(self.arguments["groups"] or self.labeled.names)) > 1:
            return []
        return self.labeled.drawings
