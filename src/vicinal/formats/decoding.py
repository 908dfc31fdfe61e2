"""Turns a decoder's failure into a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vicinal.errors import InputError, MissingDependencyError


@contextmanager
def decoding(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MissingDependencyError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # On a damaged file, decoders raise errors of every type.
        raise InputError(
            f"{path} can't be read as {format_name} ({error}). "
            "It may be damaged or misnamed: copy or export it again."
        ) from error
