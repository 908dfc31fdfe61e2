"""What a stage learns from, how it is scored, and the interface of everything that learns one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.lattice.fields import Field
from vicinal.lattice.geometry import Box, starts
from vicinal.lattice.planes import Exposure, Planes, count_taps, per_tap
from vicinal.lattice.workspace import Workspace
from vicinal.learners.learner import InputAdapter
from vicinal.metrics.confusion import tally
from vicinal.stack.augmentation import Symmetry, can_turn, turned
from vicinal.stack.folds import Holdout
from vicinal.stack.sampling import Sample, class_rates, draw, emphasis, read_at, thinned
from vicinal.stack.scene import UNLABELED, Scene, Targets, visiting
from vicinal.stack.stack import Stack
from vicinal.stack.stage import StageInput, StageModel, parts_to_classes

Metric = Callable[[NDArray], float]  # of a confusion matrix

# The search for the decision's class weights.
_FACTORS = np.exp([-1.2, -0.6, -0.3, 0.3, 0.6, 1.2])
_SWEEPS = 2
_WORTHWHILE = 2e-4  # a smaller gain is more likely noise
_MOST_ROWS = 30_000


class StageLearner(ABC):
    """Fits one stage. Each kind of stage is a file in ``stack/stages``.

    Attributes
    ----------
    name
        What ``vicinal info`` calls it.
    corrects
        It starts from the last stage's answer.
    reads_bytes
        It needs the features' planes quantized.
    favors_rare
        The sample may hold more of the rare classes, since its probabilities can be corrected.
    favors_mistakes
        The sample may hold more of what the last stage got wrong, since it takes the weights that
        undo this.
    """

    name: str
    corrects = False
    reads_bytes = False
    favors_rare = False
    favors_mistakes = False

    @abstractmethod
    def fit(self, data: "StageData") -> "StageFit": ...


@dataclass(frozen=True)
class TrialChoices:
    """What a stage chose by out-of-fold trials. Later stages keep to it.

    Attributes
    ----------
    kept
        The names of the planes on trial that won.
    decisive
        Those of them that have few taps, and won by far.
    symmetry, turns
        The mirroring and rotation to train with, and its name.
    score
        The score of these choices in their trial.
    exposure, thin
        For strokes: the change of exposure that the stage bears, and the classes that are lines.
    needs_smoothing
        The stage sees single pixels, so it is smoothed even where that overrules painted ones.
    """

    kept: tuple[str, ...] = ()
    decisive: tuple[str, ...] = ()
    symmetry: str = ""
    turns: Sequence[Symmetry] = (Symmetry(),)
    score: float = 0
    were_tried: bool = False
    exposure: Exposure | None = None
    thin: tuple[int, ...] = ()
    needs_smoothing: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.kept, self.symmetry] if self.symmetry else [*self.kept]

    def decisive_taps(self, layout: Sequence[Planes]) -> list[int]:
        return np.flatnonzero(per_tap(layout, lambda p: p.trial in self.decisive)).tolist()

    def training_columns(self, columns: NDArray, layout: Sequence[Planes]) -> NDArray:
        """Turn the rows, and blank the taps that aren't kept, so that no tree splits on them."""
        is_turned = can_turn(layout, self.turns) and len(self.turns) > 1
        columns = turned(columns, layout, self.turns) if is_turned else columns.copy()
        columns[per_tap(layout, lambda p: bool(p.trial) and p.trial not in self.kept)] = 0
        return columns


@dataclass(frozen=True, eq=False)
class Training:
    """What all stages of one fit share.

    Attributes
    ----------
    stack
        The stack without any stages.
    inputs, holdouts
        A scene appears once for each fold that holds out some of its labels. These are the first
        stage's input, and what the fold holds out, for each such pair.
    selective
        Whether stages that don't raise the score are dropped, though there are ``learners`` left.
    tuned
        Whether the decision's class weights are searched for the best ``metric``.
    exposure
        The change of exposure that the stages should bear.
    """

    stack: Stack
    inputs: Sequence[StageInput]
    holdouts: Sequence[Holdout]
    targets: Targets
    learners: Sequence[StageLearner]
    selective: bool
    metric: Metric
    tuned: bool
    max_samples: int
    class_weights: NDArray | None
    presenter: InputAdapter | None
    exposure: Exposure | None
    seed: int


