"""Tags from a hierarchy, for whole images or rows: Kronecker features and margin regression."""

from vicinal.tagging.hierarchy import Hierarchy
from vicinal.tagging.image_features import KroneckerFeatures
from vicinal.tagging.kronecker import KroneckerDecomposition, kronecker_decomposition
from vicinal.tagging.regression import MaxMarginRegression
from vicinal.tagging.tagger import Tagger

__all__ = [
    "Hierarchy",
    "KroneckerDecomposition",
    "KroneckerFeatures",
    "MaxMarginRegression",
    "Tagger",
    "kronecker_decomposition",
]
