"""The ``vicinal`` command. Commands import the library when they run, so that help is instant."""

import atexit
import codecs
import gc
import io
import logging
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Timer
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from vicinal.atomic import remove_leftovers
from vicinal.commands import options, running
from vicinal.commands import printing as display
from vicinal.commands.kinds import MODULES
from vicinal.commands.printing import print_stages, progress_bars
from vicinal.errors import USERS_ERRORS, Note, explained
from vicinal.io.decoding import legible
from vicinal.measuring import commands as measuring
from vicinal.progress import before_compiling
from vicinal.version import __version__

Name = Literal["cells", "figures", "land", "mosaics", "motion", "plate", "sensors"]
app = Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
fit = Typer(help="Train a model on labeled data.", no_args_is_help=True)
compare = Typer(help="Cross-validate several methods side by side.", no_args_is_help=True)
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def sample(
    name: Annotated[
        Name,
        Argument(
            metavar="NAME",
            help="cells (3-D microscopy), figures (tags), land (a GeoTIFF and polygons), "
            "mosaics (2-D textures), motion (raw signals), plate (nuclei to count) "
            "or sensors (sequences).",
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
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the picture and model.")
    ] = Path("vicinal-demo"),
    jobs: options.Jobs = None,
    seed: options.Seed = 0,
) -> None:
    """Train on texture mosaics and show what each stage adds. Needs no data."""
    from vicinal.practice.demo import run_demo

    picture, model = output / "stages.png", output / "textures.vicinal"
    with progress_bars():
        scores = run_demo(picture, model, jobs, seed)
    print("Brick, grass or gravel? Stage 1 sees only the texture around each pixel.")
    print("Each later stage also sees what the one before made of the neighborhood.\n")
    print_stages(scores, "held-out mean IoU")
    print(f"Picture: {picture}\nModel: {model}")


for kind, module in MODULES.items():
    fit.command(kind)(module.fit)
    compare.command(kind)(module.compare)
app.add_typer(fit, name="fit")
app.add_typer(compare, name="compare")
for command in sample, demo, running.predict, running.evaluate, measuring.measure:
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
    from vicinal.kinds import describe_model

    summary = describe_model(model, trust=trust)
    (display.show_json if as_json else MODULES[summary["kind"]].show_model)(summary)


def start_compiling() -> None:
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
    """Its status is the one that a shell reports for the signal."""


@contextmanager
def stopping_cleanly() -> Iterator[None]:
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


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. A user's mistake is one message, with exit status 2."""
    if arguments is None:  # The process is the command's own.
        atexit.register(gc.freeze)  # spares it a last collection
        before_compiling.append(start_compiling)
    remove_leftovers()
    # These log their way through a damaged file or a lost scheduler before our message says so.
    for library in "tifffile", "distributed.client":
        logging.getLogger(library).addFilter(_is_critical)
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("vicinal", _escape)
        sys.stdout.reconfigure(errors="vicinal")
    try:
        with stopping_cleanly() if arguments is None else nullcontext(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", Note)
            app(args=arguments, prog_name="vicinal")
    except USERS_ERRORS as error:
        print(f"Error: {legible(explained(error))}", file=sys.stderr)
        if arguments is None:  # A writer that was cut short fails again when it is collected.
            sys.unraisablehook = lambda _: None
        sys.exit(2)


def _is_critical(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.CRITICAL  # A level would be reset when Dask is imported.


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    kind = "Note" if isinstance(message, Note) else "Warning"
    print(f"{kind}: {legible(str(message))}", file=sys.stderr)


def _escape(error: Any) -> tuple[str, int]:
    """Spell out what the terminal can't show: a class in any script, or a file name's bytes."""
    text = legible(error.object[error.start : error.end])
    return text.encode("ascii", "backslashreplace").decode(), error.end
