"""The ``vicinal`` command. Commands import the library when they run, so that help is instant."""

import atexit
import codecs
import gc
import io
import logging
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from vicinal.atomic import remove_leftovers
from vicinal.cli.commands import app
from vicinal.cli.first_run import start_compiling
from vicinal.cli.stopping import stopping_cleanly
from vicinal.errors import USERS_ERRORS, explained
from vicinal.formats.byte_names import legible
from vicinal.progress import before_compiling
from vicinal.workflows.messages import Note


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
