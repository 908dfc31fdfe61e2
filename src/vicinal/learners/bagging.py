"""A small random forest, which bears noisy labels and shifts between sequences well."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from vicinal.kernels.forest import ROUTED_LEAVES
from vicinal.learners.forest import Forest
from vicinal.learners.learner import Examples, Learner, Trainer
from vicinal.learners.sklearn_trees import forest_from_sklearn

_TREES = 60
_TREES_OF_A_FOLD = 20
_ROWS_OF_A_TREE = 10_000


class Bagging(Learner):
    """Deep trees, each on its own draw of the rows."""

    name = "bagged trees"
    quantized = True

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            forest = RandomForestClassifier(
                _TREES if len(rows) == len(examples.codes) else _TREES_OF_A_FOLD,
                max_leaf_nodes=ROUTED_LEAVES,
                max_samples=_ROWS_OF_A_TREE if len(rows) > _ROWS_OF_A_TREE else None,
                random_state=self.seed,
            )
            matrix = examples.columns.take(rows, axis=1).T.astype(np.float32)
            weights = None if examples.weights is None else examples.weights[rows]
            return forest_from_sklearn(forest.fit(matrix, codes, weights))

        return train
