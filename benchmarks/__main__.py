"""The command line."""

import re
import sys
import traceback
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks import large as large_data
from benchmarks import large_film, large_objects, large_recording, report
from benchmarks.accuracy import Outcome, best_outcome
from benchmarks.datasets.discovery import find_sets
from benchmarks.datasets.tags import TagSet
from benchmarks.measuring import in_fresh_process
from benchmarks.methods.registry import METHODS, Method, installed, lacking, vicinal_variant
from benchmarks.published import pages, tasks
from benchmarks.published.record import FILE, Record
from benchmarks.speed.cases import CASES
from benchmarks.tagging.cases import TAGGING_CASES
from benchmarks.thesis.experiments import EXPERIMENTS
from benchmarks.thesis.findings import Findings
from benchmarks.thesis.tasks import read_task
from benchmarks.waiting.cases import WAITING_CASES

app = typer.Typer(help="Run Vicinal and its peers side by side.", add_completion=False)


def _in_existing_folder(path: Path | None) -> Path | None:
    if path is not None and not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}")
    return path


Jobs = Annotated[int, typer.Option(min=1, help="Threads for every method.")]
Names = Annotated[str | None, typer.Option(help="Names, joined by commas. By default, all.")]
JsonFile = Annotated[
    Path | None,
    typer.Option(
        "--json", dir_okay=False, callback=_in_existing_folder, help="Also write the figures here."
    ),
]


@app.command(name="all")
def everything(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of sets.")],
    resume: Annotated[bool, typer.Option(help="Keep the results that the file has.")] = False,
    only: Annotated[str, typer.Option(help="A regular expression for the tasks' names.")] = "",
    jobs: Jobs = 2,
    results: Annotated[Path, typer.Option(callback=_in_existing_folder)] = FILE,
) -> None:
    """Run all that the manual quotes, ours and the peers', and rewrite its tables."""
    sets = _sets_in(data, ())
    record = Record.read(results) if resume else Record(report.environment(jobs))

    def is_missing(name: str) -> bool:
        return name not in record.runs and bool(re.search(only, name))

    run = partial(tasks.run_wanted, record=record, path=results, wanted=is_missing)
    failures = run(tasks.timings(sets, jobs), workers=1) + run(tasks.scorings(sets), workers=jobs)
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}. Add --resume to run only those again.")
    if not only:
        pages.publish(record)


@app.command()
def rescore(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of sets.")],
    only: Annotated[
        str, typer.Argument(help="A regular expression for names like score/SET/METHOD/NUMBER.")
    ],
    jobs: Annotated[int, typer.Option(min=1, help="How many run at once.")] = 2,
) -> None:
    """Run some of the scores again, keep all other figures, and rewrite the manual's tables."""
    chosen = [task for task in tasks.scorings(_sets_in(data, ())) if re.search(only, task[0])]
    if not chosen:
        raise typer.BadParameter(f"no score has a name like {only!r}")
    record = Record.read()
    failures = tasks.run_wanted(iter(chosen), record, FILE, jobs, lambda name: True)
    pages.publish(record)
    if failures:
        sys.exit(f"Failed, and left as they were: {', '.join(failures)}")


@app.command()
def accuracy(
    data: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A set, or a folder of sets.")
    ],
    sets: Names = None,
    methods: Names = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME:ARGUMENTS",
            help="Also run Vicinal with these Python arguments, as in "
            "'window:stages=2, context=Window()'. Repeatable.",
        ),
    ] = None,
    jobs: Jobs = 2,
    json_file: JsonFile = None,
) -> None:
    """Fit on each set's training split and score on its test split."""
    found = {dataset.name: dataset for dataset in find_sets(data.resolve())}
    if not found:
        raise typer.BadParameter(
            f"{data} holds no set. A set has train|test/images and train|test/labels; "
            "or images, strokes and truth; or train|test.csv with columns sequence and label, "
            "or with a column tags."
        )
    set_names = _select(sets, found, "--sets")
    variants = [method for text in variant or () for method in _parse_variant(text)]
    names = _select(methods, (method.name for method in (*METHODS, *variants)), "--methods")
    chosen = installed(method for method in METHODS if method.name in names) + variants

    report.print_environment(jobs)
    results: dict[str, list[Outcome]] = {}
    failures = []
    for dataset in (found[name] for name in set_names):
        outcomes = results[dataset.name] = []
        for method in (method for method in chosen if method.kind == dataset.kind):
            run = f"{method.name} on {dataset.name}"
            try:
                if traits := dataset.traits.intersection(method.unsuited_to):
                    print(f"Skipping {run}: it doesn't apply to {min(traits)}", file=sys.stderr)
                    continue
                print(f"Running {run}", file=sys.stderr)
                outcomes.append(best_outcome(dataset, method, jobs))
            except ModuleNotFoundError as error:
                print(f"Can't run {run}: {lacking(error.name)}", file=sys.stderr)
                failures.append(run)
            except Exception:  # One failure shouldn't cost a long run its other figures.
                traceback.print_exc()
                failures.append(run)
            if json_file:
                report.write_json(json_file, results, jobs)
        if outcomes:
            report.print_outcomes(dataset, outcomes)
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}")


