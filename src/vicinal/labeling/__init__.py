"""The stack, and the two labelers that bring their input to it."""

from vicinal.labeling.influence import influences
from vicinal.labeling.objects.labeler import ObjectLabeler
from vicinal.labeling.pixels.labeler import PixelLabeler
from vicinal.labeling.sequences.labeler import SequenceLabeler
from vicinal.labeling.summary import summarize

__all__ = ["ObjectLabeler", "PixelLabeler", "SequenceLabeler", "influences", "summarize"]
