"""Opening a model file of any kind."""

from os import PathLike
from pathlib import Path
from typing import Any

from vicinal.archive import codec
from vicinal.archive.container import reporting_damage
from vicinal.labeling import persistence as labelers
from vicinal.tagging import Tagger
from vicinal.tagging import persistence as taggers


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
    PixelLabeler, SequenceLabeler or Tagger

    Raises
    ------
    ValueError
        If the file is damaged, too large, from a newer version, or needs ``trust``.
    """
    saved = codec.read(Path(path), labelers.KNOWN | taggers.KNOWN, trust)
    with reporting_damage(Path(path)):
        if isinstance(saved["estimator"], Tagger):
            return taggers.restore_tagger(saved)
        return labelers.restore_labeler(saved)
