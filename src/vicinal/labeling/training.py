"""Fitting a stack: each stage learns from the out-of-fold class maps of the one before."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import InputError
from vicinal.labeling.calibration import calibrate
from vicinal.labeling.decision import Metric, tuned_decision, weighted_score
from vicinal.labeling.folds import Folds
from vicinal.labeling.jitter import jittered
from vicinal.labeling.sampling import Sample, class_rates, draw, emphasis, gather
from vicinal.labeling.scene import Scene, each_scene
from vicinal.labeling.smoothing import Smoothing
from vicinal.labeling.stack import Likelihoods, Reader, Stack, Stage
from vicinal.labeling.strokes import keeps_strokes
from vicinal.labeling.targets import Targets
from vicinal.labeling.trials import Choices, choose
from vicinal.labeling.turning import symmetries
from vicinal.lattice.fields import Field
from vicinal.lattice.planes import Planes
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners._boosting import Boosting
from vicinal.learners._fitted import Fitted, Presenter
from vicinal.learners._learner import Examples, Learner

# The share of the remaining error that a stage must remove to be worth its time.
_LEAST_GAIN = 0.005
_TRIAL_ROWS = 25_000


@dataclass(frozen=True, eq=False)
class Recipe:
    """How to fit: one of ``learners`` per stage, of which a ``selective`` fit may keep fewer.

    A ``tuned`` fit sets the final decision's class weights to suit the ``metric``. ``trials`` is as
    in `Defaults`. The first of ``smoothings`` that leaves the strokes intact ends the stack.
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


@dataclass(frozen=True, eq=False)
class _Attempt:
    stage: Stage
    score: float
    by_fold: list[Fitted]
    mean_emphasis: NDArray


