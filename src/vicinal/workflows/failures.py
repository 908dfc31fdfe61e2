"""Tells a bad file, which a folder's run goes past, from what ends the run."""

from pathlib import Path

from vicinal.errors import FULL_DISK, USERS_ERRORS, ClusterError, explained


def ends_the_run(error: Exception) -> bool:
    """Tell whether every further file would fail alike."""
    return isinstance(error, ClusterError) or (
        isinstance(error, OSError) and error.errno in FULL_DISK
    )


def failure_of(file: Path, error: Exception) -> str:
    """Say what went wrong, naming the file."""
    if not isinstance(error, USERS_ERRORS):
        return f"{file}: an unexpected {error!r}. Give this file alone to see the traceback."
    message = explained(error)
    return message if str(file) in message else f"{file}: {message}"
