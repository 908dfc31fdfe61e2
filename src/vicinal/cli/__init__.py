"""The ``vicinal`` command. Commands import the library when they run, so that help is instant."""

import atexit
import gc
import io
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from vicinal.cli.commands import app
from vicinal.cli.first_run import start_compiling
from vicinal.errors import USERS_ERRORS, explained
from vicinal.progress import before_compiling
from vicinal.workflows.messages import Note


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit. A user's mistake is one message, with exit status 2."""
    if arguments is None:  # The process is the command's own.
        atexit.register(gc.freeze)  # spares it a last collection
        before_compiling.append(start_compiling)
    # These log their way through a damaged file or a lost scheduler before our message says so.
    for library in "tifffile", "distributed.client":
        logging.getLogger(library).addFilter(_is_critical)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Class names may be in any script.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("always", Note)
            app(args=arguments, prog_name="vicinal")
    except USERS_ERRORS as error:
        print(f"Error: {explained(error)}", file=sys.stderr)
        sys.exit(2)


def _is_critical(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.CRITICAL  # A level would be reset when Dask is imported.


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"{'Note' if isinstance(message, Note) else 'Warning'}: {message}", file=sys.stderr)
