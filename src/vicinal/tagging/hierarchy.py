"""A tree of tags, whose nodes are identified by their paths."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.metrics.tags import with_ancestors
from vicinal.spelling import Speller, path_speller

MOST_TAGS = 5000


@saved_as("Hierarchy")
@dataclass(frozen=True, init=False, repr=False)
class Hierarchy:
    """A tree of tags, or several trees. Depths may differ, and any node can be a tag.

    Parameters
    ----------
    nodes : iterable of str
        Paths such as ``"chart/bar"``. Their ancestors are added.

    Attributes
    ----------
    nodes : list of str
        Every path, each parent before its children.
    parents : ndarray of shape (n_nodes,)
        The index of each node's parent, or −1 at the top.

    Examples
    --------
    >>> tree = Hierarchy(["chart/bar", "chart/line", "photo"])
    >>> tree.nodes
    ['chart', 'chart/bar', 'chart/line', 'photo']
    >>> tree.indicator([{"chart/line", "photo"}]).tolist()
    [[True, False, True, True]]
    """

    nodes: list[str]

    def __init__(self, nodes: Iterable[str]) -> None:
        if isinstance(nodes, str | Mapping):
            raise InputError("Give a list of paths, or parents to Hierarchy.from_parents.")
        found = with_ancestors(map(_path, nodes))
        if len(found) > MOST_TAGS:
            raise InputError(
                f"There are {len(found):,} tags, and Vicinal takes up to {MOST_TAGS:,}. "
                "Check that they are tags and not names, or leave out the rarest."
            )
        object.__setattr__(self, "nodes", sorted(found, key=lambda node: node.split("/")))

    @cached_property
    def _index(self) -> dict[str, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    @cached_property
    def _by_name(self) -> dict[str, str]:
        """The nodes whose last step is unique, by that step."""
        names = {node: node.rpartition("/")[2] for node in self.nodes}
        counts = Counter(names.values())
        return {name: node for node, name in names.items() if counts[name] == 1}

    @cached_property
    def parents(self) -> NDArray:
        return np.array([self._index.get(node.rpartition("/")[0], -1) for node in self.nodes], int)

    @classmethod
    def from_parents(cls, parents: Mapping[Any, Any] | Iterable[tuple[Any, Any]]) -> Self:
        """Build it from each node's name and its parent's, which is None or "" at the top.

        >>> Hierarchy.from_parents({"bar": "chart", "chart": None}).nodes
        ['chart', 'chart/bar']
        """
        above: dict[str, str] = {}
        for name, parent in parents.items() if isinstance(parents, Mapping) else parents:
            name = "" if _is_missing(name) else str(name).strip()
            parent = "" if _is_missing(parent) else str(parent).strip()
            if not name or "/" in name or "|" in name:
                raise InputError(f"{name!r} can't name a node. Give text without '/' or '|'.")
            if above.setdefault(name, parent) != parent:
                raise InputError(
                    f"{name!r} has two parents, {above[name]!r} and {parent!r}. Keep one, or give "
                    "the two nodes different names."
                )
        paths = []
        for name in above:
            steps = [name]
            while parent := above[steps[-1]]:
                if parent not in above:
                    raise InputError(
                        f"The parent of {steps[-1]!r}, {parent!r}, is unknown. Add a row for it."
                    )
                if parent in steps:
                    cycle = " -> ".join([*steps[steps.index(parent) :], parent])
                    raise InputError(f"The parents form a cycle: {cycle}. Put one at the top.")
                steps.append(parent)
            paths.append("/".join(reversed(steps)))
        return cls(paths)

    def __repr__(self) -> str:
        return f"<Hierarchy of {len(self.nodes)} tags>"

    def resolved(self, tags: Any) -> set[str] | None:
        """Return one item's tags as paths, or None if it is unlabeled.

        A name that only one node has stands for that node. Unknown tags stay as they are.
        """
        paths = paths_of(tags)
        return None if paths is None else {self._by_name.get(path, path) for path in paths}

    def indicator(self, tag_sets: Iterable[Any]) -> NDArray:
        """Return which nodes (n_items, n_nodes) each item has, its tags' ancestors included."""
        items = [frozenset(self.resolved(tags) or ()) for tags in tag_sets]
        distinct = {paths: number for number, paths in enumerate(dict.fromkeys(items))}
        rows = np.zeros((len(distinct), len(self.nodes)), bool)
        for row, paths in zip(rows, distinct, strict=True):
            if unknown := paths - self._index.keys():
                raise InputError(
                    f"The tag {min(unknown)!r} is not in the hierarchy. Add it, or correct it."
                )
            row[[self._index[node] for node in with_ancestors(paths)]] = True
        return rows[[distinct[paths] for paths in items]]

    def most_specific(self, indicator: NDArray) -> NDArray:
        """Clear, in an ``indicator`` (n_items, n_nodes), the nodes that have a child set."""
        items, nodes = np.nonzero(indicator & (self.parents >= 0))
        out = indicator.copy()
        out[items, self.parents[nodes]] = False
        return out

    def tag_sets(self, indicator: NDArray) -> list[set[str]]:
        """Return the most specific paths of each row of an ``indicator`` (n_items, n_nodes)."""
        rows = self.most_specific(indicator)
        return [{self.nodes[node] for node in np.flatnonzero(row)} for row in rows]

    def embedding(self, r: float = 0, s: float = 1, q: float = 0.5) -> NDArray:
        """Return a row per node (n_nodes, n_nodes): s·q^k for the node k steps above, else r.

        >>> Hierarchy(["a/b", "c"]).embedding(0, 1, 0.5).tolist()
        [[1.0, 0.0, 0.0], [0.5, 1.0, 0.0], [0.0, 0.0, 1.0]]
        """
        out = np.full((len(self.nodes),) * 2, r, np.float32)
        for row, node in zip(out, self.nodes, strict=True):
            upward = sorted(with_ancestors([node]), key=len, reverse=True)
            above = [self._index[each] for each in upward]
            row[above] = s * float(q) ** np.arange(len(above))
        return out


