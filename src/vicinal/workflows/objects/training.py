"""Reads images and their numbered objects, and sets up the `ObjectLabeler` for them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vicinal.conventions import Conventions
from vicinal.labeling import ObjectLabeler
from vicinal.workflows.inputs import read_groups
from vicinal.workflows.pixels.labeled_images import open_labeled
from vicinal.workflows.pixels.training import set_up
from vicinal.workflows.training_sets import TrainingSet


def read_objects(
    images: Path,
    labels: Path,
    *,
    unannotated: str | None = None,
    ignore_label: int | tuple[int, ...] | None = None,
    group_file: Path | None = None,
    settings: Sequence[str] = (),
    **parameters: Any,
) -> TrainingSet:
    """Pair files or folders for an `ObjectLabeler`, as `read_pixels` does."""
    model = ObjectLabeler(**parameters)
    axes, legend = set_up(model, ignore_label, settings)
    labeled = open_labeled(
        images, labels, axes, legend=legend, numbered=True, unannotated=unannotated
    )
    paths = [frame.path for frame in labeled.frames]
    given = read_groups(group_file, paths) if group_file else None
    return TrainingSet(
        model,
        {"X": labeled.images, "y": labeled.labels.masks, "groups": labeled.groups(given)},
        images,
        labels,
        [*labeled.files, *filter(None, [group_file])],
        labeled.names,
        labeled.labels.notes,
        conventions=Conventions(legend=labeled.labels.legend),
    )
