"""The folder beside an output in which a run works, and from which a killed one resumes."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from vicinal import __version__
from vicinal._errors import InputError, MissingDependencyError

_LOCK = "lock"


def fingerprint(files: Iterable[Path], settings: object) -> str:
    """Name a piece of work, so that it is resumed only if nothing that it depends on changed."""
    digest = sha256(repr((__version__, settings)).encode(errors="backslashreplace"))
    for file in files:
        for path in sorted(file.rglob("*")) if file.is_dir() else [file]:
            status = path.stat()
            digest.update(ascii((path.absolute(), status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:24]


@contextmanager
def unfinished(folder: Path, keys: Iterable[str]) -> Iterator[Path]:
    """Hold the folder, cleared of all but the work on ``keys``, and remove it at the end.

    It stays if the run is killed, or ends in a failure that may pass, such as a lost cluster.
    """
    folder.mkdir(mode=0o700, exist_ok=True)
    if any(folder.iterdir()) and not (folder / _LOCK).exists():
        raise InputError(f"{folder} is in the way of Vicinal's scratch files. Move it.")
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is working in {folder}. Wait for it, or stop it.") from None
    is_of_use = False
    try:
        wanted = {*keys, _LOCK}
        for stale in [each for each in folder.iterdir() if each.name not in wanted]:
            shutil.rmtree(stale)
        yield folder
    except Exception as error:
        is_of_use = not isinstance(error, InputError | MissingDependencyError)
        raise
    finally:
        lock.release()
        if is_of_use:
            (folder / _LOCK).touch()  # some platforms delete it on release
        else:
            shutil.rmtree(folder, ignore_errors=True)


def check_space(folder: Path, needed: int, name: str) -> None:
    """Refuse work that needs more bytes than are free, or are already held by it in ``folder``."""
    held = sum(path.stat().st_size for path in folder.rglob("*"))
    free = shutil.disk_usage(folder).free + held
    if needed > free:
        raise InputError(
            f"Labeling {name} needs about {needed / 1e9:.3g} GB of space beside the output, "
            f"but {free / 1e9:.3g} GB are free there. Put the output on a larger disk."
        )
