"""Reads images and their labels, and sets up the `PixelLabeler` for them."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vicinal.labeling import PixelLabeler
from vicinal.workflows.inputs import pair_files, read_groups
from vicinal.workflows.pixels.labeled_images import masks_of, open_labeled
from vicinal.workflows.pixels.mask_classes import read_classes
from vicinal.workflows.pixels.mask_survey import numbered_objects
from vicinal.workflows.settings import apply_settings
from vicinal.workflows.training_sets import TrainingSet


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
    ignored = int.from_bytes(legend["ignored_color"]) if legend else model.ignore_label
    if not many_classes and (warning := numbered_objects(labeled.labels.surveys, ignored)):
        warnings.warn(warning, stacklevel=2)  # now, since the fit of so many classes takes long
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
