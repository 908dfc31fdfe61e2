"""Fits a model on files and saves it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vicinal._errors import InputError
from vicinal.formats.csv import read_table
from vicinal.formats.images import open_image, open_mask
from vicinal.formats.names import TABLE_SUFFIXES, suffix_of
from vicinal.labeling import PixelLabeler, SequenceLabeler, summarize
from vicinal.workflows.columns import columns_for_fit, naming
from vicinal.workflows.inputs import list_files, pair_files, read_groups
from vicinal.workflows.outputs import check_outputs
from vicinal.workflows.settings import apply_settings

_MANY_CLASSES = 50


@dataclass(frozen=True)
class Fit:
    """The saved model's summary, and remarks on how the input was read."""

    summary: dict[str, Any]
    notes: list[str]


def fit_pixels(
    images: Path,
    labels: Path,
    output: Path,
    *,
    group_file: Path | None = None,
    settings: Sequence[str] = (),
    **parameters: Any,
) -> Fit:
    """Fit a `PixelLabeler` with these ``parameters``, then ``settings``, on files or folders."""
    model = PixelLabeler(**parameters)
    apply_settings(model, settings)
    image_files, mask_files = zip(*pair_files(images, labels), strict=True)
    groups = None if group_file is None else read_groups(group_file, image_files)
    _check_model_file(output, [*image_files, *mask_files, *filter(None, [group_file])])
    axes = None if model.axes is None else str(model.axes).upper()
    model.fit(
        [open_image(path, axes) for path in image_files],
        [open_mask(path, axes) for path in mask_files],
        groups=groups,
    )
    model.save(output)
    notes = []
    if len(model.classes_) > _MANY_CLASSES:
        notes.append(
            f"{labels} has {len(model.classes_)} values, and each was learned as a class. If they "
            "number objects, give all objects of a kind one value and fit again."
        )
    return Fit(summarize(model), notes)


def fit_sequences(
    source: Path,
    output: Path,
    *,
    label: str,
    group: str | None = None,
    drop: Sequence[str] = (),
    settings: Sequence[str] = (),
    **parameters: Any,
) -> Fit:
    """Fit a `SequenceLabeler` on a table. Every column without another role is a feature."""
    model = SequenceLabeler(**parameters)
    apply_settings(model, settings)
    if source.is_dir():
        raise InputError(f"{source} is a folder. Give one table that holds all the sequences.")
    _check_model_file(output, list_files(source, TABLE_SUFFIXES))
    table = read_table(source)

    label = table.require(label)
    group, sequence, order = (
        None if name is None else table.require(str(name))
        for name in (group, model.sequence, model.order)
    )
    dropped = {table.require(name) for name in drop}
    notes = []
    if sequence is None and table.find("sequence") not in {None, label, order, *dropped}:
        sequence = table.require("sequence")
        notes.append(f"The column {sequence!r} tells the sequences apart.")
    elif sequence is None:
        notes.append("The table is read as one sequence. If it holds several, give --sequence.")
    if len(table.columns) < table.cells.shape[1]:
        notes.append("Columns without a name are left out.")
    if label in (sequence, order) or (order is not None and order == sequence):
        raise InputError(f"{source}: --label, --sequence and --order each need their own column.")

    not_features = {label, group, sequence, order, *dropped}
    features = [name for name in table.columns if name not in not_features]
    columns = columns_for_fit(table, features, sequence, order)
    groups = None if group is None else table.identifiers(group)
    model.set_params(sequence=sequence, order=order)
    with naming(table):
        model.fit(columns, table.text(label), groups=groups)
    model.save(output)
    return Fit(summarize(model), notes)


def _check_model_file(output: Path, inputs: Sequence[Path]) -> None:
    check_outputs([output], inputs)
    if suffix_of(output):
        raise InputError(f"{output} is named like data, not a model. End it in .vicinal.")
