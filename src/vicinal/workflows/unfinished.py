"""The folder beside an output in which a run works, and from which a stopped one resumes."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from vicinal.errors import InputError
from vicinal.formats.names import on_disk
from vicinal.version import __version__

RESUMES = "The same command resumes from there."
_LOCK = "lock"


def fingerprint(files: Iterable[Path], settings: object) -> str:
    """Name a piece of work, so that it is resumed only if nothing that it depends on changed."""
    digest = sha256(repr((__version__, settings)).encode(errors="backslashreplace"))
    for file in files:
        digest.update(ascii(file.absolute()).encode())
        with suppress(OSError):  # whoever reads the file will say what is wrong with it
            for path in sorted(file.rglob("*")) if file.is_dir() else [on_disk(file)]:
                status = path.stat()
                digest.update(ascii((path.absolute(), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:24]


@contextmanager
def unfinished(folder: Path, keys: Iterable[str]) -> Iterator[Path]:
    """Hold the folder, cleared of all but the subfolders that ``keys`` name.

    It is removed at the end, unless some of those are still there for a later run.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _LOCK).exists():
        raise InputError(f"{folder} is in the way of Vicinal's scratch files. Move it.")
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is working in {folder}. Wait for it, or stop it.") from None
    try:
        discard(folder, but=keys)
        yield folder
    finally:
        lock.release()
        if any(each.name != _LOCK for each in folder.glob("*")):
            (folder / _LOCK).touch()  # some platforms delete it on release
        else:
            shutil.rmtree(folder, ignore_errors=True)


def place_for(output: Path, is_folder: bool, ending: str = ".unfinished") -> Path:
    """Return where to work: on the output's disk, and where an earlier run did."""
    output = output.resolve() if is_folder else output.absolute()
    beside = output.parent / (output.name + ending)
    return output / beside.name if is_folder and output.is_dir() and not beside.exists() else beside


def discard(folder: Path, but: Iterable[str] = ()) -> None:
    """Give up the work in an `unfinished` folder."""
    kept = {*but, _LOCK}
    for each in [each for each in folder.iterdir() if each.name not in kept]:
        shutil.rmtree(each, ignore_errors=True)


def check_space(folder: Path, needed: int, name: str) -> None:
    """Refuse work that needs more bytes than are free, or are already held by it in ``folder``."""
    held = sum(path.stat().st_size for path in folder.rglob("*"))
    free = shutil.disk_usage(folder).free + held
    if needed > free:
        raise InputError(
            f"Labeling {name} needs about {needed / 1e9:.3g} GB of space beside the output, "
            f"but {free / 1e9:.3g} GB are free there. Put the output on a larger disk."
        )
