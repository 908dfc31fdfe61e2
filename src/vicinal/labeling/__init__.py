"""The labelers of pixels, objects and sequences, with a folder for each. All three use `stack`."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from vicinal.labeling.fitted import summarize
    from vicinal.labeling.influence import influences
    from vicinal.labeling.objects.labeler import ObjectLabeler
    from vicinal.labeling.pixels.labeler import PixelLabeler
    from vicinal.labeling.sequences.labeler import SequenceLabeler

__all__ = ["ObjectLabeler", "PixelLabeler", "SequenceLabeler", "influences", "summarize"]

__getattr__, _, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "fitted": ["summarize"],
        "influence": ["influences"],
        "objects.labeler": ["ObjectLabeler"],
        "pixels.labeler": ["PixelLabeler"],
        "sequences.labeler": ["SequenceLabeler"],
    },
)
