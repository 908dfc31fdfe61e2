"""Honest estimates of how well a model does."""

from vicinal.evaluation.comparing import compare
from vicinal.evaluation.comparison import Comparison
from vicinal.evaluation.splitter import SequenceKFold
from vicinal.evaluation.statistics import critical_difference_diagram, friedman, nemenyi, wilcoxon

__all__ = [
    "Comparison",
    "SequenceKFold",
    "compare",
    "critical_difference_diagram",
    "friedman",
    "nemenyi",
    "wilcoxon",
]
