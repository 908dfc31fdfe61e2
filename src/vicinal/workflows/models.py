"""Opening and describing a model file of any kind."""

from os import PathLike
from pathlib import Path
from typing import Any

from vicinal.archive import codec
from vicinal.archive.container import read_header, reporting_damage
from vicinal.workflows.kinds import kind_of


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
    model, version = codec.read(Path(path), trust)
    with reporting_damage(Path(path)):
        return kind_of(model).open(model, version)


def summary_of(model: object) -> dict[str, Any]:
    return kind_of(model).summarize(model)


def describe_model(path: Path, *, trust: bool = False) -> dict[str, Any]:
    return {**summary_of(load(path, trust=trust)), **read_header(path)}
