"""The ``vicinal`` command. Commands import the library when they run, so that help is instant."""

import atexit
import codecs
import gc
import io
import logging
import os
import shlex
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import fields, is_dataclass, replace
from inspect import Parameter, Signature, signature
from pathlib import Path
from threading import Timer
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Exit, Option, Typer

from vicinal.atomic import remove_leftovers
from vicinal.commands import options as shared
from vicinal.commands import printing
from vicinal.commands.options import PIPE, EvaluateOptions, PredictOptions
from vicinal.commands.printing import progress_bars
from vicinal.errors import USERS_ERRORS, InputError, Note, explained
from vicinal.io.decoding import legible
from vicinal.labeling.objects import commands as objects
from vicinal.labeling.pixels import commands as pixels
from vicinal.labeling.sequences import commands as sequences
from vicinal.progress import before_compiling
from vicinal.tagging import commands as tags
from vicinal.version import __version__

# The module of each kind has fit, compare, predict, evaluate, show_model and show_scores.
KINDS = {"pixels": pixels, "objects": objects, "sequences": sequences, "tags": tags}
_NEARLY_ALL = 0.99
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

Name = Literal["cells", "figures", "land", "mosaics", "motion", "plate", "sensors", "stains"]


def predict(options: PredictOptions) -> None:
    """Label or tag new images or tables."""
    sums = options.intervals or options.summary or options.report
    no_output = BadParameter("it is missing.", param_hint="'--output' / '-o'")
    if options.output is None and (sums is None or options.probabilities):
        raise no_output
    with progress_bars():
        with _importing():
            from vicinal.familiarity import one_warning
            from vicinal.loading import load_plain

            model = load_plain(options.model_file, options.trust)
        are_tables = model._kind == "sequences"
        if not (options.output or options.intervals or are_tables):
            raise no_output
        # A pipe may run for days, so its warning can't wait for the end.
        with nullcontext() if options.source == PIPE else one_warning():
            labeled, failures, counts = KINDS[model._kind].predict(model, options)
    if labeled and options.output != PIPE:
        print(f"Labeled {printing.count(labeled, 'file')}: {options.output or sums}")
        bouts = options.intervals if options.output else None
        printing.show_paths(Bouts=bouts, Probabilities=options.probabilities)
        if counts is not None:
            print()
            if are_tables:
                printing.show_activities(counts, options.summary)
            else:
                printing.show_counts(counts, options.measure, options.summary)
            printing.show_paths(Report=options.report)
    _raise_failures(failures, "labeled")


def evaluate(options: EvaluateOptions) -> None:
    """Score a model on labeled data that it hasn't seen."""
    from vicinal.familiarity import one_warning
    from vicinal.loading import load

    with progress_bars(), one_warning(scoring=True):
        model = load(options.model_file, trust=options.trust)
        scores = KINDS[model._kind].evaluate(model, options)
    if share := scores["training_share"]:
        part = "" if share > _NEARLY_ALL else f"about {max(share, 0.01):.0%} of "
        warnings.warn(
            f"The model was trained on {part}the labeled data of {options.source}, so this score "
            "is too high. Evaluate on data that was set aside before the fit.",
            stacklevel=1,
        )
    if options.as_json:
        printing.show_json(scores)
    else:
        KINDS[model._kind].show_scores(scores)
        printing.show_paths(Report=options.report)


