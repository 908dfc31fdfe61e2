"""The default learner: gradient-boosted trees, sized to the sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, sqrt
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.boosting import Table, TreeSettings, add_tree
from vicinal.kernels.pointwise import sigmoid, softmax
from vicinal.kernels.vectors import GROUP, TABLE
from vicinal.learners.forest import (
    Forest,
    Shortcut,
    Tree,
)
from vicinal.learners.learner import Examples, FittedClassifier, Learner, Trainer

_MANY_COLUMNS = 30  # among fewer, too few random thresholds are tried to find a sharp one
_SEARCHED = 4  # of a node's best columns, where all their thresholds are tried
_COPIES = 15  # of a decisive column, so that most trees see it
_DRAWN_ROWS = 20_000  # that a tree of two classes chooses its splits on
_BY_LEVEL = 1.2, 2.5  # the factors on the rounds and the pace that make up for their fixed shape

# The shortcut for sure samples.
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
    thresholds
        A node tries one random threshold in each column, at the value of one of its own rows
        ("local") or of any row ("global"). The latter fits less closely, and so carries over better
        to other subjects. Flags and counts need "exact" ones, which are searched for.
    fold_effort
        The share of the rounds for a fold's classifier, which only gives class maps and a score.
    corrects
        It starts from the last stage's answer.
    caution
        A factor on the penalty that keeps the leaves' values small.
    by_level
        For two classes, the trees have five levels, and the nodes of each choose between two
        columns. Such nearly symmetric trees are several times as quick to run.
    """

    seed: int
    rounds: int = 150
    ample_rows: int = 80_000
    pace: float = 18
    leaves: int = 31
    breadth: float = 5
    thresholds: Literal["local", "global", "exact"] = "local"
    fold_effort: float = 0.5
    corrects: bool = False
    caution: float = 1
    by_level: bool = False

    name = "boosted trees"
    quantized = True

    def _trainer(self, examples: Examples, threads: int) -> Trainer:
        n_columns, n = examples.columns.shape
        table = _grouped(examples.columns, examples.decisive, self.seed)
        n_groups, n_seen = len(table[1]), ceil(self.breadth * sqrt(n_columns) / GROUP)
        searched = _SEARCHED if self.thresholds == "exact" or n_columns < _MANY_COLUMNS else 0

        def train(rows: NDArray, codes: NDArray, threads: int) -> Forest:
            # The other rows stay in the table, which all folds share, but have no weight.
            labels, weights = np.zeros(n, np.uint8), np.zeros(n, np.float32)
            labels[rows], weights[rows] = codes, 1
            if examples.weights is not None:
                weights[rows] = examples.weights[rows] / examples.weights[rows].mean()
            n_classes = int(codes.max()) + 1
            outputs = range(1, 2) if n_classes == 2 else range(n_classes)

            trees: list[Tree] = []
            margins, prior = None, np.zeros(n_classes)
            if self.corrects and examples.initial_margins is not None:
                seen = np.unique(examples.codes[rows])
                trees, margins = examples.initial_margins.round(seen, examples.columns)
            if margins is None:
                prior = np.log(np.bincount(labels, weights) + 1e-9)
                prior -= prior[0] if n_classes == 2 else prior.max()
                margins = prior[outputs, None].repeat(n, axis=1)

            by_level = self.by_level and n_classes == 2
            rounds, rate = self._schedule(n, n_classes, by_level, is_fold=len(rows) < n)
            settings = TreeSettings(
                rows=int(_DRAWN_ROWS / sqrt(len(outputs))),
                leaves=TABLE if by_level else self.leaves,
                is_local=self.thresholds != "global",
                searched=searched,
                penalty=self.caution * min(len(rows) / 1000, 45.0),
                curvature=1.0 if n_classes == 2 else n_classes / (n_classes - 1),
                rate=rate,
                by_level=by_level,
            )
            rng = np.random.default_rng(self.seed)
            state = rng.integers(2**63, size=1, dtype=np.uint64)
            for groups in (
                rng.random((rounds, len(outputs), n_groups)).argsort()[..., :n_seen].copy()
            ):
                found = sigmoid(margins[0]) if n_classes == 2 else softmax(margins)
                for code, own, margin in zip(outputs, groups, margins, strict=True):
                    (lefts, columns, thresholds), values = add_tree(
                        table, own, found[code], labels, code, weights, margin, settings, state
                    )
                    trees.append((columns, thresholds, lefts, values + prior[code]))
                prior[:] = 0  # The first round's leaves hold it.
            return Forest.of(trees, len(outputs), boosted=True)

        return train

    def _schedule(
        self, n_rows: int, n_classes: int, by_level: bool, is_fold: bool
    ) -> tuple[int, float]:
        """Return the number of rounds, and the learning rate."""
        effort = float(np.clip(sqrt(n_rows / self.ample_rows), 0.3, 1))
        effort *= self.fold_effort if is_fold else 1
        many = n_classes > 2
        more, faster = (1 / sqrt(n_classes), 0.7) if many else _BY_LEVEL if by_level else (1, 1)
        rounds = max(round(self.rounds * effort * more), 10)
        return rounds, min(self.pace * sqrt(effort) * faster / rounds, 0.4)


def _grouped(columns: NDArray, decisive: Sequence[int], seed: int) -> Table:
    """Deal the columns that vary into random groups, and copy each group by row."""
    columns = np.ascontiguousarray(columns)
    low, high = columns.min(axis=1).astype(int), columns.max(axis=1).astype(int)
    offered = [*np.flatnonzero(low < high), *[*decisive] * _COPIES] or [0]
    order = np.random.default_rng(seed).permutation(offered)
    order = np.resize(order, (ceil(len(order) / GROUP), GROUP))
    grouped = np.empty((len(order), columns.shape[1], GROUP), np.uint8)
    for rows, group in zip(grouped, order, strict=True):
        rows[...] = columns[group].T
    return columns, grouped, np.stack([order, low[order], np.maximum(high - 1, low)[order]], axis=2)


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