@dataclass(frozen=True, eq=False)
class StageData:
    """What the next stage of ``stack`` learns from.

    Attributes
    ----------
    inputs
        One for each of the `holdouts`.
    taught
        The labels to learn. They are the classes, or their parts for a first stage.
    sample, weights
        The labeled positions on which the stage is scored. A learner of rows also learns from
        them, with these weights.
    decision, wholes
        The class weights that undo the favor that rare classes had in the draw. If parts are
        taught, ``wholes`` does that as it turns them into classes.
    choices
        Those of the stage before.
    """

    training: Training
    stack: Stack
    inputs: Sequence[StageInput]
    taught: Targets
    sample: Sample
    weights: NDArray | None
    decision: NDArray
    wholes: NDArray | None
    choices: TrialChoices

    @property
    def holdouts(self) -> Sequence[Holdout]:
        return self.training.holdouts

    @property
    def scenes(self) -> list[Scene]:
        return [given.scene for given in self.inputs]

    @property
    def work(self) -> Workspace:
        return self.inputs[0].work

    @property
    def n_folds(self) -> int:
        return len(self.sample.trainable)

    @property
    def task(self) -> str:
        return f"Stage {len(self.stack.stages) + 1}"

    def subsets(self, rows_for_a_score: int | None = None) -> list[NDArray]:
        """Return all rows of the sample, and then those that each fold may learn from.

        The folds get at most ``rows_for_a_score`` if nothing but the score depends on them.
        """
        training, by_fold = self.training, [np.flatnonzero(rows) for rows in self.sample.trainable]
        is_last = len(self.stack.stages) + 1 == len(training.learners)
        if rows_for_a_score and is_last and not (training.selective or training.tuned):
            by_fold = [rows[thinned(len(rows), rows_for_a_score)] for rows in by_fold]
        return [np.arange(len(self.sample.codes)), *by_fold]

    def labeled(self, fold: int | None) -> list[tuple[StageInput, Field]]:
        """Return each input, and the class codes on it that a ``fold`` may learn from, or all."""
        return [
            (given, _VisibleLabels(self.taught.codes[holdout.scene], holdout, fold))
            for given, holdout in zip(self.inputs, self.holdouts, strict=True)
        ]

    def read(self, field_of: Callable[[int], Field]) -> NDArray:
        """Return the values (n_planes, n) at the sample of a field for each input's index."""
        return read_at(self.scenes, self.sample, field_of, self.work)

    def held_out(self, by_fold: Sequence[StageModel]) -> NDArray:
        """Return the sample's probabilities (n_classes, n), each by the fold that held it out."""
        return self.read(lambda i: by_fold[self.holdouts[i].fold].class_maps(self.inputs[i]))

    def judge(self, held_out: NDArray) -> tuple[float, NDArray]:
        """Return the score over all labeled samples, as the sample estimates it, and a decision."""
        sample, decision, metric = self.sample, self.decision, self.training.metric
        rows = parts_to_classes(self.wholes, held_out), sample.truth, sample.weights / sample.chance
        if self.training.tuned:
            decision = _tuned_decision(metric, *rows, decision, self.stack.carried)
        return _weighted_score(metric, *rows, decision), decision / decision.max()

    def reported(self, held_out: NDArray, decision: NDArray) -> float:
        """Return the score of the samples that are `Sample.scored`, which the user is told."""
        sample, probabilities = self.sample, parts_to_classes(self.wholes, held_out)
        weights = sample.scored * sample.weights / sample.chance
        return _weighted_score(self.training.metric, probabilities, sample.truth, weights, decision)


@dataclass(frozen=True, eq=False)
class StageFit:
    """The model that learned from everything, each fold's, and their `StageData.held_out`.

    The ``name`` is for a learner whose own doesn't say what it made. If the final model is slow
    to train, ``finish`` does that only once the stage is kept, and returns it.
    """

    final: StageModel
    by_fold: Sequence[StageModel]
    held_out: NDArray
    choices: TrialChoices = field(default_factory=TrialChoices)
    name: str = ""
    finish: Callable[[], StageModel] | None = None