def measure(
    source: Annotated[Path, Argument(metavar="LABELS", help="A label image, or a folder of them.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="TABLE", help="Write a table with a row for each object."),
    ] = None,
    images: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="The images whose brightness to measure. They must be named like the labels.",
        ),
    ] = None,
    numbered: Annotated[
        bool,
        Option(
            "--numbered", help="Take each value other than 0 for one object, and not for a class."
        ),
    ] = False,
    classes: shared.Classes = None,
    split: shared.Split = False,
    min_size: shared.MinSize = 1,
    ring: shared.Ring = None,
    track: shared.Track = False,
    summary: shared.Summary = None,
    outlines: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Also write outlines: .geojson for QuPath, .gpkg for a map, or a folder of them.",
        ),
    ] = None,
    check_points: Annotated[
        Path | None,
        Option(metavar="FILE.gpkg", help="Draw random points on a map, for you to label in QGIS."),
    ] = None,
    count: Annotated[
        int,
        Option(
            metavar="N",
            min=1,
            max=10**6,
            help="How many points to draw. Rare classes get some more.",
        ),
    ] = 500,
    seed: shared.Seed = 0,
    checked: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="The points that you have labeled. Vicinal then gives corrected areas with 95 % "
            "intervals.",
        ),
    ] = None,
    recursive: shared.Recursive = False,
    pick: shared.Pick = None,
    join: shared.Join = None,
    axes: shared.Axes = None,
    spacing: shared.Spacing = None,
    n_jobs: shared.Jobs = None,
) -> None:
    """Count and measure the objects of label images, or estimate a map's true areas."""
    from vicinal.io.inputs import FileSelection
    from vicinal.measuring.files import Destinations, measure_files
    from vicinal.measuring.label_files import MeasureOptions

    how = MeasureOptions(
        numbered, tuple(classes or ()), split, min_size, axes, spacing, ring, track
    )
    if check_points or checked:
        of_objects = [output, images, outlines, recursive, pick, join, how != MeasureOptions()]
        if any(of_objects) or (check_points and (checked or summary)):
            raise InputError(
                "--check-points goes only with --count and --seed, and --checked only with "
                "--summary. Do the rest in another command."
            )
        _check_map(source, check_points, count, seed, checked, summary)
        return
    if not (output or summary or outlines):
        raise InputError("Say where the measurements go, with -o or --summary.")
    others = [output, images, summary, outlines]
    selection = FileSelection.of(source, recursive=recursive, pick=pick, others=others)
    if join and images is None:
        raise InputError("--join is for the images. Give them with --images.")
    selection = replace(selection, stains={images: join} if images and join else {})
    with progress_bars():
        counts, failures = measure_files(
            source, images, selection, how, Destinations(output, summary, outlines), n_jobs
        )
    if counts is not None:
        printing.show_counts(counts, output, summary, outlines)
    _raise_failures(failures, "measured")


def _check_map(
    source: Path,
    new: Path | None,
    count: int,
    seed: int,
    checked: Path | None,
    summary: Path | None,
) -> None:
    from vicinal.measuring import check_points

    if new is not None:
        with progress_bars():
            drawn = check_points.write_check_points(source, new, count, seed)
        printing.show_check_points(source, new, *drawn)
    elif checked is not None:
        with progress_bars():
            areas = check_points.write_areas(source, checked, summary)
        printing.show_areas(areas)
        printing.show_paths(Summary=summary)


def info(model: shared.Model, as_json: shared.Json = False, trust: shared.Trust = False) -> None:
    """Describe a model: its input, classes and stages."""
    with _importing():
        from vicinal.archive.codec import read_header
        from vicinal.labeling.fitted import summarize
        from vicinal.loading import load_plain

        summary = summarize(load_plain(model, trust)) | read_header(model)
    if as_json:
        printing.show_json(summary)
    else:
        KINDS[summary["kind"]].show_model(summary)


def sample(
    name: Annotated[
        Name,
        Argument(
            metavar="NAME",
            help="cells (3-D microscopy), figures (tags), land (a GeoTIFF and polygons), "
            "mosaics (2-D textures), motion (raw signals), plate (nuclei to count), "
            "sensors (sequences) or stains (positive cells in wells).",
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The folder. Default: NAME.")
    ] = None,
) -> None:
    """Write small, simulated files to practice on."""
    from vicinal.practice import write_sample

    contents = write_sample(name, output or Path(name))
    width = max(len(str(path)) for path in contents)
    print("Wrote simulated practice data:")
    for path, content in contents.items():
        print(f"  {path!s:{width}}  {content}")


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for all of its files.")
    ] = Path("vicinal-demo"),
    jobs: shared.Jobs = None,
    seed: shared.Seed = 0,
) -> None:
    """Count and outline the coins on a photograph, from a few strokes. It needs no data."""
    from vicinal.practice.demo import BACKGROUND, write_coins

    names = "coins.png", "strokes.png", "coins.vicinal", "numbered.tif", "coins.csv", "report.html"
    picture, strokes, model, numbered, table, report = (output / name for name in names)
    write_coins(picture, strokes)
    print(f"{picture} shows 24 coins, and {strokes} has strokes on six of them.")
    threads = ["--jobs", jobs] if jobs else []
    seeded = ["--seed", seed] if seed else []
    for command in (
        ["fit", "objects", picture, strokes, "--background", BACKGROUND, "-o", model, *seeded],
        ["predict", model, picture, "-o", numbered, "--measure", table, "--report", report],
    ):
        words = [str(word) for word in (*command, *threads)]
        print(f"\n$ vicinal {shlex.join(words)}\n", flush=True)
        app(words, prog_name="vicinal", standalone_mode=False)
    print("\nOpen the report in a browser to see the outlines.")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"vicinal {__version__}")
        raise Exit


