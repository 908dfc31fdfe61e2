"""``vicinal predict`` and ``vicinal evaluate``, which run a saved model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from vicinal import late
from vicinal.commands import options
from vicinal.commands import printing as display
from vicinal.commands.kinds import MODULES
from vicinal.commands.printing import count, progress_bars
from vicinal.errors import InputError
from vicinal.measuring import commands as measuring


def predict(
    model_file: options.Model,
    source: options.Input,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="OUTPUT",
            help="A file, or a folder for a folder. For sequences, - is a pipe, as INPUT too.",
        ),
    ] = None,
    intervals: Annotated[
        Path | None, Option(metavar="FILE", help="Write the bouts of sequences to this table.")
    ] = None,
    probabilities: Annotated[
        Path | None, Option(metavar="PATH", help="Also write each class's probability here.")
    ] = None,
    measure: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Also write a row for each object, as vicinal measure does."),
    ] = None,
    summary: measuring.Summary = None,
    classes: measuring.Classes = None,
    split: measuring.Split = False,
    min_size: measuring.MinSize = None,
    allow_unfamiliar: Annotated[
        bool,
        Option("--allow-unfamiliar", help="Label input even if it is unlike the training data."),
    ] = False,
    memory: options.Memory = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Label images on this Dask cluster.")
    ] = None,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    images: options.ImageFolder = None,
    maps: options.Maps = None,
    shifts: options.Shifts = None,
    graph_cut: options.GraphCut = None,
    settings: options.PredictionSettings = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    missing: options.Missing = None,
    timezone: options.Timezone = None,
    n_jobs: options.Jobs = None,
    trust: options.Trust = False,
) -> None:
    """Label or tag new images or tables."""
    _predict(**locals())


def evaluate(
    model_file: options.Model,
    source: options.Input,
    labels: Annotated[
        Path | None, Argument(metavar="LABELS", help="The masks. A table holds its own labels.")
    ] = None,
    intervals: options.Intervals = None,
    label: options.Field = None,
    unannotated: options.Unannotated = None,
    as_json: options.Json = False,
    report: options.Report = None,
    keep_untagged: options.KeepUntagged = False,
    memory: options.Memory = None,
    recursive: options.Recursive = False,
    pick: options.Pick = None,
    images: options.ImageFolder = None,
    maps: options.Maps = None,
    shifts: options.Shifts = None,
    graph_cut: options.GraphCut = None,
    settings: options.PredictionSettings = None,
    axes: options.Axes = None,
    spacing: options.Spacing = None,
    missing: options.Missing = None,
    timezone: options.Timezone = None,
    n_jobs: options.Jobs = None,
    trust: options.Trust = False,
) -> None:
    """Score a model, stage by stage, on labeled data that it hasn't seen."""
    _evaluate(**locals())


def _predict(output: Path | None, probabilities: Path | None, **job: Any) -> None:
    if output is None and (job["intervals"] is None or probabilities is not None):
        raise BadParameter("it is missing.", param_hint="'--output' / '-o'")
    with late.importing():
        from vicinal.commands.job import PIPE, Job
        from vicinal.commands.run_files import predict_files

    with progress_bars(), options.selection(job, "source", output, probabilities):
        batch = predict_files(Job(**options.given(job)), output, probabilities)
    if batch.labeled and output != PIPE:
        print(f"Labeled {count(batch.labeled, 'file')}: {output or job['intervals']}")
        if output and job["intervals"]:
            print(f"Bouts: {job['intervals']}")
        if probabilities is not None:
            print(f"Probabilities: {probabilities}")
        if batch.counts is not None:
            print()
            measuring.show_counts(batch.counts, job["measure"], job)
    if failures := batch.failures:
        raise InputError("\n  ".join([f"{len(failures)} file(s) could not be labeled:", *failures]))


def _evaluate(as_json: bool, report: Path | None, **job: Any) -> None:
    from vicinal.commands.job import Job
    from vicinal.commands.run_files import evaluate_files

    with progress_bars(), options.selection(job, "source"):
        scores = evaluate_files(Job(**options.given(job)), report)
    if as_json:
        display.show_json(scores)
    else:
        MODULES[scores["kind"]].show_scores(scores)
        display.show_report(report)