@dataclass(frozen=True, eq=False)
class FittedStages:
    """A ``stack`` so far, with the ``data`` and the folds' models of its last stage.

    Its stages were kept for their out-of-fold ``scores``. The user is told the ``reported`` ones,
    and then those of the stages that were ``dropped``.
    """

    stack: Stack
    data: StageData
    fit: StageFit
    scores: tuple[float, ...]
    reported: tuple[float, ...]
    dropped: tuple[float, ...]

    def class_maps(self, index: int) -> Field:
        """Return the maps of one of the data's inputs, by the fold that holds it out."""
        model = self.fit.by_fold[self.data.holdouts[index].fold]
        return model.class_maps(self.data.inputs[index])

    def mean_emphasis(self) -> NDArray:
        """Return each class's mean `emphasis`, by the last stage's out-of-fold probabilities."""
        sample, held_out = self.data.sample, parts_to_classes(self.data.wholes, self.fit.held_out)
        favor = emphasis(held_out[sample.truth, np.arange(len(sample.truth))])
        total = np.bincount(sample.truth, favor / sample.chance, len(held_out))
        count = np.bincount(sample.truth, 1 / sample.chance, len(held_out))
        return (total + 1e-9) / (count + 1e-9)


def stage_data(
    training: Training,
    inputs: Sequence[StageInput],
    last: FittedStages | None,
    favors_mistakes: bool,
) -> StageData:
    """Draw the sample for the stage after the ``last``, perhaps with more of its mistakes."""
    targets, stack, work = training.targets, last.stack if last else training.stack, inputs[0].work
    taught = targets.parts if last is None and targets.parts else targets
    favor_rare = all(each.favors_rare for each in training.learners)
    rates = class_rates(taught.totals, _affordable(training.max_samples, inputs[0]), favor_rare)
    drawn, maps = rates, None
    if last and favors_mistakes and (rates < 1).any():
        drawn = np.where(rates < 1, rates / last.mean_emphasis(), 1e3)
        maps = [stack.stages[-1].of_classes(each.maps) for each in inputs if each.maps is not None]
    scenes = [given.scene for given in inputs]
    sample = draw(scenes, targets, taught, training.holdouts, drawn, maps, training.seed, work)
    if not sample.trainable.any(axis=1).all():
        raise InputError(
            "A fold has no samples to learn from. Raise max_samples, and check that "
            "sample_weight isn't zero nearly everywhere."
        )

    weights = None
    if maps is not None or training.class_weights is not None or targets.weights is not None:
        weights = sample.weights * rates[sample.codes] / sample.chance
        if training.class_weights is not None:
            weights = weights * training.class_weights[sample.truth]

    decision, wholes, n_classes = 1 / rates, None, len(targets.classes)
    if taught is not targets:
        together = tally(sample.truth, sample.codes, max(n_classes, len(rates)))
        shares = together[:n_classes, : len(rates)] + 1e-6
        decision, wholes = np.ones(n_classes), shares / shares.sum(axis=0) * rates.min() / rates
    elif last is None:
        folds = [np.unique(sample.owner[sample.codes == code]) for code in range(n_classes)]
        stack = replace(stack, carried=[c for c, each in enumerate(folds) if len(each) == 1])
    choices = last.fit.choices if last else TrialChoices()
    return StageData(training, stack, inputs, taught, sample, weights, decision, wholes, choices)


def _affordable(samples: int, given: StageInput) -> int:
    """Return how many of these ``samples`` a limit on memory leaves room for."""
    if given.work.table_cells is None:
        return samples
    with visiting(given.scene):
        n_taps = count_taps(given.planes(None).values())
    return min(samples, given.work.table_cells // max(n_taps, 1))


class _VisibleLabels(Field):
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


def _weighted_score(
    metric: Metric, probabilities: NDArray, codes: NDArray, weights: NDArray, decision: NDArray
) -> float:
    """Score the decisions from ``probabilities`` (n_classes, n) times ``decision``."""
    predicted = (probabilities * decision[:, None].astype(np.float32)).argmax(axis=0)
    return metric(tally(codes, predicted, len(decision), weights))


def _tuned_decision(
    metric: Metric,
    probabilities: NDArray,
    codes: NDArray,
    weights: NDArray,
    start: NDArray,
    fixed: list[int],
) -> NDArray:
    """From ``start``, change one weight at a time while the metric gains; not those ``fixed``."""
    every = thinned(len(codes), _MOST_ROWS)
    rows = probabilities[:, every].copy(), codes[every], weights[every]
    decision, best = start, _weighted_score(metric, *rows, start)
    for code in [code for code in range(len(start)) if code not in fixed] * _SWEEPS:
        trials = [decision * np.where(np.arange(len(start)) == code, f, 1) for f in _FACTORS]
        scores = [_weighted_score(metric, *rows, trial) for trial in trials]
        if max(scores) > best + _WORTHWHILE:
            decision, best = trials[int(np.argmax(scores))], max(scores)
    return decision
