"""Output that appears whole or not at all, and scratch folders that don't stay."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from platform import node
from tempfile import TemporaryFile, gettempdir, mkdtemp
from zlib import crc32

from vicinal.errors import NO_ROOM, InputError, MissingDependencyError

Mover = Callable[[Path, Path], object]  # takes a finished draft and its place

_PREFIX, _HIDDEN = "vicinal-", ".vicinal-"
_LOCK = ".vicinal-lock"
# Some shared disks keep locks for each machine, so only the same machine can judge one.
_LOCKED_HERE = f"{_LOCK}-{crc32(os.fsencode(node())):08x}"
_PROBE = 2**22  # bytes; more than a database frees when it rolls back a failed write


def move(draft: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(path)


@contextmanager
def replacing_all(paths: Sequence[Path], mover: Mover = move) -> Iterator[list[Path]]:
    """Yield a draft of the same name for each file of one folder, and move them all on success."""
    with scratch_folder(nearest_existing(paths[0].parent), paths[0]) as folder:
        drafts = [folder / path.name for path in paths]
        yield drafts
        for draft, path in zip(drafts, paths, strict=True):
            mover(draft, path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft, which replaces whatever is at ``path`` on success."""
    with replacing_all([path]) as (draft,):
        yield draft


def nearest_existing(folder: Path) -> Path:
    return folder if folder.exists() else next(filter(Path.exists, folder.absolute().parents))


@contextmanager
def scratch_folder(parent: Path | None = None, output: Path | None = None) -> Iterator[Path]:
    """Yield a new folder, by default among the temporary files, and hidden if it is for an output.

    It is locked while in use. If the process is killed, the next one to work there removes it.
    """
    from filelock import FileLock  # slow to import

    parent = (parent or Path(gettempdir())).absolute()
    remove_leftovers(parent)
    with naming_full_disk(output or parent, parent, probe=False):
        folder = Path(mkdtemp(prefix=_HIDDEN if output else _PREFIX, dir=parent))
    lock = FileLock(folder / _LOCK, timeout=0, thread_local=False)
    try:
        with suppress(OSError, NotImplementedError):  # Not every disk has locks.
            lock.acquire()
            (folder / _LOCKED_HERE).touch()
        with naming_full_disk(output or parent, folder, probe=output is not None):
            yield folder
    finally:
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(parent: Path | None = None) -> None:
    """Remove each `scratch_folder` whose process has died."""
    parent = parent or Path(gettempdir())
    with suppress(OSError):
        for name in os.listdir(parent):  # noqa: PTH208 (a folder of outputs may be long)
            if name.startswith((_PREFIX, _HIDDEN)):
                _remove_if_left(parent / name)


def _remove_if_left(folder: Path) -> None:
    from filelock import FileLock

    with suppress(OSError, NotImplementedError):  # It is in use, or someone else's.
        if not folder.is_symlink() and (folder / _LOCKED_HERE).exists():
            with FileLock(folder / _LOCK, timeout=0):
                pass
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def naming_full_disk(output: Path, folder: Path, *, probe: bool = True) -> Iterator[None]:
    """Turn a lack of room for the drafts in ``folder`` into an OSError that names the ``output``.

    Libraries report a full disk each in their own way, often without its error number. So with
    ``probe``, any failure is followed by a test write, whose error tells the cause.
    """
    try:
        yield
    except (InputError, MissingDependencyError, MemoryError):
        raise
    except Exception as error:
        code = None
        if isinstance(error, OSError) and error.errno is not None:
            is_ours = Path(str(error.filename)).absolute().is_relative_to(folder.absolute())
            if error.errno not in NO_ROOM or not (is_ours or (probe and not error.filename)):
                raise
            code = error.errno
        elif not probe:
            raise
        if not getattr(error, "filename", None):
            if found := _lack_of_room(folder):
                code = found
            elif found := _lack_of_room(Path(gettempdir()), grow=False):  # where openpyxl works
                code, output = found, Path(gettempdir())
        if code is None:
            raise
        raise OSError(code, os.strerror(code), str(output)) from error


def _lack_of_room(folder: Path, *, grow: bool = True) -> int | None:
    """Return why a new file can't be written, or can't ``grow`` beyond the largest one there."""
    try:
        sizes = [path.stat().st_size for path in folder.rglob("*")] if grow else []
        with TemporaryFile(dir=folder) as file:
            file.seek(max(sizes, default=0))
            file.write(os.urandom(_PROBE))  # which no disk can compress
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return error.errno if error.errno in NO_ROOM else None
    return None
