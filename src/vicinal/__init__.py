"""Label images, volumes and sequences by their context, and tag whole images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vicinal.version import __version__ as __version__

if TYPE_CHECKING:
    from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler
    from vicinal.measuring.arrays import measure
    from vicinal.tagging import Tagger
    from vicinal.workflows.models import load

__all__ = ["ObjectLabeler", "PixelLabeler", "SequenceLabeler", "Tagger", "load", "measure"]

# Imported on first use, so that `vicinal --help` doesn't wait for scikit-learn and Numba.
_HOMES = {
    "ObjectLabeler": "vicinal.labeling",
    "PixelLabeler": "vicinal.labeling",
    "SequenceLabeler": "vicinal.labeling",
    "Tagger": "vicinal.tagging",
    "load": "vicinal.workflows.models",
    "measure": "vicinal.measuring.arrays",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
