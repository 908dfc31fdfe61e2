"""The top-level commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from vicinal import __version__
from vicinal._errors import InputError
from vicinal.cli import compare, display, fit, mask_options, options
from vicinal.cli.progress import progress_bars
from vicinal.cli.sample import sample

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


@app.command()
def predict(
    model: options.Model,
    source: options.Input,
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUTPUT", help="A file, or a folder for a folder.")
    ],
    probabilities: Annotated[
        Path | None, Option(metavar="PATH", help="Also write each class's probability here.")
    ] = None,
    images: options.ImageFolder = None,
    maps: options.Maps = None,
    shifts: options.Shifts = None,
    graph_cut: options.GraphCut = None,
    settings: options.PredictionSettings = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    memory: options.Memory = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Label images on this Dask cluster.")
    ] = None,
    jobs: options.Jobs = None,
    trust: options.Trust = False,
) -> None:
    """Label or tag new images or tables."""
    from vicinal.workflows.opening import Job
    from vicinal.workflows.prediction import predict_files

    job = Job(
        model,
        source,
        images=images,
        maps=maps,
        axes=axes,
        spacing=options.parse_spacing(spacing),
        shifts=shifts,
        graph_cut=graph_cut,
        settings=settings or (),
        memory=memory,
        scheduler=scheduler,
        n_jobs=jobs,
        trust=trust,
    )
    with progress_bars():
        count, failures = predict_files(job, output, probabilities)
    if count:
        display.show_prediction(count, output, probabilities)
    if failures:
        raise InputError("\n  ".join([f"{len(failures)} file(s) could not be labeled:", *failures]))


@app.command()
def evaluate(
    model: options.Model,
    source: options.Input,
    labels: Annotated[
        Path | None, Argument(metavar="LABELS", help="The masks. A table holds its own labels.")
    ] = None,
    label: mask_options.Field = None,
    as_json: options.Json = False,
    report: options.Report = None,
    images: options.ImageFolder = None,
    keep_untagged: options.KeepUntagged = False,
    maps: options.Maps = None,
    shifts: options.Shifts = None,
    graph_cut: options.GraphCut = None,
    settings: options.PredictionSettings = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    jobs: options.Jobs = None,
    trust: options.Trust = False,
) -> None:
    """Score a model, stage by stage, on labeled data that it hasn't seen."""
    from vicinal.workflows.opening import Job
    from vicinal.workflows.scoring import evaluate_files

    job = Job(
        model,
        source,
        keep_untagged=keep_untagged,
        images=images,
        maps=maps,
        axes=axes,
        spacing=options.parse_spacing(spacing),
        shifts=shifts,
        graph_cut=graph_cut,
        settings=settings or (),
        n_jobs=jobs,
        trust=trust,
    )
    with progress_bars():
        scores = evaluate_files(job, labels, report, label)
    if as_json:
        display.show_json(scores)
    else:
        display.show_scores(scores, report)


@app.command()
def info(model: options.Model, as_json: options.Json = False, trust: options.Trust = False) -> None:
    """Describe a model: its input, classes and stages."""
    from vicinal.workflows.opening import describe_model

    (display.show_json if as_json else display.show_model)(describe_model(model, trust=trust))
