"""The settings that "auto" stands for in a `SequenceLabeler`."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
from numpy.typing import NDArray

from vicinal.context import Context
from vicinal.labeling.defaults import Defaults
from vicinal.labeling.stack.tokens import Pattern
from vicinal.labeling.stages.bagged import BaggedLearner
from vicinal.labeling.stages.blend import BlendLearner
from vicinal.labeling.stages.boosted import BoostedLearner
from vicinal.labeling.stages.linear import LinearLearner
from vicinal.labeling.training.lesson import StageLearner
from vicinal.learners.boosting import Boosting

# What sequences put on trial: rows each way, the sigmas of local means, and that of the baseline.
NEIGHBORHOOD = 3, (2, 8), 128
_FEW_VALUES = 16
# The share of the error that these must remove in their trial. They tie a model to the levels of
# its training data, so a narrow win isn't enough.
_MARGINS = {"local means": 0.02}


def are_measurements(values: NDArray, is_numeric: NDArray) -> bool:
    """Tell columns (n_columns, n) that are mostly continuous from flags, counts and categories."""
    varied = sum(len(pd.unique(column)) > _FEW_VALUES for column in values[is_numeric])
    return varied > len(values) * 2 / 3


def sequence_defaults(
    continuous: bool,
    patterns: Sequence[Pattern],
    has_trees: bool,
    on_trial: bool,
    context: Context,
) -> Defaults:
    """For a table that has ``patterns`` if it has categories."""

    def learner(seed: int, stage: int) -> StageLearner:
        if not has_trees:
            return LinearLearner(patterns)
        trees = Boosting(seed, 300, 15_000, random_thresholds=False)
        if continuous:
            # Measurements differ from one subject to the next; small, very random trees carry over.
            trees = Boosting(seed, 250, 8_000, pace=16, leaves=16, breadth=1.5, fold_effort=1)
        if patterns:
            # Of their many planes, a class may have only one, which its trees must get to see.
            trees = replace(trees, breadth=6)
        members = [BoostedLearner(trees, _MARGINS if on_trial else None), LinearLearner(patterns)]
        if continuous and not stage:
            members.append(BaggedLearner(seed))
        return BlendLearner(*members)

    return Defaults([context], learner, on_trial=on_trial)
