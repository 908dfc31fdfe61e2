"""Scores of predicted labels."""

from vicinal.metrics._confusion import Confusion, mean_iou
from vicinal.metrics._segments import Segments

__all__ = ["Confusion", "Segments", "mean_iou"]
