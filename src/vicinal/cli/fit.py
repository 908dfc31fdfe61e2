"""``vicinal fit``: one command for each kind of data."""

from typer import Typer

from vicinal.cli import display, options, training
from vicinal.cli.progress import progress_bars
from vicinal.cli.sharing import with_options

app = Typer(help="Train a model on labeled data.", no_args_is_help=True)

_HELP = {
    "pixels": "Learn to label the pixels of images or volumes, from masks or strokes.",
    "sequences": "Learn to label the rows of a table of sequences.",
    "tags": "Learn to give whole images, or rows of features, any number of tags.",
}


def _fit(read: training.Reader, output: options.NewModel) -> None:
    from vicinal.workflows.fitting import fit_and_save

    with progress_bars():
        fit = fit_and_save(read(), output)
    display.show_fit(fit.summary, fit.notes, output)


for kind, text in _HELP.items():
    app.command(kind, help=text)(with_options(training.READERS[kind], _fit))
