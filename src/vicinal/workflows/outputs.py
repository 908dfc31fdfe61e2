"""Checks where output will go before the work starts, and delivers a batch all at once."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from vicinal._errors import InputError
from vicinal.formats.names import TABLE_SUFFIXES, suffix_of


def check_outputs(outputs: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse files that would replace an input or each other, or that can't be written."""
    protected = {_identity(path) for path in inputs}
    planned: set[Path] = set()
    for output in outputs:
        if output.is_dir():
            raise InputError(f"{output} is a folder. Give the output a file's name.")
        if output.exists() and not output.is_file():
            raise InputError(f"{output} is not an ordinary file. Choose another output.")
        if output.exists() and _identity(output) in protected:
            raise InputError(f"{output} is an input, and would be replaced. Choose another output.")
        if output.resolve() in planned:
            raise InputError(f"{output} would be written twice. Give each output its own place.")
        planned.add(output.resolve())
    for folder in {output.parent for output in outputs}:
        _check_writable(folder)


def check_report(report: Path, inputs: Iterable[Path]) -> None:
    check_outputs([report], inputs)
    if report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{report} isn't named like a web page. End it in .html.")


def check_table_name(output: Path) -> None:
    if suffix_of(output) not in TABLE_SUFFIXES:
        raise InputError(f"{output} doesn't name a table's format. End it in .csv or .csv.gz.")


@contextmanager
def drafting(outputs: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a draft for each file of one folder, and move them there if all were written."""
    folder = outputs[0].parent
    with TemporaryDirectory(prefix=".vicinal-", dir=_nearest_existing(folder)) as scratch:
        drafts = [Path(scratch) / output.name for output in outputs]
        yield drafts
        folder.mkdir(parents=True, exist_ok=True)
        for draft, output in zip(drafts, outputs, strict=True):
            draft.replace(output)


def _identity(path: Path) -> tuple[int, int]:
    """Identify a file through links and through file systems that ignore case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if path.exists())


def _check_writable(folder: Path) -> None:
    try:
        TemporaryFile(dir=_nearest_existing(folder)).close()
    except OSError as error:
        raise InputError(
            f"Can't write in {folder}: {error.strerror}. Choose another place for the output."
        ) from error
