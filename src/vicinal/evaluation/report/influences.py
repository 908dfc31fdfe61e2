"""Sorts what a model leans on into context, by scale, and features, by influence."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

# The names that the contexts give their planes.
_CONTEXT = re.compile(
    r"(context|edge-aware|ridges), (?:step|sigma) (\d+\.?\d*(?:e[+-]\d+)?)"
    r"|context, window|appearance"
)
_TOP_FEATURES = 12


@dataclass(frozen=True)
class Tables:
    """A row per set of planes and a column per stage, from 1; NaN where a stage doesn't read it."""

    context: pd.DataFrame
    features: pd.DataFrame
    n_features: int
    largest: float


def tables(influences: Sequence[Mapping[str, float]]) -> Tables:
    table = pd.DataFrame(list(influences), index=range(1, len(influences) + 1), dtype=float).T
    # Stage one has no context, so whatever it reads is a feature, such as a column "appearance".
    scales = {
        name: (match[1] or name, float(match[2] or 0))
        for name in table.index
        if name not in influences[0] and (match := _CONTEXT.fullmatch(str(name)))
    }
    context = table.loc[sorted(scales, key=scales.__getitem__)]
    features = table.drop(index=context.index)
    top = features.max(axis=1).nlargest(_TOP_FEATURES).index
    return Tables(
        context.dropna(axis=1, how="all"), features.loc[top], len(features), table.max(axis=None)
    )
