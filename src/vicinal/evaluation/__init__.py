"""Honest estimates of how well a model does."""

from vicinal.evaluation._compare import compare
from vicinal.evaluation._comparison import Comparison
from vicinal.evaluation._diagram import critical_difference_diagram
from vicinal.evaluation._splitter import SequenceKFold
from vicinal.evaluation._statistics import friedman, nemenyi, wilcoxon

__all__ = [
    "Comparison",
    "SequenceKFold",
    "compare",
    "critical_difference_diagram",
    "friedman",
    "nemenyi",
    "wilcoxon",
]
