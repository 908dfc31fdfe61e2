"""Reads labeled files, and sets up the labeler for them. Fitting and comparing start here."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from vicinal._errors import InputError
from vicinal.formats.names import TABLE_SUFFIXES
from vicinal.formats.tables import read_table
from vicinal.labeling import PixelLabeler, SequenceLabeler
from vicinal.tagging import Tagger
from vicinal.workflows.columns import columns_for_fit, naming, without_padding
from vicinal.workflows.inputs import list_files, pair_files, read_groups
from vicinal.workflows.labeled_images import LabeledImages, masks_of, open_labeled
from vicinal.workflows.mask_classes import read_classes
from vicinal.workflows.polygon_labels import Drawing
from vicinal.workflows.settings import apply_settings
from vicinal.workflows.spellings import spelling_notes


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

    @property
    def polygons_to_hold_out(self) -> list[Drawing]:
        """The polygons, if folds must hold those out because all images belong together."""
        if self.labeled is None or len(set(self.arguments["groups"] or self.labeled.names)) > 1:
            return []
        return self.labeled.drawings


def read_pixels(
    images: Path,
    labels: Path,
    *,
    label: str | None = None,
    ignore_label: int | tuple[int, ...] | None = None,
    many_classes: bool = False,
    parts: Path | None = None,
    maps: Path | None = None,
    group_file: Path | None = None,
    settings: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Pair files or folders for a `PixelLabeler` with these ``parameters``, then ``settings``.

    ``ignore_label`` is a value, or a color as red, green and blue.
    """
    legend = {"ignored_color": ignore_label} if isinstance(ignore_label, tuple) else {}
    model = PixelLabeler(
        ignore_label=None if isinstance(ignore_label, tuple) else ignore_label, **parameters
    )
    apply_settings(model, settings)
    axes = None if model.axes is None else str(model.axes).upper()
    if axes is not None:
        model.set_params(axes=axes.replace("T", ""))
    labeled = open_labeled(
        images, labels, axes, field=label, legend=legend, many_classes=many_classes
    )
    files, given = list(labeled.files), None
    arguments: dict[str, Any] = {"X": labeled.images, "y": labeled.labels.masks}
    paths = [frame.path for frame in labeled.frames]
    if parts is not None:
        part_files = pair_files(images, parts, "part mask", among=paths)
        part_masks = masks_of(labeled.frames, part_files, axes)
        arguments["parts"] = read_classes(part_masks, legend, many_classes=many_classes).masks
        files += part_files.values()
    if maps is not None:
        map_files = pair_files(images, maps, "map", among=paths)
        arguments["maps"] = labeled.maps(map_files)
        files += map_files.values()
    if group_file is not None:
        given = read_groups(group_file, paths)
        files.append(group_file)
    arguments["groups"] = labeled.groups(given)
    return TrainingSet(
        model,
        arguments,
        images,
        labels,
        files,
        labeled.names,
        labeled.labels.notes,
        labeled=labeled,
    )


def read_sequences(
    source: Path,
    *,
    label: str,
    group: str | None = None,
    drop: Sequence[str] = (),
    settings: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Read a table for a `SequenceLabeler`. Every column without another role is a feature."""
    model = SequenceLabeler(**parameters)
    apply_settings(model, settings)
    if source.is_dir():
        raise InputError(f"{source} is a folder. Give one table that holds all the sequences.")
    files = list_files(source, TABLE_SUFFIXES)
    table = read_table(source, holds_lines=model.text is not None)

    label = table.require(label)
    group, text, sequence, order = (
        None if name is None else table.require(str(name))
        for name in (group, model.text, model.sequence, model.order)
    )
    dropped = {table.require(name) for name in drop}
    notes = []
    if sequence is None and table.find("sequence") not in {None, label, text, order, *dropped}:
        sequence = table.require("sequence")
        notes.append(f"The column {sequence!r} tells the sequences apart.")
    elif sequence is None:
        notes.append("The table is read as one sequence. If it holds several, give --sequence.")
    if len(table.columns) < table.cells.shape[1]:
        notes.append("Columns without a name are left out.")
    roles = [name for name in (label, text, sequence, order) if name is not None]
    if len(set(roles)) < len(roles):
        raise InputError(
            f"{source}: --label, --text, --sequence and --order each need their own column."
        )

    table = without_padding(table, text, sequence, order)
    features = [name for name in table.columns if name not in {group, *roles, *dropped}]
    X, y = columns_for_fit(table, features, text, sequence, order), table.text(label)
    notes += spelling_notes(pd.concat([X[features], y], axis=1))
    arguments = {
        "X": X,
        "y": y,
        "groups": None if group is None else table.identifiers(group),
    }
    model.set_params(text=text, sequence=sequence, order=order)
    return TrainingSet(
        model, arguments, source, source, files, notes=notes, naming=partial(naming, source)
    )
