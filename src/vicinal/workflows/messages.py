"""Pieces of the messages about users' files."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from vicinal.errors import InputError

_MOST_LISTED = 20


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