class Training:
    """Adds stages to ``stack``. All of them share the same folds."""

    def __init__(
        self,
        stack: Stack,
        recipe: Recipe,
        scenes: Sequence[Scene],
        targets: Targets,
        folds: Folds,
        work: Workspace,
    ) -> None:
        self.stack, self.recipe, self.work = stack, recipe, work
        self.targets, self.parts = targets, folds.parts
        self.scenes = [scenes[part.scene] for part in folds.parts]
        self.rates = class_rates(targets.totals, recipe.max_samples)
        self.maps: list[Field] | None = None
        self.choices = Choices()

    def run(self) -> list[float]:
        """Fit the stages, and return the out-of-fold score of each that was tried."""
        if not self.stack.quantizers and any(each.quantized for each in self.recipe.learners):
            self.stack.quantizers = self._calibrate()
        scores: list[float] = []
        last = None
        for number, learner in enumerate(self.recipe.learners, 1):
            if last is not None:
                self.maps = self._held_out_maps(last, f"Stage {number - 1}: class maps")
            attempt = self._attempt(learner, last, f"Stage {number}")
            scores.append(attempt.score)
            needed = -np.inf if last is None else last.score + _LEAST_GAIN * (1 - last.score)
            if self.recipe.selective and attempt.score <= needed:
                break
            self.stack.stages.append(attempt.stage)
            last = attempt
        for smoothing in self.recipe.smoothings:
            self.stack.smoothing = smoothing
            if keeps_strokes(self.stack, self.scenes, self.parts, self.targets, self.work):
                break
            self.stack.smoothing = None
        return scores

    def _calibrate(self) -> list[Quantizer]:
        scenes = list(dict.fromkeys(self.scenes))
        quantizers = scenes[0].calibration or calibrate(
            scenes, lambda index: scenes[index].view(self.work).planes, self.work
        )
        if scenes[0].lasting:
            scenes[0].calibration = quantizers
        return quantizers

    def _maps(self, index: int) -> Field | None:
        return None if self.maps is None else self.maps[index]

    def _attempt(self, learner: Learner, last: _Attempt | None, task: str) -> _Attempt:
        stack, scenes, work = self.stack, self.scenes, self.work
        quantizers: list[Quantizer] | None = None
        if learner.quantized:
            quantizers = calibrate(
                scenes, lambda i: stack.context_planes(scenes[i], self._maps(i), work), work
            )
        sample, weights = self._sample(learner, last)
        if last is None:
            stack.carried = [
                code
                for code in range(len(self.rates))
                if len(np.unique(sample.owner[sample.codes == code])) == 1
            ]
        columns = gather(
            scenes,
            sample,
            lambda i: stack.layout(scenes[i], self._maps(i), quantizers, work),
            work,
            f"{task}: features",
        )
        layout = stack.layout(scenes[0], self._maps(0), quantizers, work)
        training = columns
        if isinstance(learner, Boosting):
            if self.recipe.trials is not None:
                if last is None:
                    self.choices = self._choose(learner, columns, layout, sample, weights)
                    stack.chosen = self.choices.names
                training = self.choices.training_columns(columns, layout)
            training = jittered(training, layout, self.recipe.seed)
        examples = Examples(
            training, sample.codes, weights, self.targets.classes, self.recipe.presenter
        )
        subsets = [np.arange(len(sample.codes)), *map(np.flatnonzero, sample.trainable)]
        final, *by_fold = learner.fit(examples, subsets, work, f"{task}: classifiers")
        held_out = self._held_out(by_fold, columns, sample)
        score, decision = self._judge(held_out, sample)
        favor = emphasis(held_out[sample.codes, np.arange(len(sample.codes))])
        total, count = (
            np.bincount(sample.codes, each / sample.chance, len(self.rates)) + 1e-9
            for each in (favor, 1)
        )
        stage = Stage(learner.name, final, quantizers, decision)
        return _Attempt(stage, score, by_fold, total / count)

    def _held_out(self, by_fold: Sequence[Fitted], columns: NDArray, sample: Sample) -> NDArray:
        held_out = np.zeros((len(self.rates), len(sample.codes)), np.float32)

        def predict_fold(fold: int) -> None:
            rows = np.flatnonzero(sample.owner == fold)
            held_out[:, rows] = by_fold[fold].probabilities_of(columns, rows)

        self.work.map(predict_fold, np.unique(sample.owner).tolist())
        return held_out

    def _choose(
        self,
        learner: Boosting,
        columns: NDArray,
        layout: Sequence[Planes],
        sample: Sample,
        weights: NDArray | None,
    ) -> Choices:
        assert self.recipe.trials is not None
        rows = slice(None, None, -(-len(sample.codes) // _TRIAL_ROWS))
        few = np.ascontiguousarray(columns[:, rows])
        # Trials merge the folds into three, to save time.
        count = min(len(sample.trainable), 3)
        subsets = [
            np.flatnonzero(sample.trainable[i::count, rows].all(axis=0)) for i in range(count)
        ]
        sample = replace(sample, owner=sample.owner % count)
        quick = replace(learner, rounds=150, ample_rows=80_000, fold_effort=0.5)
        if not all(map(len, subsets)):
            return Choices()

        def score(choices: Choices) -> float:
            examples = Examples(
                choices.training_columns(few, layout),
                sample.codes[rows],
                None if weights is None else weights[rows],
                self.targets.classes,
                None,
            )
            by_fold = quick.fit(examples, subsets, self.work, "Trying features")
            return self._judge(self._held_out(by_fold, columns, sample), sample)[0]

        geometries = [scene.geometry for scene in self.scenes]
        turns = symmetries(geometries) if geometries[0].ndim > 1 else {}
        return choose(layout, turns, score, self.recipe.trials)

    def _sample(self, learner: Learner, last: _Attempt | None) -> tuple[Sample, NDArray | None]:
        """Draw the rows, and return them with the weights that the learner is to get."""
        rates, maps = self.rates, None
        # Favoring hard samples takes weights to undo, which a user's classifier may not accept.
        focused = last is not None and isinstance(learner, Boosting) and (rates < 1).any()
        if focused and last is not None:
            rates, maps = np.where(rates < 1, rates / last.mean_emphasis, 1e3), self.maps
        sample = draw(
            self.scenes, self.targets, self.parts, rates, maps, self.recipe.seed, self.work
        )
        if not sample.trainable.any(axis=1).all():
            raise InputError(
                "A fold has no samples to learn from. Raise max_samples, and check that "
                "sample_weight isn't zero nearly everywhere."
            )
        by_class = self.recipe.class_weights
        if not focused and by_class is None and self.targets.weights is None:
            return sample, None
        weights = sample.weights * self.rates[sample.codes] / sample.chance
        return sample, weights if by_class is None else weights * by_class[sample.codes]

    def _judge(self, held_out: NDArray, sample: Sample) -> tuple[float, NDArray]:
        """Return the score over all labeled samples, as the sample estimates it, and a decision."""
        rows = held_out, sample.codes, sample.weights / sample.chance
        decision = 1 / self.rates  # undoes the favor that rare classes had in the draw
        if self.recipe.tuned:
            decision = tuned_decision(self.recipe.metric, *rows, decision, self.stack.carried)
        return weighted_score(self.recipe.metric, *rows, decision), decision / decision.max()

    def _held_out_maps(self, last: _Attempt, task: str) -> list[Field]:
        readers = [Reader(classifier) for classifier in last.by_fold]

        def of_scene(index: int) -> Field:
            scene, reader = self.scenes[index], readers[self.parts[index].fold]
            layout = self.stack.layout(scene, self._maps(index), last.stage.quantizers, self.work)
            maps = self.stack.maps(Likelihoods(scene, layout, reader, self.work))
            maps.prepare(self.work)
            return maps

        return each_scene(of_scene, self.scenes, self.work, task)
