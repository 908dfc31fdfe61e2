"""Reading scikit-learn's trees and forests."""

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from vicinal.archive.names import saved_as
from vicinal.learners.forest import Forest, Tree, in_preorder

TREE_CLASSIFIERS = (
    RandomForestClassifier,
    ExtraTreesClassifier,
    DecisionTreeClassifier,
    ExtraTreeClassifier,
)
for _kind in TREE_CLASSIFIERS:
    saved_as(_kind.__name__)(_kind)


def forest_from_sklearn(classifier: Any) -> Forest:
    """Convert one of `TREE_CLASSIFIERS` that was fitted to byte columns."""
    members = getattr(classifier, "estimators_", [classifier])
    trees = [_tree(member.tree_, 1 / len(members)) for member in members]
    return Forest.of(trees, members[0].n_classes_, boosted=False)


def _tree(tree: Any, share: float) -> Tree:
    nodes = np.arange(tree.node_count)
    as_child = np.where(tree.children_left < 0, ~nodes, nodes)
    left, right = as_child[tree.children_left].tolist(), as_child[tree.children_right].tolist()
    splits, lefts, leaves = in_preorder(left, right, int(as_child[0]))
    return (
        tree.feature[splits],
        tree.threshold[splits],
        np.array(lefts, int),
        tree.value[leaves, 0] * share,
    )
