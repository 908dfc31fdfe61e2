"""The inputs that ``fit`` and ``compare`` share, for each kind of data."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from vicinal.cli import mask_options, options

if TYPE_CHECKING:
    from vicinal.workflows.training_sets import TrainingSet

Reader = Callable[[], "TrainingSet"]


def pixels(
    images: options.Images,
    labels: mask_options.Labels,
    parts: options.Parts = None,
    maps: options.Maps = None,
    label: mask_options.Field = None,
    ignore_label: mask_options.IgnoreLabel = None,
    many_classes: mask_options.ManyClasses = False,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    group_file: options.GroupFile = None,
    preset: options.PixelPreset = "default",
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> "TrainingSet":
    from vicinal.workflows.pixels.training import read_pixels

    return read_pixels(
        images,
        labels,
        parts=parts,
        maps=maps,
        group_file=group_file,
        settings=settings or (),
        preset=preset,
        label=label,
        ignore_label=mask_options.parse_ignored(ignore_label),
        many_classes=many_classes,
        axes=axes,
        spacing=options.parse_spacing(spacing),
        n_jobs=jobs,
        memory=memory,
        random_state=seed,
    )


def sequences(
    table: options.Table,
    label: options.LabelColumn,
    text: options.TextColumn = None,
    sequence: options.SequenceColumn = None,
    order: options.OrderColumn = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
    preset: options.Preset = "default",
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> "TrainingSet":
    from vicinal.workflows.sequences.training import read_sequences

    return read_sequences(
        table,
        label=label,
        group=group,
        drop=drop or (),
        missing=missing or (),
        settings=settings or (),
        preset=preset,
        text=text,
        sequence=sequence,
        order=order,
        n_jobs=jobs,
        random_state=seed,
    )


def tags(
    table: options.TagTable,
    images: options.ImageFolder = None,
    label: options.TagColumn = "tags",
    file: options.FileColumn = None,
    hierarchy: options.HierarchyFile = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    missing: options.Missing = None,
    keep_untagged: options.KeepUntagged = False,
    preset: options.Preset = "default",
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> "TrainingSet":
    from vicinal.workflows.tags.training import read_tagged

    return read_tagged(
        table,
        label=label,
        images=images,
        file=file,
        hierarchy=hierarchy,
        group=group,
        drop=drop or (),
        missing=missing or (),
        keep_untagged=keep_untagged,
        settings=settings or (),
        preset=preset,
        n_jobs=jobs,
        random_state=seed,
    )


READERS: dict[str, Callable[..., "TrainingSet"]] = {
    "pixels": pixels,
    "sequences": sequences,
    "tags": tags,
}
