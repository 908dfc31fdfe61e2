"""Scores of predicted labels."""

from vicinal.metrics.confusion import Confusion, mean_iou
from vicinal.metrics.objects import ObjectScores
from vicinal.metrics.segments import Segments
from vicinal.metrics.tags import TagScores

__all__ = ["Confusion", "ObjectScores", "Segments", "TagScores", "mean_iou"]
