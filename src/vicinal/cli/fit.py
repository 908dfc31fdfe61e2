"""``vicinal fit``: one command for each kind of data."""

from typer import Typer

from vicinal.cli import display, mask_options, options
from vicinal.cli.progress import progress_bars

app = Typer(help="Train a model on labeled data.", no_args_is_help=True)


@app.command()
def pixels(
    images: options.Images,
    labels: mask_options.Labels,
    output: options.NewModel,
    parts: options.Parts = None,
    maps: options.Maps = None,
    label: mask_options.Field = None,
    ignore_label: mask_options.IgnoreLabel = None,
    many_classes: mask_options.ManyClasses = False,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    group_file: options.GroupFile = None,
    preset: options.Preset = "default",
    jobs: options.Jobs = None,
    memory: options.Memory = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to label the pixels of images or volumes, from masks or scribbles."""
    from vicinal.workflows.fitting import fit_and_save
    from vicinal.workflows.training_sets import read_pixels

    with progress_bars():
        training = read_pixels(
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
        fit = fit_and_save(training, output)
    display.show_fit(fit.summary, fit.notes, output)


@app.command()
def sequences(
    table: options.Table,
    output: options.NewModel,
    label: options.LabelColumn,
    text: options.TextColumn = None,
    sequence: options.SequenceColumn = None,
    order: options.OrderColumn = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    preset: options.Preset = "default",
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to label the rows of a table of sequences."""
    from vicinal.workflows.fitting import fit_and_save
    from vicinal.workflows.training_sets import read_sequences

    with progress_bars():
        training = read_sequences(
            table,
            label=label,
            group=group,
            drop=drop or (),
            settings=settings or (),
            preset=preset,
            text=text,
            sequence=sequence,
            order=order,
            n_jobs=jobs,
            random_state=seed,
        )
        fit = fit_and_save(training, output)
    display.show_fit(fit.summary, fit.notes, output)


@app.command()
def tags(
    table: options.TagTable,
    output: options.NewModel,
    images: options.ImageFolder = None,
    label: options.TagColumn = "tags",
    file: options.FileColumn = None,
    hierarchy: options.HierarchyFile = None,
    group: options.GroupColumn = None,
    drop: options.DroppedColumns = None,
    keep_untagged: options.KeepUntagged = False,
    preset: options.Preset = "default",
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to give whole images, or rows of features, any number of tags."""
    from vicinal.workflows.fitting import fit_and_save
    from vicinal.workflows.tag_training import read_tagged

    with progress_bars():
        training = read_tagged(
            table,
            label=label,
            images=images,
            file=file,
            hierarchy=hierarchy,
            group=group,
            drop=drop or (),
            keep_untagged=keep_untagged,
            settings=settings or (),
            preset=preset,
            n_jobs=jobs,
            random_state=seed,
        )
        fit = fit_and_save(training, output)
    display.show_fit(fit.summary, fit.notes, output)
