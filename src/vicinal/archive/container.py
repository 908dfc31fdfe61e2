"""The zip: a header with the format's version and a digest, the model's JSON, and its arrays."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo, is_zipfile

from vicinal.atomic import replacing
from vicinal.errors import InputError
from vicinal.version import __version__

FORMAT = 2
MOST_BYTES = 2 * 2**30
MOST_JSON_BYTES = 64 * 2**20
_MOST_MEMBERS = 50_000
_HEADER = "header.json"
_FIRST_NAME = 30  # where a zip has the name of its first member
# Whatever the standard library and our own checks raise on bytes that aren't what they should be.
_DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    ArithmeticError,
    AssertionError,
    RuntimeError,
)


class ModelFileError(InputError):
    """A model file that can't be opened or written."""


class NoModelError(ModelFileError):
    """A file of another format, given in place of a model."""


def write_members(path: Path, members: Mapping[str, bytes]) -> None:
    _check_sizes(path, {name: len(data) for name, data in members.items()})
    header = {"format": FORMAT, "vicinal": __version__, "sha256": _digest(members)}
    with replacing(path) as draft, ZipFile(draft, "w") as archive:
        for name, data in {_HEADER: json.dumps(header).encode(), **members}.items():
            # A ZipInfo has a fixed date, so that equal models make equal files.
            archive.writestr(ZipInfo(name), data, ZIP_DEFLATED)


def read_header(path: Path) -> dict[str, Any]:
    """Return the file's ``format`` version, and the version of ``vicinal`` that wrote it."""
    with _opened(Path(path)) as (_, header):
        return {"format": header["format"], "vicinal": str(header["vicinal"])}


def read_members(path: Path) -> tuple[dict[str, bytes], int]:
    """Return the members, and the file's format."""
    with _opened(path) as (archive, header):
        members = {name: _read(archive, name) for name in set(archive.namelist()) - {_HEADER}}
        if _digest(members) != header["sha256"]:
            raise ValueError("its contents have changed since it was saved")
        return members, header["format"]


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Report whatever goes wrong inside as damage to the file."""
    try:
        yield
    except ModelFileError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(
            f"{path} is damaged, or is no Vicinal model ({error}). Copy it again from its source, "
            "or fit the model again."
        ) from error


def _digest(members: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(f"{name}:{len(members[name])}:".encode())
        digest.update(members[name])
    return digest.hexdigest()


def _check_sizes(path: Path, sizes: Mapping[str, int]) -> None:
    text = sum(size for name, size in sizes.items() if name.endswith(".json"))
    if sum(sizes.values()) > MOST_BYTES or text > MOST_JSON_BYTES or len(sizes) > _MOST_MEMBERS:
        raise ModelFileError(
            f"{path} is too large for a model file: unpacked, it may hold {MOST_BYTES >> 20} MiB, "
            f"of which {MOST_JSON_BYTES >> 20} MiB text. Fit fewer or smaller trees."
        )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[ZipFile, dict[str, Any]]]:
    with path.open("rb") as file, reporting_damage(path), _zip(path, file) as archive:
        _check_sizes(path, {member.filename: member.file_size for member in archive.infolist()})
        header = json.loads(_read(archive, _HEADER))
        if type(header["format"]) is not int or header["format"] < 1:
            raise ValueError("it has no valid format version")
        if header["format"] > FORMAT:
            raise ModelFileError(
                f"{path} has format {header['format']}, from a newer Vicinal; this one reads up to "
                f"format {FORMAT}. Upgrade Vicinal to open it."
            )
        yield archive, header


def _zip(path: Path, file: BinaryIO) -> ZipFile:
    """A model starts with its header's entry, which tells a damaged one from another format."""
    start = file.read(_FIRST_NAME + len(_HEADER))
    if is_zipfile(file):
        if _HEADER in (archive := ZipFile(file)).namelist() or start.endswith(_HEADER.encode()):
            return archive
    elif b"PK".startswith(start[:2]) or not any(start):
        raise ValueError("it is cut off or overwritten")
    raise NoModelError(f"{path} is no Vicinal model. Give a file that `vicinal fit` has written.")


def _read(archive: ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type > ZIP_DEFLATED:
        raise ValueError("it uses an unknown compression")
    with archive.open(member) as file:
        return file.read(member.file_size)  # never more than was declared and checked
