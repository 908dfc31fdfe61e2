"""Honest estimates of how well a model does."""

from vicinal.evaluation._comparison import Comparison
from vicinal.evaluation._splitter import SequenceKFold
from vicinal.evaluation._statistics import friedman, nemenyi, wilcoxon

__all__ = ["Comparison", "SequenceKFold", "friedman", "nemenyi", "wilcoxon"]
