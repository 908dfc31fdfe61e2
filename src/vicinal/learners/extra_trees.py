"""The default learner for strokes: a few extremely randomized trees."""

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.tree import ExtraTreeClassifier

from vicinal.kernels.forest import ROUTED_LEAVES
from vicinal.learners.forest import Forest
from vicinal.learners.learner import Examples, Learner, Trainer
from vicinal.learners.sklearn_trees import forest_from_trees

_TREES = 24
_TREES_OF_A_FOLD = 8  # they only give a score


class ExtraTrees(Learner):
    """Grows the trees one by one: on so few rows, a forest's checks take longer than its trees."""

    name = "extra trees"
    quantized = True

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            matrix = examples.columns.take(rows, axis=1).T.astype(np.float32)
            weights = None if examples.weights is None else examples.weights[rows]
            random = np.random.RandomState(self.seed)
            count = _TREES if len(rows) == len(examples.codes) else _TREES_OF_A_FOLD
            with config_context(skip_parameter_validation=True):
                trees = [
                    ExtraTreeClassifier(max_leaf_nodes=ROUTED_LEAVES, random_state=random).fit(
                        matrix, codes, weights, check_input=False
                    )
                    for _ in range(count)
                ]
            return forest_from_trees(trees)

        return train
