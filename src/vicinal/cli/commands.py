"""The top-level commands."""

from typing import Annotated

from typer import Exit, Option, Typer

from vicinal.cli import display, measuring, options, practice, running
from vicinal.cli.kinds import MODULES
from vicinal.version import __version__

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
fit = Typer(help="Train a model on labeled data.", no_args_is_help=True)
compare = Typer(help="Cross-validate several methods side by side.", no_args_is_help=True)
for kind, module in MODULES.items():
    fit.command(kind)(module.fit)
    compare.command(kind)(module.compare)
app.add_typer(fit, name="fit")
app.add_typer(compare, name="compare")
for command in practice.sample, practice.demo, running.predict, running.evaluate, measuring.measure:
    app.command()(command)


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
def info(model: options.Model, as_json: options.Json = False, trust: options.Trust = False) -> None:
    """Describe a model: its input, classes and stages."""
    from vicinal.workflows.models import describe_model

    summary = describe_model(model, trust=trust)
    (display.show_json if as_json else MODULES[summary["kind"]].show_model)(summary)
