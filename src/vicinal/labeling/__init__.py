"""The labelers of pixels, objects and sequences, with a folder for each. All three use `stack`."""

from typing import TYPE_CHECKING

from vicinal import late

if TYPE_CHECKING:
    from vicinal.labeling.fitted import summarize
    from vicinal.labeling.influence import influences
    from vicinal.labeling.objects.labeler import ObjectLabeler
    from vicinal.labeling.pixels.labeler import PixelLabeler
    from vicinal.labeling.sequences.labeler import SequenceLabeler

__all__ = ["ObjectLabeler", "PixelLabeler", "SequenceLabeler", "influences", "summarize"]

__getattr__ = late.exports(
    __name__,
    {
        "ObjectLabeler": "objects.labeler",
        "PixelLabeler": "pixels.labeler",
        "SequenceLabeler": "sequences.labeler",
        "influences": "influence",
        "summarize": "fitted",
    },
)
