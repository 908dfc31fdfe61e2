"""The default learner: LightGBM, sized to the sample."""

from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.learners.forest import (
    BYTE_COLUMNS,
    ROWS_TO_BIN,
    Forest,
    Shortcut,
    Tree,
    forest_from_booster,
    import_lightgbm,
)
from vicinal.learners.learner import Examples, FittedClassifier, Learner, Trainer

_MANY_COLUMNS = 30  # among fewer, too few random thresholds are tried to find a sharp one
_COPIES = 15  # of a decisive column, since LightGBM draws all columns alike
_MOST_BINNED = 2**23
_FEW_ROWS = 20_000  # beyond this, a fold's classifier learns from every other row
_SHARES = (0, 0.1, 0.2, 0.35)  # of the rounds; the first alone may be the last stage's answer
_FIRM = 2.0  # the log-odds beyond which neither the decision nor a later stage gains from more
_CUT_SHORT = 0.02  # the share of the rows short of that which may stop early
_QUEUEING = 20  # costs as much as this many trees


@dataclass(frozen=True)
class Boosting(Learner):
    """Gradient-boosted trees.

    Attributes
    ----------
    rounds
        For two classes and at least ``ample_rows`` rows. A round has a tree per class, so with
        more classes the rounds are cut, to let the trees grow only as the classes' root.
    pace
        The learning rate times the rounds.
    breadth
        A tree sees this many times the root of the number of columns.
    random_thresholds
        They generalize better on continuous values, but are wasted on flags and counts.
    fold_effort
        The share of the rounds for a fold's classifier, which only gives class maps and a score.
    corrects
        It starts from the last stage's answer.
    """

    seed: int
    rounds: int = 150
    ample_rows: int = 80_000
    pace: float = 18
    leaves: int = 31
    breadth: float = 3
    random_thresholds: bool = True
    fold_effort: float = 0.5
    corrects: bool = False

    name = "boosted trees"
    quantized = True

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        lightgbm = import_lightgbm()
        n_columns, n = examples.columns.shape
        common = {**BYTE_COLUMNS, "max_bin": 63, "seed": self.seed}
        # Its sample for the bins takes 12 bytes a value, which is too much for a wide table.
        rows_to_bin = max(_MOST_BINNED // n_columns, 1000)
        common["bin_construct_sample_cnt"] = min(ROWS_TO_BIN, rows_to_bin)
        offered = np.array([*range(n_columns), *[*examples.decisive] * _COPIES])
        # The folds share one binning, which sees no labels.
        everything = lightgbm.Dataset(
            examples.columns[offered].T.astype(np.float32, order="C"),
            examples.codes,
            params={**common, "num_threads": threads},
        ).construct()
        sharing = Lock()

        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            effort = np.clip(np.sqrt(n / self.ample_rows), 0.3, 1)
            if len(rows) < n:
                effort *= self.fold_effort
                if len(rows) > _FEW_ROWS:
                    kept = _every_other(codes)
                    rows, codes = rows[kept], codes[kept]
            settings, rounds = self._settings(len(rows), n_columns, int(codes.max()) + 1, effort)
            with sharing:
                subset = everything.subset(rows.tolist()).construct()
            subset.set_label(codes)
            if examples.weights is not None:
                subset.set_weight(examples.weights[rows] / examples.weights[rows].mean())
            settings |= {**common, "num_threads": threads}
            first: list[Tree] = []
            if self.corrects and examples.initial_margins is not None:
                seen = np.unique(examples.codes[rows])
                first, margins = examples.initial_margins.round(seen, examples.columns)
                subset.set_init_score(None if margins is None else margins[:, rows].ravel())
            booster = lightgbm.train(settings, subset, rounds, keep_training_booster=True)
            return forest_from_booster(booster, first, offered)

        return train

    def _settings(
        self, n: int, n_columns: int, n_classes: int, effort: float
    ) -> tuple[dict[str, Any], int]:
        many = n_classes > 2
        rounds = max(round(self.rounds * effort / (np.sqrt(n_classes) if many else 1)), 10)
        return {
            "objective": "multiclass" if many else "binary",
            "num_class": n_classes if many else 1,
            "learning_rate": min(self.pace * np.sqrt(effort) * (0.7 if many else 1) / rounds, 0.4),
            "num_leaves": self.leaves,
            "min_data_in_leaf": int(np.clip(n // 500, 1, 100)),
            "lambda_l2": min(n / 3000, 15),
            "max_delta_step": 3,
            "feature_fraction": min(self.breadth / np.sqrt(n_columns), 1),
            "extra_trees": self.random_thresholds and n_columns >= _MANY_COLUMNS,
        }, rounds


def _every_other(codes: NDArray) -> NDArray:
    """Return half of the positions, and at least one of each class."""
    return np.union1d(np.arange(0, len(codes), 2), np.unique(codes, return_index=True)[1])


def with_shortcut(
    fitted: FittedClassifier, columns: NDArray, weights: NDArray, decision: NDArray
) -> FittedClassifier:
    """Add the shortcut that saves most on the rows of ``columns``, which have these ``weights``.

    ``decision`` is what the probabilities will be multiplied by. With more than two classes, all
    trees run: the next stage needs the runners-up of a sure sample too.
    """
    forest = fitted.model
    if not (isinstance(forest, Forest) and forest.boosted and forest.n_rounds):
        return fitted
    options = [(float(forest.n_rounds), Shortcut(forest.n_rounds))]
    if forest.n_outputs == 1:
        (final,), (favor,) = forest.scores(columns), np.diff(np.log(decision[fitted.seen]))
        for rounds in sorted({max(round(share * forest.n_rounds), 1) for share in _SHARES}):
            (early,) = forest.shortened(rounds).scores(columns)
            (low, down), (high, up) = (
                _exit_threshold(s * early, s * final, s * favor) for s in (-1, 1)
            )
            is_open = (early > -low) & (early < high)
            late = np.average(is_open, weights=weights) * (forest.n_rounds - rounds)
            options.append((rounds + late + _QUEUEING, Shortcut(rounds, (-low, high), (down, up))))
    _, best = min(options, key=lambda option: option[0])
    return replace(fitted, model=replace(forest, shortcut=best))


def _exit_threshold(early: NDArray, final: NDArray, favor: float) -> tuple[float, float]:
    """Return the margin from which a row stops early, and the factor that makes that one final."""
    if not (leads := early > 0).any():
        return np.inf, 1.0
    doubtful = np.sort(early[leads & (final + favor < _FIRM)])[::-1]
    # New images have uncertain rows even if training has none, so the last two terms set a floor.
    bar = max(
        doubtful[int(_CUT_SHORT * len(doubtful))] + 1e-2 if len(doubtful) else 0,
        np.median(early[leads]) / 2,
        _FIRM / 4 + max(-favor, 0),
    )
    sure = early >= bar
    stretch = np.median(final[sure] / early[sure]) if sure.any() else 1
    return float(bar), float(max(stretch, 1))
