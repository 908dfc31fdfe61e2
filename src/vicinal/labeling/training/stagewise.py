"""Fitting a stack: each stage learns from the out-of-fold class maps of the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import InputError
from vicinal.context import Appearance, EdgeAware
from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.smoothing import Smoothing
from vicinal.labeling.stack.stages import Likelihoods, Reader, Stack, Stage, joined
from vicinal.labeling.stack.targets import Targets
from vicinal.labeling.training.calibration import calibrate, learn_guide
from vicinal.labeling.training.crowding import crowded, crowding_weights
from vicinal.labeling.training.decision import Metric, tuned_decision, weighted_score
from vicinal.labeling.training.exposure import exposed
from vicinal.labeling.training.folds import Holdout
from vicinal.labeling.training.forgetting import forgetful
from vicinal.labeling.training.jitter import jittered
from vicinal.labeling.training.sampling import Sample, class_rates, draw, emphasis, gather
from vicinal.labeling.training.smoothing import add_smoothing
from vicinal.labeling.training.trials import Choices, choose
from vicinal.labeling.training.turning import symmetries
from vicinal.lattice.fields import Field
from vicinal.lattice.planes import Exposure, Planes
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners._boosting import Boosting
from vicinal.learners._codes import CodeLearner
from vicinal.learners._fitted import Fitted, Presenter
from vicinal.learners._head_start import HeadStart
from vicinal.learners._learner import Examples, Learner
from vicinal.metrics._confusion import tally

# The share of the remaining error that a stage must remove to be worth its time.
_LEAST_GAIN = 0.005
# The folds understate a third stage. One that only corrects the second still gains on new images
# if it loses up to this share of the error, or half of what the second won.
_GRACE = 0.02
_TRIAL_ROWS = 25_000
_REPORTING_ROWS = 8_000  # an output code is many classifiers, too slow to fit in full for a score


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to fit: one of ``learners`` per stage, of which a ``selective`` fit may keep fewer.

    A ``tuned`` fit sets the final decision's class weights to suit the ``metric``. ``trials``,
    ``exposure`` and ``crowded`` are as in `Defaults`. The first of ``smoothings`` that leaves the
    strokes intact ends the stack.
    """

    learners: list[Learner]
    selective: bool
    metric: Metric
    tuned: bool
    max_samples: int
    class_weights: NDArray | None
    presenter: Presenter | None
    seed: int
    smoothings: Sequence[Smoothing]
    trials: Mapping[str, float] | None
    exposure: Exposure | None
    crowded: bool


@dataclass(frozen=True, eq=False)
class _Lesson:
    """One stage's sample, the ``weights`` for its learner, and the labels that it is ``taught``.

    ``decision`` undoes the favor that rare classes had in the draw; for parts, ``wholes`` does.
    """

    taught: Targets
    sample: Sample
    weights: NDArray | None
    decision: NDArray
    wholes: NDArray | None


@dataclass(frozen=True, eq=False)
class _Attempt:
    stage: Stage
    score: float
    by_fold: list[Fitted]
    mean_emphasis: NDArray


def is_worth_keeping(scores: Sequence[float], corrects: bool) -> bool:
    """Judge the last of the stages with these out-of-fold ``scores``."""
    *earlier, score = scores
    if not earlier:
        return True
    best = max(earlier)
    if len(earlier) == 2 and corrects:
        return score > best - max(_GRACE * (1 - best), (earlier[1] - earlier[0]) / 2)
    return score > best + _LEAST_GAIN * (1 - best)


