"""Opening and describing a model file of any kind."""

from os import PathLike
from pathlib import Path
from typing import Any

from vicinal import late
from vicinal.archive import codec
from vicinal.archive.container import NoModelError, read_header, reporting_damage
from vicinal.archive.names import Finder
from vicinal.formats.foreign import content_of
from vicinal.formats.names import format_of
from vicinal.formats.rows import Format
from vicinal.workflows.kinds import kind_of
from vicinal.workflows.saved_names import find, find_plain


def load(path: str | PathLike[str], *, trust: bool = False) -> Any:
    """Open a model that ``save`` wrote, with this or any earlier version of Vicinal.

    Parameters
    ----------
    path : path-like
    trust : bool, default=False
        Also open a file that holds other libraries' estimators or your own classes. That can run
        code, so do it only for files whose source you trust.

    Returns
    -------
    PixelLabeler, ObjectLabeler, SequenceLabeler or Tagger

    Raises
    ------
    ValueError
        If the file is damaged, too large, from a newer version, or needs ``trust``.
    """
    return _opened(Path(path), trust, find)


def load_plain(path: Path, trust: bool) -> Any:
    """Open a model to run or describe. One of images then starts without scikit-learn."""
    with late.importing():  # The first kernel that checks it brings most of Numba.
        return _opened(path, trust, find_plain)


def _opened(path: Path, trust: bool, finder: Finder) -> Any:
    try:
        model, version = codec.read(path, trust, finder)
    except (NoModelError, IsADirectoryError) as error:
        raise NoModelError(
            f"{path} is {_what(path)}, and no Vicinal model. Give the file that `vicinal fit` or "
            "`save` wrote. In a command, the model comes before the data."
        ) from error
    with reporting_damage(path):
        return kind_of(model).open(model, version)


def _what(path: Path) -> str:
    if content := content_of(path):
        return content[0]
    if row := format_of(path, Format):
        return f"a data file ({row.name})"
    return "a folder" if path.is_dir() else "a file of another program"


def summary_of(model: object) -> dict[str, Any]:
    return kind_of(model).summarize(model)


def describe_model(path: Path, *, trust: bool = False) -> dict[str, Any]:
    return {**summary_of(load_plain(path, trust)), **read_header(path)}
