"""``vicinal fit``: one command for each kind of data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from vicinal.cli import display, options
from vicinal.cli.progress import progress_bars

app = Typer(help="Train a model on labeled data.", no_args_is_help=True)


@app.command()
def pixels(
    images: Annotated[Path, Argument(metavar="IMAGES", help="An image, or a folder of them.")],
    labels: Annotated[
        Path, Argument(metavar="LABELS", help="Its mask, or a folder of masks with the same stems.")
    ],
    output: options.NewModel,
    ignore_label: Annotated[
        int | None, Option(metavar="V", help="The mask value that means unlabeled.")
    ] = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    group_file: Annotated[
        Path | None,
        Option(metavar="CSV", help="Columns file and group. A group's images share a fold."),
    ] = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to label the pixels of images or volumes, from masks or scribbles."""
    from vicinal.workflows.fitting import fit_pixels

    with progress_bars():
        fit = fit_pixels(
            images,
            labels,
            output,
            group_file=group_file,
            settings=settings or (),
            ignore_label=ignore_label,
            axes=axes,
            spacing=options.parse_spacing(spacing),
            n_jobs=jobs,
            random_state=seed,
        )
    display.show_fit(fit.summary, fit.notes, output)


@app.command()
def sequences(
    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV file with a row a sample.")],
    output: options.NewModel,
    label: Annotated[str, Option(metavar="COL", help="The labels. An empty cell is unlabeled.")],
    sequence: Annotated[
        str | None,
        Option(metavar="COL", help="Tells sequences apart. Default: a column called sequence."),
    ] = None,
    order: Annotated[
        str | None,
        Option(metavar="COL", help="Numbers or dates that order the rows. Default: as listed."),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="A group's sequences share a fold.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="A column that is no feature. Repeatable.")
    ] = None,
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
    settings: options.Settings = None,
) -> None:
    """Learn to label the rows of a table of sequences."""
    from vicinal.workflows.fitting import fit_sequences

    with progress_bars():
        fit = fit_sequences(
            table,
            output,
            label=label,
            group=group,
            drop=drop or (),
            settings=settings or (),
            sequence=sequence,
            order=order,
            n_jobs=jobs,
            random_state=seed,
        )
    display.show_fit(fit.summary, fit.notes, output)
