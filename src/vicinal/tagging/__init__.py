"""Tags from a hierarchy, for whole images or rows: Kronecker features and margin regression."""

from vicinal.tagging._estimator import MaxMarginRegression
from vicinal.tagging._hierarchy import Hierarchy
from vicinal.tagging._image_features import KroneckerFeatures
from vicinal.tagging._kronecker import KroneckerDecomposition, kronecker_decomposition
from vicinal.tagging._tagger import Tagger

__all__ = [
    "Hierarchy",
    "KroneckerDecomposition",
    "KroneckerFeatures",
    "MaxMarginRegression",
    "Tagger",
    "kronecker_decomposition",
]
