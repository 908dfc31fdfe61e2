"""``vicinal predict`` and ``vicinal evaluate``, which run a saved model."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vicinal.cli import display, mask_options, options
from vicinal.cli.progress import progress_bars
from vicinal.cli.sharing import with_options
from vicinal.errors import InputError

if TYPE_CHECKING:
    from vicinal.workflows.job import Job


def _job(
    model: options.Model,
    source: options.Input,
    images: options.ImageFolder = None,
    maps: options.Maps = None,
    shifts: options.Shifts = None,
    graph_cut: options.GraphCut = None,
    settings: options.PredictionSettings = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    missing: options.Missing = None,
    jobs: options.Jobs = None,
    trust: options.Trust = False,
) -> "Job":
    from vicinal.workflows.job import Job

    return Job(
        model,
        source,
        images=images,
        maps=maps,
        axes=axes,
        spacing=options.parse_spacing(spacing),
        shifts=shifts,
        graph_cut=graph_cut,
        settings=settings or (),
        n_jobs=jobs,
        trust=trust,
        missing=missing or (),
    )


def _predict(
    job: Callable[[], "Job"],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUTPUT", help="A file, or a folder for a folder.")
    ],
    probabilities: Annotated[
        Path | None, Option(metavar="PATH", help="Also write each class's probability here.")
    ] = None,
    memory: options.Memory = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Label images on this Dask cluster.")
    ] = None,
) -> None:
    """Label or tag new images or tables."""
    from vicinal.workflows.prediction import predict_files

    with progress_bars():
        count, failures = predict_files(
            replace(job(), memory=memory, scheduler=scheduler), output, probabilities
        )
    if count:
        display.show_prediction(count, output, probabilities)
    if failures:
        raise InputError("\n  ".join([f"{len(failures)} file(s) could not be labeled:", *failures]))


def _evaluate(
    job: Callable[[], "Job"],
    labels: Annotated[
        Path | None, Argument(metavar="LABELS", help="The masks. A table holds its own labels.")
    ] = None,
    label: mask_options.Field = None,
    as_json: options.Json = False,
    report: options.Report = None,
    keep_untagged: options.KeepUntagged = False,
) -> None:
    """Score a model, stage by stage, on labeled data that it hasn't seen."""
    from vicinal.workflows.scoring import evaluate_files

    with progress_bars():
        scores = evaluate_files(replace(job(), keep_untagged=keep_untagged), labels, report, label)
    if as_json:
        display.show_json(scores)
    else:
        display.show_scores(scores, report)


predict, evaluate = with_options(_job, _predict), with_options(_job, _evaluate)
