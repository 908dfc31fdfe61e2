"""Honest estimates of how well a model does."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from vicinal.evaluation.cross_validation import Comparison, SequenceKFold, compare
    from vicinal.evaluation.statistics import (
        critical_difference_diagram,
        friedman,
        nemenyi,
        wilcoxon,
    )

__all__ = [
    "Comparison",
    "SequenceKFold",
    "compare",
    "critical_difference_diagram",
    "friedman",
    "nemenyi",
    "wilcoxon",
]

# `compare` imports each kind's scorer, and those import this package, so it must load them late.
__getattr__, __dir__, _ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "cross_validation": ["Comparison", "SequenceKFold", "compare"],
        "statistics": ["critical_difference_diagram", "friedman", "nemenyi", "wilcoxon"],
    },
)
