"""What a stage learns from, and the interface of everything that can learn one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, starts
from vicinal.lattice.planes import Exposure
from vicinal.lattice.workspace import Workspace
from vicinal.learners.learner import Presenter
from vicinal.metrics.confusion import tally
from vicinal.stack.augmentation import Choices
from vicinal.stack.folds import Holdout
from vicinal.stack.sampling import Sample, read_at
from vicinal.stack.scene import UNLABELED, Targets
from vicinal.stack.stack import Smoothing, Stack
from vicinal.stack.stage import StageInput, StageModel, joined

Metric = Callable[[NDArray], float]

_FACTORS = np.exp([-1.2, -0.6, -0.3, 0.3, 0.6, 1.2])
_SWEEPS = 2
_WORTHWHILE = 2e-4  # a smaller gain is more likely noise
_MOST_ROWS = 30_000


def weighted_score(
    metric: Metric, probabilities: NDArray, codes: NDArray, weights: NDArray, decision: NDArray
) -> float:
    """Score the decisions from ``probabilities`` (n_classes, n) times ``decision``."""
    predicted = (probabilities * decision[:, None].astype(np.float32)).argmax(axis=0)
    return metric(tally(codes, predicted, len(decision), weights))


def tuned_decision(
    metric: Metric,
    probabilities: NDArray,
    codes: NDArray,
    weights: NDArray,
    start: NDArray,
    fixed: list[int],
) -> NDArray:
    """From ``start``, change one weight at a time while the metric gains; not those ``fixed``."""
    every = slice(None, None, -(-len(codes) // _MOST_ROWS))
    rows = probabilities[:, every].copy(), codes[every], weights[every]
    decision, best = start, weighted_score(metric, *rows, start)
    for code in [code for code in range(len(start)) if code not in fixed] * _SWEEPS:
        trials = [decision * np.where(np.arange(len(start)) == code, f, 1) for f in _FACTORS]
        scores = [weighted_score(metric, *rows, trial) for trial in trials]
        if max(scores) > best + _WORTHWHILE:
            decision, best = trials[int(np.argmax(scores))], max(scores)
    return decision


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to fit: one of ``learners`` per stage, of which a ``selective`` fit may keep fewer.

    A ``tuned`` fit sets the final decision's class weights to suit the ``metric``. The stages
    should bear the ``exposure``. The first of ``smoothings`` that leaves the strokes intact ends
    the stack. The ``rivals`` are other stages to start with, and ``closing`` follows the better.
    """

    learners: list["StageLearner"]
    selective: bool
    metric: Metric
    tuned: bool
    max_samples: int
    class_weights: NDArray | None
    presenter: Presenter | None
    seed: int
    smoothings: Sequence[Smoothing]
    exposure: Exposure | None
    rivals: Sequence["StageLearner"] = ()
    closing: Sequence["StageLearner"] = ()


@dataclass(frozen=True, eq=False)
class StageData:
    """The next stage of ``stack``: one of ``inputs`` for each holdout, and the labels ``taught``.

    The stage is judged on the ``sample``, and a learner of rows learns from it with ``weights``.
    ``decision`` undoes the favor that rare classes had in the draw; for parts, ``wholes`` does.
    ``choices`` are those of the stage before.
    """

    recipe: Recipe
    stack: Stack
    inputs: Sequence[StageInput]
    holdouts: Sequence[Holdout]
    taught: Targets
    sample: Sample
    weights: NDArray | None
    decision: NDArray
    wholes: NDArray | None
    choices: Choices

    @property
    def work(self) -> Workspace:
        return self.inputs[0].work

    @property
    def n_folds(self) -> int:
        return len(self.sample.trainable)

    @property
    def task(self) -> str:
        return f"Stage {len(self.stack.stages) + 1}"

    @property
    def only_reports(self) -> bool:
        """Whether nothing but this stage's score depends on its folds."""
        is_last = len(self.stack.stages) + 1 == len(self.recipe.learners)
        return is_last and not (self.recipe.selective or self.recipe.tuned)

    def labeled(self, fold: int | None) -> list[tuple[StageInput, Field]]:
        """Return each input, and the class codes on it that a ``fold`` may learn from, or all."""
        return [
            (given, _Teachable(self.taught.codes[holdout.scene], holdout, fold))
            for given, holdout in zip(self.inputs, self.holdouts, strict=True)
        ]

    def held_out(self, by_fold: Sequence[StageModel]) -> NDArray:
        """Return the sample's probabilities (n_classes, n), each by the fold that held it out."""

        def maps(index: int) -> Field:
            return by_fold[self.holdouts[index].fold].class_maps(self.inputs[index])

        return read_at([given.scene for given in self.inputs], self.sample, maps, self.work)

    def judge(self, held_out: NDArray) -> tuple[float, NDArray]:
        """Return the score over all labeled samples, as the sample estimates it, and a decision."""
        sample, decision, metric = self.sample, self.decision, self.recipe.metric
        rows = joined(self.wholes, held_out), sample.truth, sample.weights / sample.chance
        if self.recipe.tuned:
            decision = tuned_decision(metric, *rows, decision, self.stack.carried)
        return weighted_score(metric, *rows, decision), decision / decision.max()

    def reported(self, held_out: NDArray, decision: NDArray) -> float:
        """Return the score of the samples that are `Sample.scored`, which the user is told."""
        sample = self.sample
        weights = sample.scored * sample.weights / sample.chance
        rows = joined(self.wholes, held_out), sample.truth, weights
        return weighted_score(self.recipe.metric, *rows, decision)


class _Teachable(Field):
    """A holdout's own class codes, and `UNLABELED` where a fold must not see them."""

    def __init__(self, codes: Field, holdout: Holdout, fold: int | None) -> None:
        super().__init__(1, codes.shape, [codes], codes.dtype)
        self.holdout, self.fold = holdout, fold

    def read(self, box: Box) -> NDArray:
        codes = self.inputs[0].read(box).copy()
        points = np.argwhere(codes[0] != UNLABELED)
        own, trainable = self.holdout.at(points + starts(box))
        hidden = ~own if self.fold is None else ~(own & trainable[self.fold])
        codes[0, *points[hidden].T] = UNLABELED
        return codes


@dataclass(frozen=True, eq=False)
class StageFit:
    """The model that learned from everything, each fold's, and their `StageData.held_out`.

    The ``name`` is for a learner whose own doesn't say what it made.
    """

    final: StageModel
    by_fold: Sequence[StageModel]
    held_out: NDArray
    choices: Choices = field(default_factory=Choices)
    name: str = ""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What the last stage's folds make of the labels that they didn't see."""

    data: StageData
    learned: StageFit

    def class_maps(self, index: int) -> Field:
        """Return the maps of one of the data's inputs, by the fold that holds it out."""
        model = self.learned.by_fold[self.data.holdouts[index].fold]
        return model.class_maps(self.data.inputs[index])


class StageLearner(ABC):
    """Turns scenes and folds into class maps. Each kind is a file in ``labeling/stages``.

    Attributes
    ----------
    name
        What ``vicinal info`` calls it.
    corrects
        It starts from the last stage's answer.
    reads_bytes
        It needs the features' planes quantized.
    favors_rare, favors_mistakes
        It learns from the sample, which may hold more of the rare classes, or of what the last
        stage got wrong: its probabilities can be corrected for the one, and it takes the weights
        that undo the other.
    """

    name: str
    corrects = False
    reads_bytes = False
    favors_rare = False
    favors_mistakes = False

    @abstractmethod
    def fit(self, data: StageData) -> StageFit: ...