class Training:
    """Adds stages to ``stack``. All of them share the same folds."""

    def __init__(
        self,
        stack: Stack,
        recipe: Recipe,
        scenes: Sequence[Scene],
        targets: Targets,
        holdouts: Sequence[Holdout],
        work: Workspace,
    ) -> None:
        self.stack, self.recipe, self.work = stack, recipe, work
        self.targets, self.holdouts = targets, holdouts
        self.scenes = [scenes[each.scene].in_fold(each.fold) for each in holdouts]
        self.maps: Sequence[Field | None] = [scene.maps for scene in self.scenes]
        self.choices = Choices()

    def run(self) -> list[float]:
        """Fit the stages, and return the out-of-fold score of each that was tried."""
        self._calibrate()
        scores: list[float] = []
        last = None
        for number, learner in enumerate(self.recipe.learners, 1):
            if last is not None:
                self.maps = self._held_out_maps(last, f"Stage {number - 1}: class maps")
            attempt = self._attempt(learner, last, f"Stage {number}")
            scores.append(attempt.score)
            if self.recipe.selective and not is_worth_keeping(scores, learner.corrects):
                break
            self.stack.stages.append(attempt.stage)
            last = attempt
        if self.recipe.smoothings:
            codes = (self.targets.codes[holdout.scene] for holdout in self.holdouts)
            strokes = dict(zip(self.scenes, codes, strict=True))
            add_smoothing(self.stack, self.recipe.smoothings, strokes, self.targets, self.work)
        return scores

    def _calibrate(self) -> None:
        stack, work, scenes = self.stack, self.work, list(dict.fromkeys(self.scenes))
        first = scenes[0]
        if any(each.quantized for each in self.recipe.learners):
            stack.quantizers = first.calibration or calibrate(
                scenes, lambda index: scenes[index].view(work).planes, work
            )
        # A wide table's guide is slow to learn, and seldom needed.
        is_guided = any(isinstance(each, Appearance | EdgeAware) for each in stack.contexts)
        if is_guided or first.geometry.ndim > 1:
            stack.guide = first.guide or learn_guide(scenes, work)
        if first.lasting:
            first.calibration, first.guide = stack.quantizers, stack.guide

    def _attempt(self, learner: Learner, last: _Attempt | None, task: str) -> _Attempt:
        stack, scenes, work = self.stack, self.scenes, self.work
        quantizers: list[Quantizer] | None = None
        if learner.quantized:
            quantizers = calibrate(
                scenes, lambda i: stack.context_planes(scenes[i], self.maps[i], work), work
            )
        lesson = self._lesson(learner, last)
        sample, n_classes = lesson.sample, len(self.targets.classes)
        if last is None and lesson.wholes is None:
            stack.carried = [
                code
                for code in range(n_classes)
                if len(np.unique(sample.owner[sample.codes == code])) == 1
            ]

        def gathered(scenes: Sequence[Scene]) -> NDArray:
            return gather(
                scenes,
                sample,
                lambda i: stack.layout(scenes[i], self.maps[i], quantizers, work),
                work,
                f"{task}: features",
            )

        columns = taught = gathered(scenes)
        if any(scene.reminded for scene in scenes):
            # A category that only one fold has must be scored as unseen, and yet be learned.
            told = np.random.default_rng(self.recipe.seed).random(len(sample.codes)) < 0.5
            taught = np.where(told, gathered([each.reminded or each for each in scenes]), columns)
        layout = stack.layout(scenes[0], self.maps[0], quantizers, work)
        examples = self._examples(learner, taught, columns, layout, lesson, last)
        subsets = [np.flatnonzero(rows) for rows in sample.trainable]
        if isinstance(learner, CodeLearner) and self._only_reports(learner):
            subsets = [rows[:: -(-len(rows) // _REPORTING_ROWS)] for rows in subsets]
        everything = np.arange(len(sample.codes))
        final, *by_fold = learner.fit(
            examples, [everything, *subsets], work, f"{task}: classifiers"
        )
        held_out = self._held_out(by_fold, columns, sample.owner, lesson)
        score, decision = self._judge(held_out, lesson)
        favor = emphasis(held_out[sample.truth, np.arange(len(sample.truth))])
        total, count = (
            np.bincount(sample.truth, each / sample.chance, n_classes) + 1e-9 for each in (favor, 1)
        )
        stage = Stage(learner.name, final, quantizers, decision, lesson.wholes)
        return _Attempt(stage, score, by_fold, total / count)

    def _examples(
        self,
        learner: Learner,
        taught: NDArray,
        columns: NDArray,
        layout: Sequence[Planes],
        lesson: _Lesson,
        last: _Attempt | None,
    ) -> Examples:
        """Vary the ``taught`` columns as new data may. Stage 1 scores its trials on ``columns``."""
        recipe, codes, weights = self.recipe, lesson.sample.codes, lesson.weights
        varied = forgetful(exposed(taught, layout, recipe.exposure), layout, recipe.seed)
        if isinstance(learner, Boosting):
            if recipe.trials is not None and last is None:
                self.choices = self._choose(learner, varied, columns, layout, lesson)
                self.stack.chosen = self.choices.names
            if recipe.crowded:
                varied = crowded(varied, codes, layout)
                factors = crowding_weights(codes, lesson.taught.totals, self.choices.score)
                weights = factors if weights is None else weights * factors
            if recipe.trials is not None:
                varied = self.choices.training_columns(varied, layout)
            varied = varied if last is None else jittered(varied, layout, recipe.seed)
        head_start = None if last is None else self._head_start(last.stage, layout)
        classes, decisive = lesson.taught.classes, self.choices.decisive_taps(layout)
        return Examples(varied, codes, weights, classes, recipe.presenter, head_start, decisive)

    def _head_start(self, last: Stage, layout: Sequence[Planes]) -> HeadStart | None:
        """Find the taps with the ``last`` stage's likelihoods of the classes at a row itself."""
        if self.stack.hard_labels or self.stack.compression or last.wholes is not None:
            return None
        start = 0
        for planes in layout:
            center = np.flatnonzero(~planes.offsets.any(axis=1))
            if planes.kind == "probability" and planes.quantizer is not None and len(center):
                taps = start + center[0] + len(planes.offsets) * np.arange(planes.field.count)
                return HeadStart(taps, planes.quantizer.levels(0))
            start += planes.n_taps
        return None

    def _only_reports(self, learner: Learner) -> bool:
        """Tell whether nothing but its stage's score depends on this learner's folds."""
        recipe = self.recipe
        return learner is recipe.learners[-1] and not (recipe.selective or recipe.tuned)

    def _held_out(
        self, by_fold: Sequence[Fitted], columns: NDArray, owner: NDArray, lesson: _Lesson
    ) -> NDArray:
        held_out = np.zeros((len(lesson.taught.classes), len(owner)), np.float32)

        def predict_fold(fold: int) -> None:
            rows = np.flatnonzero(owner == fold)
            held_out[:, rows] = by_fold[fold].probabilities_of(columns, rows)

        self.work.map(predict_fold, np.unique(owner).tolist())
        return joined(lesson.wholes, held_out)

    def _choose(
        self,
        learner: Boosting,
        training: NDArray,
        columns: NDArray,
        layout: Sequence[Planes],
        lesson: _Lesson,
    ) -> Choices:
        assert self.recipe.trials is not None
        sample = lesson.sample
        rows = slice(None, None, -(-len(sample.codes) // _TRIAL_ROWS))
        few = np.ascontiguousarray(training[:, rows])
        # Trials merge the folds into three, to save time.
        count = min(len(sample.trainable), 3)
        subsets = [
            np.flatnonzero(sample.trainable[i::count, rows].all(axis=0)) for i in range(count)
        ]
        quick = replace(learner, rounds=150, ample_rows=80_000, fold_effort=0.5)
        if not all(map(len, subsets)):
            return Choices()

        def score(choices: Choices) -> float:
            examples = Examples(
                choices.training_columns(few, layout),
                sample.codes[rows],
                None if lesson.weights is None else lesson.weights[rows],
                lesson.taught.classes,
                None,
                decisive=choices.decisive_taps(layout),
            )
            by_fold = quick.fit(examples, subsets, self.work, "Trying features")
            held_out = self._held_out(by_fold, columns, sample.owner % count, lesson)
            return self._judge(held_out, lesson)[0]

        geometries = [scene.geometry for scene in self.scenes]
        turns = symmetries(geometries) if geometries[0].ndim > 1 else {}
        return choose(layout, turns, score, self.recipe.trials)

    def _lesson(self, learner: Learner, last: _Attempt | None) -> _Lesson:
        recipe, targets = self.recipe, self.targets
        taught = targets.parts if last is None and targets.parts else targets
        favor_rare = all(each.calibrated for each in recipe.learners)
        rates = drawn = class_rates(taught.totals, recipe.max_samples, favor_rare)
        maps = None
        # Favoring hard samples takes weights to undo, which a user's classifier may not accept.
        if last is not None and isinstance(learner, Boosting) and (rates < 1).any():
            drawn = np.where(rates < 1, rates / last.mean_emphasis, 1e3)
            maps = [last.stage.of_classes(each) for each in self.maps if each is not None]
        sample = draw(
            self.scenes, targets, taught, self.holdouts, drawn, maps, recipe.seed, self.work
        )
        if not sample.trainable.any(axis=1).all():
            raise InputError(
                "A fold has no samples to learn from. Raise max_samples, and check that "
                "sample_weight isn't zero nearly everywhere."
            )
        weights = None
        if maps is not None or recipe.class_weights is not None or targets.weights is not None:
            weights = sample.weights * rates[sample.codes] / sample.chance
            if recipe.class_weights is not None:
                weights = weights * recipe.class_weights[sample.truth]
        if taught is targets:
            return _Lesson(taught, sample, weights, 1 / rates, None)
        n_classes, n_parts = len(targets.classes), len(rates)
        together = tally(sample.truth, sample.codes, max(n_classes, n_parts))
        shares = together[:n_classes, :n_parts] + 1e-6
        wholes = shares / shares.sum(axis=0) * rates.min() / rates
        return _Lesson(taught, sample, weights, np.ones(n_classes), wholes)

    def _judge(self, held_out: NDArray, lesson: _Lesson) -> tuple[float, NDArray]:
        """Return the score over all labeled samples, as the sample estimates it, and a decision."""
        sample, decision = lesson.sample, lesson.decision
        rows = held_out, sample.truth, sample.weights / sample.chance
        if self.recipe.tuned:
            decision = tuned_decision(self.recipe.metric, *rows, decision, self.stack.carried)
        return weighted_score(self.recipe.metric, *rows, decision), decision / decision.max()

    def _held_out_maps(self, last: _Attempt, task: str) -> list[Field]:
        readers = [Reader(classifier) for classifier in last.by_fold]

        def of_scene(index: int) -> Field:
            scene, reader = self.scenes[index], readers[self.holdouts[index].fold]
            layout = self.stack.layout(scene, self.maps[index], last.stage.quantizers, self.work)
            maps = self.stack.maps(Likelihoods(scene, layout, reader, self.work))
            maps.prepare(self.work)
            return maps

        return each_scene(of_scene, self.scenes, self.work, task)
