"""Lets a command that is told to stop clean up, as it does after Ctrl-C."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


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
