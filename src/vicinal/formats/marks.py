"""Tells Vicinal's own untouched outputs, which a later run may replace, from all other files.

A mark holds a digest of the rest of the file, so an editor that keeps metadata still voids it.
Whatever goes wrong with a mark errs on the safe side: the file counts as someone's work.
"""

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from vicinal.archive.container import ModelFileError, read_header
from vicinal.formats.names import format_of
from vicinal.formats.rows import Format
from vicinal.formats.slots import HTML, Slot

_PREFIX = b"Vicinal output "
_BLANK = _PREFIX + b"0" * 64
_BLOCK = 2**20
_SECOND, _TICK = 10**9, 100  # nanoseconds; Windows keeps no finer times
_ZARR_KEY = "vicinal"


def add_mark(path: Path) -> None:
    """Mark a file or Zarr store that Vicinal has just written."""
    if is_marked(path):
        return
    if path.is_dir():
        file, document, attributes = _zarr_attributes(path)
        attributes[_ZARR_KEY] = _store_digest(path, file, document)
        file.write_text(json.dumps(document, indent=2))
    elif slot := _slot(path):
        with path.open("r+b") as stream:
            start, stop = _span(stream, slot, slot.replaced)
            wrapped = slot.wrap(_PREFIX + _digest(stream, start, stop).encode())
            stream.seek(stop)
            rest = stream.read()
            stream.seek(start)
            stream.write(wrapped + rest)
    else:
        status = path.stat()
        time = status.st_mtime_ns - (status.st_mtime_ns - _fraction(path)) % _SECOND
        with suppress(OSError):  # Some shares don't let times be set.
            os.utime(path, ns=(status.st_atime_ns, time))


def is_marked(path: Path) -> bool:
    """Tell whether Vicinal wrote it, and nobody has changed it since."""
    try:
        if path.is_dir():
            file, document, attributes = _zarr_attributes(path)
            return bool(attributes.pop(_ZARR_KEY) == _store_digest(path, file, document))
        if _is_model(path):  # It has a header and a digest of its own.
            return True
        if slot := _slot(path):
            with path.open("rb") as stream:
                start, stop = _span(stream, slot, len(slot.wrap(_BLANK)))
                stream.seek(start)
                found = stream.read(stop - start)
                return _PREFIX in found and found == slot.wrap(
                    _PREFIX + _digest(stream, start, stop).encode()
                )
        return path.stat().st_mtime_ns % _SECOND == _fraction(path)
    except (OSError, ValueError, KeyError):
        return False


def _slot(path: Path) -> Slot | None:
    if row := format_of(path, Format):
        return row.slot
    return HTML if path.suffix.lower() in (".html", ".htm") else None


def _is_model(path: Path) -> bool:
    with suppress(ModelFileError):
        return bool(read_header(path))
    return False


def _span(file: BinaryIO, slot: Slot, length: int) -> tuple[int, int]:
    stop = length if slot.end is None else slot.end(file, file.seek(0, os.SEEK_END))
    return stop - length, stop


def _digest(file: BinaryIO, start: int = 0, stop: int = 0) -> str:
    """Digest all but the bytes from ``start`` to ``stop``."""
    digest = sha256()
    file.seek(0)
    for done in range(0, start, _BLOCK):
        digest.update(file.read(min(_BLOCK, start - done)))
    file.seek(stop)
    while block := file.read(_BLOCK):
        digest.update(block)
    return digest.hexdigest()


def _fraction(path: Path) -> int:
    """Return the mark of a file with no room for one, such as CSV or .npy.

    It is the part of its modification time after the whole seconds. A record beside the file
    would do too, but would trip up the scripts that read every file of an output folder.
    """
    with path.open("rb") as file:
        return (int(_digest(file), 16) % (_SECOND // _TICK - 1) + 1) * _TICK


def _zarr_attributes(store: Path) -> tuple[Path, dict, dict]:
    """Return the file with the store's attributes, all that it holds, and the attributes in it."""
    file = store / ("zarr.json" if (store / "zarr.json").exists() else ".zattrs")
    document = json.loads(file.read_bytes())
    return file, document, document["attributes"] if file.name == "zarr.json" else document


def _store_digest(store: Path, own: Path, document: dict) -> str:
    digest = sha256(json.dumps(document, sort_keys=True).encode())
    for name in sorted(path.relative_to(store).as_posix() for path in store.rglob("*")):
        if (path := store / name) != own and path.is_file():
            with path.open("rb") as file:
                digest.update(ascii((name, _digest(file))).encode())
    return digest.hexdigest()
