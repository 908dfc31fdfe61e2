"""Scores of predicted labels."""

from vicinal.metrics._confusion import Confusion, mean_iou

__all__ = ["Confusion", "mean_iou"]
