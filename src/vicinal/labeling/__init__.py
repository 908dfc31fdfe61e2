"""The stack, and the two labelers that bring their input to it."""

from vicinal.labeling.influence import influences
from vicinal.labeling.pixels import PixelLabeler
from vicinal.labeling.sequences import SequenceLabeler
from vicinal.labeling.summary import summarize

__all__ = ["PixelLabeler", "SequenceLabeler", "influences", "summarize"]
