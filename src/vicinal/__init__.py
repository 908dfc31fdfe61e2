"""Label images, volumes and sequences by their context, and tag whole images."""

from typing import TYPE_CHECKING

import lazy_loader

from vicinal.version import __version__ as __version__

if TYPE_CHECKING:
    from vicinal.labeling import ObjectLabeler, PixelLabeler, SequenceLabeler
    from vicinal.loading import load
    from vicinal.measuring.objects import measure
    from vicinal.measuring.tracking import track
    from vicinal.tagging import Tagger

__all__ = ["ObjectLabeler", "PixelLabeler", "SequenceLabeler", "Tagger", "load", "measure", "track"]

__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "labeling": ["ObjectLabeler", "PixelLabeler", "SequenceLabeler"],
        "loading": ["load"],
        "measuring.objects": ["measure"],
        "measuring.tracking": ["track"],
        "tagging": ["Tagger"],
    },
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
