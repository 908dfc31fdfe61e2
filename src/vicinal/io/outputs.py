"""Checks where output will go before the work starts, and delivers it without losing a file.

Each folder that receives output has a hidden manifest, with a line of digest and name for every
file that Vicinal has put there. A file is replaced only if it still matches such a line. Any other
counts as someone's work, and is moved aside. So a lost or damaged manifest can't cost a file.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import count
from os.path import lexists
from pathlib import Path
from tempfile import TemporaryFile

from vicinal.archive.codec import ModelFileError, read_header
from vicinal.atomic import nearest_existing, replacing_all
from vicinal.errors import FULL_DISK, InputError, note
from vicinal.io.catalog import (
    IMAGE_SUFFIXES,
    TABLE_SUFFIXES,
    TEXT_SUFFIX,
    WRITTEN_TABLE_SUFFIXES,
    files_of,
    is_store,
    suffix_of,
)

MANIFEST = ".vicinal_outputs"
ASIDE = "vicinal-moved-aside"
_SIDECARS = (".aux.xml", ".ovr", ".msk")  # GDAL would apply them to the new file


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse files that would replace an input or each other, or that can't be written."""
    inputs = [file for path in inputs for file in files_of(path) if file.exists()]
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
    """Put the draft in place. Whatever is there is moved aside, unless it is our own output."""
    digest = _digest(draft)
    output.parent.mkdir(parents=True, exist_ok=True)
    if not _is_model(draft):
        _record(output, digest)
    if output.exists() and not _is_replaceable(output, digest):
        aside = _move_aside(output)
        note(f"Moved {output} to {aside}: Vicinal has no record of writing it, or it was edited.")
    if output.is_dir():  # an earlier Zarr store, which goes when the drafts' folder does
        output.rename(draft.with_name(f"{draft.name}.replaced"))
    draft.replace(output)


def _record(output: Path, digest: str) -> None:
    """Add a line to the manifest. None is ever removed, so runs can share it without a lock."""
    manifest = output.with_name(MANIFEST)
    if not manifest.is_symlink():  # which would have us write to someone's file
        with suppress(OSError), manifest.open("ab") as file:
            if not file.tell():  # Whoever may write outputs to a shared folder may list them.
                manifest.chmod(output.parent.stat().st_mode & 0o666)
            file.write(_manifest_line(output, digest))


def _is_replaceable(output: Path, new_digest: str) -> bool:
    """Tell whether it is empty, equal to the new output, or unchanged since Vicinal wrote it."""
    try:
        if output.is_file() and (not output.stat().st_size or _is_model(output)):
            return True
        digest, manifest = _digest(output), output.with_name(MANIFEST)
        return digest == new_digest or _manifest_line(output, digest) in manifest.read_bytes()
    except OSError:
        return False


def _manifest_line(output: Path, digest: str) -> bytes:
    return os.fsencode(f"{digest}  {output.name}\n")


def _digest(path: Path) -> str:
    """Return the SHA-256 of a file, or of the names and contents of a Zarr store's files."""
    if not path.is_dir():
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for name in sorted(each.relative_to(path).as_posix() for each in path.rglob("*")):
        if (path / name).is_file():
            digest.update(ascii((name, _digest(path / name))).encode())
    return digest.hexdigest()


def _is_model(path: Path) -> bool:
    """A model's own header shows that Vicinal wrote it, so the manifest doesn't list it."""
    with suppress(ModelFileError):
        return path.is_file() and bool(read_header(path))
    return False


def _move_aside(output: Path) -> Path:
    """Move it to a subfolder that no command reads. Its name stays, to pair it with its image."""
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