def paths_of(tags: Any) -> set[str] | None:
    """Return one item's tags as tidy paths, from a collection or from text joined by "|"."""
    if _is_missing(tags):
        return None
    if isinstance(tags, str):
        return {_path(tag) for tag in tags.split("|") if tag.strip()}
    return set(map(_path, tags if isinstance(tags, Iterable) else [tags]))


def tags_by_item(y: Any) -> list[set[str] | None]:
    """Return each item's paths, or None where it is unlabeled."""
    if isinstance(y, str) or not np.iterable(y) or getattr(y, "ndim", 1) != 1:
        raise InputError(
            "Give a set of tags for each item, as in [{'chart/bar'}, {'photo'}]. "
            "For an indicator matrix, use vicinal.tagging.MaxMarginRegression."
        )
    return [paths_of(tags) for tags in y]


def encode_tags(y: Any, hierarchy: Any) -> tuple[Hierarchy, NDArray, NDArray]:
    """Return the hierarchy, which items are labeled, and their indicator (n_labeled, n_nodes)."""
    items = tags_by_item(y)
    known = [tags for tags in items if tags is not None]
    if hierarchy is not None and not isinstance(hierarchy, Hierarchy):
        raise InputError(f"hierarchy must be a vicinal.tagging.Hierarchy, not {hierarchy!r}.")
    paths = set().union(*known)
    spell = path_speller(_shortest_steps(paths) if hierarchy is None else hierarchy.nodes)
    spelled = {path: spell(path) for path in paths}
    if hierarchy is None:
        hierarchy = Hierarchy(spelled.values())
    indicator = hierarchy.indicator({spelled[path] for path in tags} for tags in known)
    return hierarchy, np.array([tags is not None for tags in items], bool), indicator


def _shortest_steps(paths: set[str]) -> list[str]:
    """Keep one spelling of each step: 1.0 stays, unless there is also a 1."""
    steps, plain = {step for path in paths for step in path.split("/")}, Speller()
    return [*{plain(step): step for step in sorted(steps, key=lambda x: (-len(x), x))}.values()]


def _is_missing(value: Any) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def _path(tag: Any) -> str:
    steps = [step.strip() for step in str(tag).strip().strip("/").split("/")]
    if _is_missing(tag) or not all(steps) or "|" in str(tag):
        raise InputError(f"{tag!r} is no tag. Write a path such as 'chart/bar', without '|'.")
    return "/".join(steps)
