"""Checks where output will go before the work starts, and delivers it without losing a file.

A mark holds a digest of the rest of the file, so an editor that keeps metadata still voids it.
Whatever goes wrong with a mark errs on the safe side: the file counts as someone's work.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from filecmp import cmp
from hashlib import sha256
from itertools import count
from os.path import lexists
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NamedTuple

from vicinal.archive.container import ModelFileError, read_header
from vicinal.atomic import move, nearest_existing, replacing_all
from vicinal.errors import FULL_DISK, InputError, note
from vicinal.io.catalog import (
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    TEXT_SUFFIX,
    WRITTEN_TABLE_SUFFIXES,
    Format,
    format_of,
    is_store,
    on_disk,
    suffix_of,
)
from vicinal.io.slots import HTML, Slot

_PREFIX = b"Vicinal output "
_BLANK = _PREFIX + b"0" * 64
_BLOCK = 2**20
_SECOND, _TICK = 10**9, 100  # nanoseconds; Windows keeps no finer times
_ZARR_KEY = "vicinal"
ASIDE = "vicinal-moved-aside"
_SIDECARS = (".aux.xml", ".ovr", ".msk")  # GDAL would apply them to the new file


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


class Batch(NamedTuple):
    """How many files were labeled, and what was wrong with each of the others.

    ``delivered`` pairs each file of labels with its input. ``counts`` is the table that sums up
    their objects, if those were measured. A file of labels has the ``unfamiliar`` share of each
    of its input's time points, where the model could measure it.
    """

    labeled: int
    failures: list[str]
    delivered: Sequence[tuple[Path, Path]] = ()
    counts: Any = None
    unfamiliar: Mapping[Path, Sequence[float]] = {}


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse files that would replace an input or each other, or that can't be written."""
    inputs = list(map(on_disk, inputs))
    protected = {_identity(path) for path in inputs}
    stores = {path.resolve() for path in inputs if path.is_dir() and suffix_of(path)}
    around_inputs = {folder for path in inputs for folder in path.resolve().parents}
    planned: set[Path] = set()
    for output in outputs:
        if output.resolve() in around_inputs or stores.intersection(output.resolve().parents):
            raise InputError(f"{output} holds an input, or lies in one. Choose another output.")
        if output.is_dir() and not is_store(output):
            raise InputError(f"{output} is a folder. Give the output a file's name.")
        if output.exists() and not (output.is_file() or output.is_dir()):
            raise InputError(f"{output} is not an ordinary file. Choose another output.")
        if output.exists() and _identity(output) in protected:
            raise InputError(f"{output} is an input, and would be replaced. Choose another output.")
        if output.resolve() in planned:
            raise InputError(f"{output} would be written twice. Give each output its own place.")
        planned.add(output.resolve())
    for folder in {output.parent for output in outputs}:
        _check_writable(folder)


def check_model_file(output: Path, inputs: Iterable[Path]) -> None:
    check_outputs([output], inputs)
    if suffix_of(output) in IMAGE_SUFFIXES + TABLE_SUFFIXES:
        raise InputError(f"{output} is named like data, not a model. End it in .vicinal.")


def check_report(report: Path, inputs: Iterable[Path]) -> None:
    check_outputs([report], inputs)
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{report} isn't named like a web page. End it in .html.")


def check_table_name(output: Path) -> None:
    if suffix_of(output) not in (*WRITTEN_TABLE_SUFFIXES, TEXT_SUFFIX):
        suffixes = ", ".join(WRITTEN_TABLE_SUFFIXES)
        raise InputError(f"{output} doesn't name a table's format. End it in {suffixes}.")


def drafting(outputs: Sequence[Path]) -> AbstractContextManager[list[Path]]:
    """Yield a draft for each file of one folder, and `deliver` them if all were written."""
    return replacing_all(outputs, deliver)


def deliver(draft: Path, output: Path) -> None:
    """Mark the draft and put it in place. Any file there without a mark is moved aside."""
    is_in_the_way = output.exists() and not _is_dispensable(output, draft)
    add_mark(draft)  # first, since a full disk may refuse it
    if is_in_the_way:
        aside = _move_aside(output)
        note(f"Moved {output} to {aside}: Vicinal hadn't marked it as its own, or it was edited.")
    if output.is_dir():  # an earlier Zarr store, which goes when the drafts' folder does
        output.rename(draft.with_name(f"{draft.name}.replaced"))
    move(draft, output)


def _is_dispensable(output: Path, draft: Path) -> bool:
    """Tell whether it is ours, or holds nothing that the draft doesn't."""
    with suppress(OSError):
        if output.is_file() and (not output.stat().st_size or cmp(output, draft, shallow=False)):
            return True
    return is_marked(output)


def _move_aside(output: Path) -> Path:
    """Keep its name, so that it still pairs with its image, in a subfolder, which no job reads."""
    sidecars = [output.with_name(output.name + ending) for ending in _SIDECARS]
    files = [output, *filter(Path.exists, sidecars)]
    folder = next(
        each
        for each in (output.parent / (ASIDE + f"-{n}" * (n > 1)) for n in count(1))
        if not lexists(each) or (each.is_dir() and not any(lexists(each / f.name) for f in files))
    )
    folder.mkdir(exist_ok=True)
    for file in files:
        if file.is_symlink():  # A relative link would dangle there.
            (folder / file.name).symlink_to(file.resolve(), file.is_dir())
            file.unlink()
        else:
            file.rename(folder / file.name)
    return folder / output.name


def _identity(path: Path) -> tuple[int, int]:
    """Identify a file through links and through file systems that ignore case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_writable(folder: Path) -> None:
    try:
        TemporaryFile(dir=nearest_existing(folder)).close()
    except OSError as error:
        if error.errno in FULL_DISK:
            raise OSError(error.errno, error.strerror, str(folder)) from error
        raise InputError(
            f"Can't write in {folder}: {error.strerror}. Choose another place for the output."
        ) from error
