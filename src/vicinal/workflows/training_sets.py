"""Reads labeled files, and sets up the labeler for them. Fitting and comparing start here."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from vicinal._errors import InputError
from vicinal.formats.csv import read_table
from vicinal.formats.images import open_image, open_maps, open_mask
from vicinal.formats.names import TABLE_SUFFIXES
from vicinal.labeling import PixelLabeler, SequenceLabeler
from vicinal.tagging import Tagger
from vicinal.workflows.columns import columns_for_fit, naming, without_padding
from vicinal.workflows.inputs import list_files, pair_files, read_groups
from vicinal.workflows.settings import apply_settings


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


def read_pixels(
    images: Path,
    labels: Path,
    *,
    parts: Path | None = None,
    maps: Path | None = None,
    group_file: Path | None = None,
    settings: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Pair files or folders for a `PixelLabeler` with these ``parameters``, then ``settings``."""
    model = PixelLabeler(**parameters)
    apply_settings(model, settings)
    axes = None if model.axes is None else str(model.axes).upper()
    masks = pair_files(images, labels)
    files = [*masks, *masks.values()]
    opened = [open_image(path, axes) for path in masks]
    arguments: dict[str, Any] = {"X": opened, "y": [open_mask(m, axes) for m in masks.values()]}
    if parts is not None:
        part_files = pair_files(images, parts, "part mask").values()
        arguments["parts"] = [open_mask(path, axes) for path in part_files]
        files += part_files
    if maps is not None:
        map_files = pair_files(images, maps, "map").values()
        arguments["maps"] = list(map(open_maps, map_files, opened))
        files += map_files
    if group_file is not None:
        arguments["groups"] = read_groups(group_file, list(masks))
        files.append(group_file)
    return TrainingSet(model, arguments, images, labels, files, [path.name for path in masks])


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
    arguments = {
        "X": columns_for_fit(table, features, text, sequence, order),
        "y": table.text(label),
        "groups": None if group is None else table.identifiers(group),
    }
    model.set_params(text=text, sequence=sequence, order=order)
    return TrainingSet(
        model, arguments, source, source, files, notes=notes, naming=partial(naming, source)
    )
