"""``vicinal compare``: one command for each kind of data, with the inputs of ``fit``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, Typer

from vicinal.cli import display, mask_options, options
from vicinal.cli.progress import progress_bars

if TYPE_CHECKING:
    from vicinal.workflows.training_sets import TrainingSet

app = Typer(help="Cross-validate several methods side by side.", no_args_is_help=True)

Folds = Annotated[int | None, Option(metavar="N", min=2, help="The number of folds. Default: 3.")]
LeaveOneOut = Annotated[
    bool, Option("--leave-one-out", help="Make a fold of each image, sequence, item or group.")
]
Methods = Annotated[
    str | None, Option(metavar="A,B", help="The methods to try. Default: all that suit the data.")
]


@app.command()
def pixels(
    images: options.Images,
    labels: mask_options.Labels,
    folds: Folds = None,
    leave_one_out: LeaveOneOut = False,
    methods: Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
    parts: options.Parts = None,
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
    """Find out which method labels these images or volumes best."""
    from vicinal.workflows.training_sets import read_pixels

    training = read_pixels(
        images,
        labels,
        parts=parts,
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
    _compare(training, folds, leave_one_out, methods, as_json, report)


@app.command()
def sequences(
    table: options.Table,
    label: options.LabelColumn,
    folds: Folds = None,
    leave_one_out: LeaveOneOut = False,
    methods: Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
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
    """Find out which method labels the rows of this table best."""
    from vicinal.workflows.training_sets import read_sequences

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
    _compare(training, folds, leave_one_out, methods, as_json, report)


@app.command()
def tags(
    table: options.TagTable,
    folds: Folds = None,
    leave_one_out: LeaveOneOut = False,
    methods: Methods = None,
    as_json: options.Json = False,
    report: options.Report = None,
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
    """Find out which method tags these images or rows best."""
    from vicinal.workflows.tag_training import read_tagged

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
    _compare(training, folds, leave_one_out, methods, as_json, report)


def _compare(
    training: "TrainingSet",
    folds: int | None,
    leave_one_out: bool,
    methods: str | None,
    as_json: bool,
    report: Path | None,
) -> None:
    from vicinal.workflows.comparing import compare_methods

    if leave_one_out and folds is not None:
        raise BadParameter("give either it or --leave-one-out.", param_hint="'--folds'")
    names = None if methods is None else [name.strip() for name in methods.split(",")]
    with progress_bars():
        comparison = compare_methods(
            training, "leave-one-out" if leave_one_out else folds or 3, names, report
        )
    if as_json:
        display.show_json(comparison.to_dict())
    else:
        display.show_comparison(comparison, training.notes, report)
