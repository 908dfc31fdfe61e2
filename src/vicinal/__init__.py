"""Label images, volumes and sequences by their context, and tag whole images."""

from typing import TYPE_CHECKING

from vicinal import late
from vicinal.version import __version__ as __version__

if TYPE_CHECKING:
    from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler
    from vicinal.loading import load
    from vicinal.measuring.objects import measure
    from vicinal.tagging import Tagger

__all__ = ["ObjectLabeler", "PixelLabeler", "SequenceLabeler", "Tagger", "load", "measure"]

__getattr__ = late.exports(
    __name__,
    {
        "ObjectLabeler": "labeling",
        "PixelLabeler": "labeling",
        "SequenceLabeler": "labeling",
        "Tagger": "tagging",
        "load": "loading",
        "measure": "measuring.objects",
    },
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
