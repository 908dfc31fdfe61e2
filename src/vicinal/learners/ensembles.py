"""Learners that average trees: a small random forest, and extremely randomized trees."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.extra_trees import grow
from vicinal.kernels.trees import ROUTED_LEAVES
from vicinal.learners.forest import Forest, Tree, forest_from_sklearn
from vicinal.learners.learner import Examples, Learner, Trainer

_TREES = 60
_TREES_OF_A_FOLD = 20
_ROWS_OF_A_TREE = 10_000
_MOST_COLUMNS = 128  # that one tree sees
_MOST_FLOATS, _ROWS_FOR_EACH_TREE = 2**24, 300  # A wide table still gets the latter.


class Bagging(Learner):
    """Deep trees, each on its own draw of the rows."""

    name = "bagged trees"
    quantized = True

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        from sklearn.ensemble import RandomForestClassifier  # Predicting starts without it.

        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            n_trees = _TREES if len(rows) == len(examples.codes) else _TREES_OF_A_FOLD
            # scikit-learn needs the table as floats, of which each tree draws only a part.
            most = max(_MOST_FLOATS // len(examples.columns), n_trees * _ROWS_FOR_EACH_TREE)
            if len(rows) > most:
                drawn = np.random.default_rng(self.seed).choice(len(rows), most, replace=False)
                kept = np.union1d(drawn, np.unique(codes, return_index=True)[1])
                rows, codes = rows[kept], codes[kept]
            forest = RandomForestClassifier(
                n_trees,
                max_leaf_nodes=ROUTED_LEAVES,
                max_samples=_ROWS_OF_A_TREE if len(rows) > _ROWS_OF_A_TREE else None,
                random_state=self.seed,
            )
            matrix = examples.columns.take(rows, axis=1).T.astype(np.float32)
            weights = None if examples.weights is None else examples.weights[rows]
            return forest_from_sklearn(forest.fit(matrix, codes, weights))

        return train


@dataclass(frozen=True)
class ExtraTrees(Learner):
    """A node tries ``breadth`` times the root of the number of columns, each at one threshold."""

    seed: int
    trees: int = 24
    breadth: float = 1

    name = "extra trees"
    quantized = True

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
            everything = np.arange(len(examples.columns))
            return self.grown(examples.columns.take(rows, axis=1), everything, codes, weights)

        return train

    def grown(self, columns: NDArray, offered: NDArray, codes: NDArray, weights: NDArray) -> Forest:
        """Fit to the ``offered`` ones of byte ``columns`` (n_columns, n). ``weights`` exceed 0."""
        rng, n_classes = np.random.default_rng(self.seed), int(codes.max()) + 1
        labels = codes.astype(np.uint8), (weights / weights.mean()).astype(np.float32), n_classes
        rows = np.ascontiguousarray(columns[offered].T)
        seen = min(len(offered), _MOST_COLUMNS)
        share = self.breadth * np.sqrt(len(offered)) / seen

        def tree() -> Tree:
            own = np.sort(rng.choice(len(offered), seen, replace=False))
            luck = rng.integers(
                2**64, size=(2 * ROUTED_LEAVES - 1, 2, -(-seen // 8)), dtype=np.uint64
            )
            luck = luck.view(np.uint8)
            luck[:, 1] = luck[:, 1] < 256 * share
            matrix = rows if seen == len(offered) else rows.take(own, axis=1)
            (lefts, split_columns, thresholds), totals = grow(matrix, *labels, luck)
            values = totals / totals.sum(axis=1, keepdims=True) / self.trees
            return offered[own[split_columns]], thresholds, lefts, values

        return Forest.of([tree() for _ in range(self.trees)], n_classes, boosted=False)
