"""Items' tags as training targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import InputError
from vicinal.tagging._hierarchy import Hierarchy, paths_of


def tags_by_item(y: Any) -> list[set[str] | None]:
    if isinstance(y, str) or not np.iterable(y) or getattr(y, "ndim", 1) != 1:
        raise InputError(
            "Give a set of tags for each item, as in [{'chart/bar'}, {'photo'}]. "
            "For an indicator matrix, use vicinal.tagging.MaxMarginRegression."
        )
    return [paths_of(tags) for tags in y]


@dataclass(frozen=True, eq=False)
class TagTargets:
    """Which items are ``labeled``, and those items' ``indicator`` (n_labeled, n_nodes)."""

    hierarchy: Hierarchy
    labeled: NDArray
    indicator: NDArray

    @classmethod
    def of(cls, y: Any, hierarchy: Any) -> "TagTargets":
        items = tags_by_item(y)
        known = [tags for tags in items if tags is not None]
        if hierarchy is None:
            hierarchy = Hierarchy(set().union(*known))
        elif not isinstance(hierarchy, Hierarchy):
            raise InputError(f"hierarchy must be a vicinal.tagging.Hierarchy, not {hierarchy!r}.")
        labeled = np.array([tags is not None for tags in items], bool)
        return cls(hierarchy, labeled, hierarchy.indicator(known))
