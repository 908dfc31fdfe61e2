"""Honest estimates of how well a model does."""

from vicinal.evaluation._splitter import SequenceKFold

__all__ = ["SequenceKFold"]
