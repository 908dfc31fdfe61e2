"""The default learner: LightGBM, sized to the sample."""

from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.learners._forest import Forest
from vicinal.learners._learner import Examples, Learner, Trainer
from vicinal.learners._lightgbm import forest_from_booster, import_lightgbm


class Boosting(Learner):
    """Gradient-boosted trees."""

    name = "boosted trees"
    quantized = True

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        lightgbm = import_lightgbm()
        n_columns = len(examples.columns)
        common = {
            "max_bin": 63,
            "min_data_in_bin": 1,
            "bin_construct_sample_cnt": 20_000,
            "feature_pre_filter": False,
            "is_enable_sparse": False,
            "enable_bundle": False,
            "use_missing": False,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
            "seed": self.seed,
        }
        # The folds share one binning, which sees no labels.
        everything = lightgbm.Dataset(
            examples.columns.T.astype(np.float32),
            examples.codes,
            params={**common, "num_threads": threads},
        ).construct()
        sharing = Lock()

        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            n_classes = int(codes.max()) + 1
            settings, rounds = _settings(len(rows), n_columns, n_classes)
            with sharing:
                part = everything.subset(rows.tolist()).construct()
            part.set_label(codes)
            if examples.weights is not None:
                part.set_weight(examples.weights[rows] / examples.weights[rows].mean())
            settings |= {**common, "num_threads": threads}
            booster = lightgbm.train(settings, part, rounds, keep_training_booster=True)
            return forest_from_booster(booster)

        return train


def _settings(n: int, n_columns: int, n_classes: int) -> tuple[dict[str, Any], int]:
    many = n_classes > 2
    rounds = round(100 * (2 / n_classes) ** 0.5 * (0.7 if many else 1))
    return {
        "objective": "multiclass" if many else "binary",
        "num_class": n_classes if many else 1,
        "learning_rate": min(10 / rounds * (0.7 if many else 1), 0.3),
        "num_leaves": 31,
        "min_data_in_leaf": int(np.clip(n // 200, 1, 20)),
        "lambda_l2": min(n / 2000, 5),
        "max_delta_step": 8,
        "feature_fraction": min(3 / np.sqrt(n_columns), 1),
    }, rounds
