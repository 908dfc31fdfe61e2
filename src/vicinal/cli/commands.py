"""The top-level commands."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option, Typer

from vicinal.cli import compare, display, fit, options, running
from vicinal.cli.progress import progress_bars
from vicinal.cli.sample import sample
from vicinal.version import __version__

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.add_typer(fit.app, name="fit")
app.add_typer(compare.app, name="compare")
app.command()(sample)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"vicinal {__version__}")
        raise Exit


@app.callback()
def vicinal(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Label images, volumes and sequences by their context, and tag whole items."""


@app.command()
def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the picture and model.")
    ] = Path("vicinal-demo"),
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
) -> None:
    """Train on texture mosaics and show what each stage adds. Needs no data."""
    from vicinal.workflows.demo import run_demo

    with progress_bars():
        result = run_demo(output, n_jobs=jobs, seed=seed)
    display.show_demo(result.stage_scores, result.picture, result.model)


app.command("predict")(running.predict)
app.command("evaluate")(running.evaluate)


@app.command()
def info(model: options.Model, as_json: options.Json = False, trust: options.Trust = False) -> None:
    """Describe a model: its input, classes and stages."""
    from vicinal.workflows.models import describe_model

    (display.show_json if as_json else display.show_model)(describe_model(model, trust=trust))
