"""Items' tags as training targets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.spelling import Speller, path_speller
from vicinal.tagging.hierarchy import Hierarchy, paths_of


def tags_by_item(y: Any) -> list[set[str] | None]:
    if isinstance(y, str) or not np.iterable(y) or getattr(y, "ndim", 1) != 1:
        raise InputError(
            "Give a set of tags for each item, as in [{'chart/bar'}, {'photo'}]. "
            "For an indicator matrix, use vicinal.tagging.MaxMarginRegression."
        )
    return [paths_of(tags) for tags in y]


def _shortest_steps(paths: set[str]) -> list[str]:
    """Keep one spelling of each step: 1.0 stays, unless there is also a 1."""
    steps, plain = {step for path in paths for step in path.split("/")}, Speller()
    return [*{plain(step): step for step in sorted(steps, key=lambda x: (-len(x), x))}.values()]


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
        if hierarchy is not None and not isinstance(hierarchy, Hierarchy):
            raise InputError(f"hierarchy must be a vicinal.tagging.Hierarchy, not {hierarchy!r}.")
        paths = set().union(*known)
        spell = path_speller(_shortest_steps(paths) if hierarchy is None else hierarchy.nodes)
        spelled = {path: spell(path) for path in paths}
        if hierarchy is None:
            hierarchy = Hierarchy(spelled.values())
        known = [{spelled[path] for path in tags} for tags in known]
        labeled = np.array([tags is not None for tags in items], bool)
        return cls(hierarchy, labeled, hierarchy.indicator(known))
