"""Turns a decoder's failure into a message that names the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vicinal.errors import InputError, MissingDependencyError
from vicinal.formats.foreign import how_to_rename

# How decoders say that a file is of a version, or has a codec, that they don't know.
_UNSUPPORTED = re.compile(
    r"not (yet )?(supported|implemented|available)|unsupported|only support|cannot handle"
    r"|unknown codec|not a known COMPRESSION|zarr_format|parent\.version",
    re.IGNORECASE,
)


@contextmanager
def decoding(path: Path, format_name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MissingDependencyError, FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:  # On a damaged file, decoders raise errors of every type.
        advice = "It may be damaged or misnamed: copy or export it again."
        if isinstance(error, NotImplementedError) or _UNSUPPORTED.search(str(error)):
            advice = (
                "Vicinal doesn't read this version or variant of the format. Export it again in "
                "the usual one, or in another format."
            )
        message = f"{path} can't be read as {format_name} ({error}). {advice}"
        raise InputError(how_to_rename(path) or message) from error
