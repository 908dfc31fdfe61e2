"""Finds the class behind a name in a model file, and imports no more than that takes."""

from importlib import import_module
from pkgutil import iter_modules

from vicinal.archive.names import NAMES, SavedName
from vicinal.labeling import stages
from vicinal.labeling.objects.model import ObjectModel
from vicinal.labeling.pixels.model import PixelModel

_PLAIN: dict[str, type] = {"PixelLabeler": PixelModel, "ObjectLabeler": ObjectModel}
# A class declares its name when its module is imported. These bring all that the above don't.
_OTHERS = (
    *(f"labeling.{kind}.labeler" for kind in ("pixels", "objects", "sequences")),
    *(f"labeling.stages.{each.name}" for each in iter_modules(stages.__path__)),
    "tagging",
)


def find(name: str) -> SavedName:
    for module in () if name in NAMES else _OTHERS:
        import_module(f"vicinal.{module}")
    return NAMES[name]


def find_plain(name: str) -> SavedName:
    """Like `find`, but an estimator of images becomes a model that can only be run."""
    return SavedName(name, name, lambda: _PLAIN[name]) if name in _PLAIN else find(name)