def vicinal(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Label images, volumes and sequences by their context, and tag whole items."""


def _raise_failures(failures: list[str], done: str) -> None:
    if failures:
        raise InputError("\n  ".join([f"{len(failures)} file(s) could not be {done}:", *failures]))


def _expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass that the command takes, as options in its place."""
    groups: dict[str, Any] = {}
    flat: list[Parameter] = []
    for name, parameter in signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        command(**values)

    keywords = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for parameter in flat]
    run.__signature__ = Signature(keywords)  # type: ignore[attr-defined]
    run.__doc__ = command.__doc__
    return run


def _make_app() -> Typer:
    app = Typer(
        callback=vicinal,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    fit = Typer(help="Train a model on labeled data.", no_args_is_help=True)
    compare = Typer(help="Cross-validate several methods side by side.", no_args_is_help=True)
    for name, kind in KINDS.items():
        fit.command(name)(_expanded(kind.fit))
        compare.command(name)(_expanded(kind.compare))
    app.add_typer(fit, name="fit")
    app.add_typer(compare, name="compare")
    for command in sample, demo, predict, evaluate, measure, info:
        app.command(command.__name__)(_expanded(command))
    return app


app = _make_app()


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. A user's mistake is one message, with exit status 2."""
    if arguments is None:  # The process is the command's own.
        atexit.register(gc.freeze)  # spares it a last collection
        before_compiling.append(_start_compiling)
    remove_leftovers()
    # These log their way through a damaged file or a lost scheduler before our message says so.
    for library in "tifffile", "distributed.client":
        logging.getLogger(library).addFilter(_is_critical)
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("vicinal", _escape)
        sys.stdout.reconfigure(errors="vicinal")
    try:
        with _stopping_cleanly() if arguments is None else nullcontext(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", Note)
            app(args=arguments, prog_name="vicinal")
    except USERS_ERRORS as error:
        print(f"Error: {legible(explained(error))}", file=sys.stderr)
        if arguments is None:  # A writer that was cut short fails again when it is collected.
            sys.unraisablehook = lambda _: None
        sys.exit(2)


@contextmanager
def _importing() -> Iterator[None]:
    """Pause the garbage collector, which would search the new modules in vain, again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # Together, these make all objects old without a search.
        gc.unfreeze()
        if was_on:
            gc.enable()


def _start_compiling() -> None:
    print(
        "Preparing Vicinal's code for this computer. That takes some seconds, and only once.",
        file=sys.stderr,
    )
    if (os.cpu_count() or 1) > 1:
        command = sys.executable, "-P", "-m", "vicinal.labeling.warming"
        quiet = subprocess.DEVNULL
        helper = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)
        atexit.register(helper.wait)
        atexit.register(helper.terminate)


class _Stopped(SystemExit):
    """A signal stopped the command. The exit status is the one that a shell reports for it."""


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Handle what SLURM, Docker and a closed terminal send, but not what `nohup` turned off."""
    handled = [number for number in _SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in handled:
        signal.signal(number, _stop)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_IGN if _is_stopping() else signal.SIG_DFL)


def _stop(number: int, _: object) -> None:
    if _is_stopping():  # `timeout` sends its signal twice.
        return
    # A finalizer or a library's callback would swallow the exception, so try again soon.
    again = Timer(1, os.kill, (os.getpid(), number))
    again.daemon = True
    again.start()
    raise _Stopped(128 + number)


def _is_stopping() -> bool:
    error = sys.exception()
    while error is not None and not isinstance(error, _Stopped):
        error = error.__context__
    return error is not None


def _is_critical(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.CRITICAL  # A level would be reset when Dask is imported.


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    kind = "Note" if isinstance(message, Note) else "Warning"
    print(f"{kind}: {legible(str(message))}", file=sys.stderr)


def _escape(error: Any) -> tuple[str, int]:
    """Spell out what the terminal can't show: a class in any script, or a file name's bytes."""
    text = legible(error.object[error.start : error.end])
    return text.encode("ascii", "backslashreplace").decode(), error.end
