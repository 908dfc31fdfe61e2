"""Scores of predicted labels."""

from vicinal.metrics._confusion import Confusion, mean_iou
from vicinal.metrics._segments import Segments
from vicinal.metrics._tags import TagScores

__all__ = ["Confusion", "Segments", "TagScores", "mean_iou"]
