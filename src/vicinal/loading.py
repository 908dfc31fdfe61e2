"""Opens a model file of any kind, and checks it as a whole."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from vicinal.archive import codec
from vicinal.archive.codec import NoModelError, reporting_damage
from vicinal.archive.names import NAMES, SavedName
from vicinal.io.catalog import Format, format_of
from vicinal.io.decoding import content_of
from vicinal.labeling.fitted import SavedImageModel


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
    return _open(Path(path), trust, {})


def load_plain(path: Path, trust: bool) -> Any:
    """Like `load`, but give a `SavedImageModel` for images, which starts without scikit-learn."""
    kinds = {"PixelLabeler": "pixels", "ObjectLabeler": "objects"}
    return _open(path, trust, {name: partial(SavedImageModel, kinds[name]) for name in kinds})


def find(name: str) -> SavedName:
    """Look up a name from a model file. A class declares its own when its module is imported."""
    if name not in NAMES:  # The estimators import every class that a file can hold.
        import vicinal.labeling.objects.labeler
        import vicinal.labeling.sequences.labeler
        import vicinal.tagging.tagger  # noqa: F401
    return NAMES[name]


def _open(path: Path, trust: bool, stand_ins: Mapping[str, Callable[..., Any]]) -> Any:
    try:
        model, version = codec.read(path, trust, find, stand_ins)
    except (NoModelError, IsADirectoryError) as error:
        raise NoModelError(
            f"{path} is {_what_else(path)}, and no Vicinal model. Give the file that `vicinal fit` "
            "or `save` wrote. In a command, the model comes before the data."
        ) from error
    with reporting_damage(path):
        model._check_loaded(version)
    return model


def _what_else(path: Path) -> str:
    if content := content_of(path):
        return content[0]
    if row := format_of(path, Format):
        return f"a data file ({row.name})"
    return "a folder" if path.is_dir() else "a file of another program"
