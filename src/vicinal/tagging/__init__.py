"""Tags from a hierarchy, for whole images or rows: Kronecker features and margin regression."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from vicinal.tagging.features import KroneckerFeatures as KroneckerFeatures
    from vicinal.tagging.hierarchy import Hierarchy as Hierarchy
    from vicinal.tagging.kronecker import KroneckerDecomposition as KroneckerDecomposition
    from vicinal.tagging.kronecker import kronecker_decomposition as kronecker_decomposition
    from vicinal.tagging.regression import MaxMarginRegression as MaxMarginRegression
    from vicinal.tagging.tagger import Tagger as Tagger

# The command line imports this package for its options, and must start without scikit-learn.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "hierarchy": ["Hierarchy"],
        "features": ["KroneckerFeatures"],
        "kronecker": ["KroneckerDecomposition", "kronecker_decomposition"],
        "regression": ["MaxMarginRegression"],
        "tagger": ["Tagger"],
    },
)