@app.command()
def speed(cases: Names = None, jobs: Jobs = 2, json_file: JsonFile = None) -> None:
    """Time Vicinal and its peers on synthetic data.

    The cases are kernel, two-classes, eight-classes, volume, threads, scribbles and scaling.
    """
    names = _select(cases, CASES, "--cases")
    report.print_environment(jobs)
    results = {}
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        results[name] = CASES[name](jobs)
        report.print_speeds(name, results[name])
        if json_file:
            report.write_json(json_file, results, jobs)


@app.command()
def waiting(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of sets.")],
    cases: Names = None,
    jobs: Jobs = 2,
    json_file: JsonFile = None,
) -> None:
    """Time what people wait for, on real images.

    The cases are large-image, small-images, threads, kernel, start, first-run, fit, growth
    and plate.
    """
    names = _select(cases, WAITING_CASES, "--cases")
    found = _sets_in(data, [each for name in names for each in WAITING_CASES[name].sets])
    report.print_environment(jobs)
    results = {}
    for name in names:
        run, sets = WAITING_CASES[name]
        results[name] = [run(jobs, *(found[each] for each in sets))]
        report.print_findings(results[name][0], digits=3)
        if json_file:
            report.write_json(json_file, results, jobs)


@app.command()
def thesis(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="A folder of sets.")],
    experiments: Names = None,
    jobs: Jobs = 2,
    json_file: JsonFile = None,
) -> None:
    """Run the thesis's experiments on public data, and judge its claims.

    The experiments are contexts, sweep, features, classes, shifting and parts.
    """
    names = _select(experiments, EXPERIMENTS, "--experiments")
    found = _sets_in(data, [each for name in names for each in EXPERIMENTS[name].sets])
    task_named = cache(lambda name: read_task(found[name], jobs))  # Experiments share fits.
    results: dict[str, list[Findings]] = {}
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        run, sets = EXPERIMENTS[name]
        for findings in run(*map(task_named, sets)):
            results.setdefault(name, []).append(findings)
            report.print_findings(findings)
            if json_file:
                report.write_json(json_file, results, jobs)


@app.command()
def tagging(
    data: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="A set, or a folder of sets.")
    ],
    cases: Names = None,
    jobs: Jobs = 2,
    json_file: JsonFile = None,
) -> None:
    """Time the tagger and its parts, and repeat the paper's sweep.

    The cases are solve, rows, features and sweep.
    """
    names = _select(cases, TAGGING_CASES, "--cases")
    found = [dataset for dataset in find_sets(data.resolve()) if isinstance(dataset, TagSet)]
    images = [dataset for dataset in found if dataset.has_images]
    sets = {"images": images, "features": [each for each in found if each not in images]}
    for name in names:
        if (needs := TAGGING_CASES[name].needs) and not sets[needs]:
            raise typer.BadParameter(f"{name} needs a set of tagged {needs}, and {data} has none")
    report.print_environment(jobs)
    results: dict[str, list[Findings]] = {}
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        run, needs = TAGGING_CASES[name]
        arguments = (sets[needs], jobs) if needs else (jobs,)
        results[name] = in_fresh_process(run, *arguments, jobs=jobs)
        for findings in results[name]:
            report.print_findings(findings, digits=3)
        if json_file:
            report.write_json(json_file, results, jobs)


@app.command()
def large(
    cases: Names = None,
    interrupt: Annotated[bool, typer.Option(help="Also kill a run half-way, and resume.")] = True,
    jobs: Jobs = 2,
) -> None:
    """Work on large files. The cases are image, volume, measure, film and recording."""
    runs = {name: partial(large_data.run, name, interrupt=interrupt) for name in large_data.CASES}
    runs |= {"measure": large_objects.run, "film": large_film.run, "recording": large_recording.run}
    names = _select(cases, runs, "--cases")
    report.print_environment(jobs)
    for name in names:
        report.print_findings(runs[name](jobs=jobs))


def _sets_in(data: Path, needed: Iterable[str]) -> dict[str, Any]:
    found = {dataset.name: dataset for dataset in find_sets(data.resolve())}
    if missing := sorted(set(needed) - set(found)):
        raise typer.BadParameter(f"{data} lacks these sets: {', '.join(missing)}")
    return found


def _select(text: str | None, available: Iterable[str], option: str) -> list[str]:
    known = list(dict.fromkeys(available))
    names = known if text is None else [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in known]:
        message = f"{unknown[0]!r} is not one of {', '.join(known)}"
        raise typer.BadParameter(message, param_hint=option)
    return names


def _parse_variant(text: str) -> list[Method]:
    name, _, arguments = (part.strip() for part in text.partition(":"))
    if not name or not arguments or any(name == method.name for method in METHODS):
        message = f"{text!r} should be a new name and arguments, as in 'one-stage:stages=1'"
        raise typer.BadParameter(message, param_hint="--variant")
    return vicinal_variant(name, arguments)


if __name__ == "__main__":
    app(prog_name="python -m benchmarks")
