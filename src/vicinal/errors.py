"""Errors that are a user's to fix, as opposed to bugs, and pieces of their messages."""

import errno
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import gettempdir
from types import ModuleType

_MOST_LISTED = 20


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message gives the cause and the remedy."""


class MissingDependencyError(ImportError):
    """Something has to be installed first. The message gives the command."""


class ClusterError(ConnectionError):
    """A Dask cluster failed, and not the work that it was given."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"{purpose} needs {module}. To add it, go to the folder that you installed Vicinal "
            f'from, and run: pip install ".[{extra}]"'
        ) from error


USERS_ERRORS = (InputError, MissingDependencyError, OSError, MemoryError)
FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
NO_ROOM = (*FULL_DISK, errno.EFBIG)


def explained(error: Exception) -> str:
    """Return the message for one of `USERS_ERRORS`."""
    if isinstance(error, MemoryError):
        return "There isn't enough memory. Close other programs, or work on less at a time."
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        what, remedy = error.filename or "the output", "write to another disk"
        if what == gettempdir():
            what, remedy = f"scratch files in {what}", "set TMPDIR to a folder on another disk"
        return f"The disk has no room for {what} ({error.strerror}). Free some space, or {remedy}."
    if isinstance(error, OSError) and not isinstance(error, ClusterError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Check the path, its permissions and free space."
    return str(error)


class Note(UserWarning):
    """Something that a job left out or moved, which doesn't stop it."""


def note(text: str) -> None:
    """Tell the user at once, so that it is said however the job ends, and beside any JSON."""
    warnings.warn(text, Note, stacklevel=2)


@contextmanager
def naming(source: Path) -> Iterator[None]:
    """Add the file's name to a model's complaints, since it only sees columns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def listed(values: Collection[object]) -> str:
    more = f" and {len(values) - _MOST_LISTED:,} more" if len(values) > _MOST_LISTED else ""
    return ", ".join(map(str, list(values)[:_MOST_LISTED])) + more
