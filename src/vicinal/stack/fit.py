"""From scenes, their labels and a labeler's settings to a fitted stack."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Context
from vicinal.context.base import default_reach
from vicinal.errors import InputError
from vicinal.lattice.workspace import Workspace, single_threaded_libraries
from vicinal.learners.classifiers import learner_for
from vicinal.learners.learner import Presenter
from vicinal.metrics.confusion import tally
from vicinal.settings import choice, is_auto, seed_of, whole_number
from vicinal.stack.augmentation import Choices
from vicinal.stack.crops import around_labels
from vicinal.stack.defaults import Defaults
from vicinal.stack.folds import Folds, Holdout, make_folds
from vicinal.stack.sampling import Sample, class_rates, draw, emphasis, learn_shared
from vicinal.stack.scene import Scene, Targets, class_weights, each_scene, visiting
from vicinal.stack.settings import StackSettings, resolved
from vicinal.stack.stack import MOST_STAGES, Stack
from vicinal.stack.stage import SharedPlanes, Stage, StageInput, joined
from vicinal.stack.stages.self_training import with_smoothing
from vicinal.stack.stages.taps import TapLearner
from vicinal.stack.training import HeldOut, Metric, Recipe, StageData, StageFit, StageLearner

# The share of the remaining error that a stage must remove to be worth its time.
_LEAST_GAIN = 0.005
# The folds understate a third stage. One that only corrects the second still gains on new images
# if it loses up to this share of the error, or half of what the second won.
_GRACE = 0.02
# Rival stages are given up if their first leaves this many times the error of the whole stack.
_HOPELESS = 1.6


@dataclass(frozen=True, eq=False)
class _Attempt:
    """``stack`` ends in the stage that was ``learned``."""

    stack: Stack
    score: float
    learned: StageFit
    data: StageData
    mean_emphasis: NDArray
    reported: float


@dataclass(frozen=True, eq=False)
class _Course:
    """The ``last`` stage that was kept, and the scores of those ``kept`` and ``dropped``.

    Stages are chosen by the scores in ``kept``, and the user is told the ``reported`` ones.
    """

    last: _Attempt | None = None
    kept: tuple[float, ...] = ()
    dropped: tuple[float, ...] = ()
    reported: tuple[float, ...] = ()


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
        self.recipe, self.targets, self.holdouts, self.work = recipe, targets, holdouts, work
        self.scenes = [scenes[each.scene].in_fold(each.fold) for each in holdouts]
        reads_bytes = any(each.reads_bytes for each in recipe.learners)
        shared = learn_shared(stack.shared, list(dict.fromkeys(self.scenes)), reads_bytes, work)
        self.stack = replace(stack, shared=shared)
        self.inputs = [StageInput(scene, scene.maps, shared, work) for scene in self.scenes]

    def run(self) -> tuple[Stack, list[float], HeldOut]:
        """Fit the stages. Also return the out-of-fold score of each that was tried."""
        recipe = self.recipe
        course = self._extended(_Course(), recipe.learners)
        if recipe.rivals:
            rival = self._extended(_Course(), recipe.rivals[:1])
            if 1 - rival.kept[-1] < _HOPELESS * (1 - course.kept[-1]):
                rival = self._extended(rival, recipe.rivals[1:])
            course = max(rival, course, key=lambda each: each.kept[-1])
        course = self._extended(course, recipe.closing)
        last, scores = course.last, [*course.reported, *course.dropped]
        assert last is not None
        self.stack = last.stack
        held_out = HeldOut(last.data, last.learned)
        if recipe.smoothings:
            self.stack, scores[0] = with_smoothing(
                self.stack, last.score, held_out, recipe.smoothings
            )
        return self.stack, scores, held_out

    def _extended(self, course: _Course, learners: Sequence[StageLearner]) -> _Course:
        """Add stages until one isn't worth keeping."""
        for learner in learners:
            attempt = self._attempt(learner, course.last)
            scores = (*course.kept, attempt.score)
            if self.recipe.selective and not is_worth_keeping(scores, learner.corrects):
                return replace(course, dropped=(*course.dropped, attempt.reported))
            course = _Course(attempt, scores, course.dropped, (*course.reported, attempt.reported))
            if self.recipe.selective and not is_worth_keeping(scores, corrects=False):
                break  # It was kept on trust, and another would have to win outright.
        return course

    def _attempt(self, learner: StageLearner, last: _Attempt | None) -> _Attempt:
        data = self._lesson(learner, last)
        learned, sample = learner.fit(data), data.sample
        score, decision = data.judge(learned.held_out)
        held_out = joined(data.wholes, learned.held_out)
        favor = emphasis(held_out[sample.truth, np.arange(len(sample.truth))])
        total, count = (
            np.bincount(sample.truth, each / sample.chance, len(held_out)) + 1e-9
            for each in (favor, 1)
        )
        stage = Stage(learned.name or learner.name, learned.final, decision, data.wholes)
        stages = (*data.stack.stages, stage)
        stack = replace(data.stack, stages=stages, chosen=learned.choices.names)
        reported = score if sample.scored.all() else data.reported(learned.held_out, decision)
        return _Attempt(stack, score, learned, data, total / count, reported)

    def _lesson(self, learner: StageLearner, last: _Attempt | None) -> StageData:
        recipe, targets, stack = self.recipe, self.targets, last.stack if last else self.stack
        inputs = self.inputs if last is None else self._inputs_after(last)
        taught = targets.parts if last is None and targets.parts else targets
        favor_rare = all(each.favors_rare for each in recipe.learners)
        rates = class_rates(taught.totals, self._affordable_samples(inputs[0]), favor_rare)
        mistaken = last if learner.favors_mistakes else None
        sample, weights = self._sample(taught, rates, mistaken, inputs)
        decision, wholes, n_classes = 1 / rates, None, len(targets.classes)
        if taught is not targets:
            together = tally(sample.truth, sample.codes, max(n_classes, len(rates)))
            shares = together[:n_classes, : len(rates)] + 1e-6
            decision, wholes = np.ones(n_classes), shares / shares.sum(axis=0) * rates.min() / rates
        elif last is None:
            folds = [np.unique(sample.owner[sample.codes == code]) for code in range(n_classes)]
            stack = replace(stack, carried=[c for c, each in enumerate(folds) if len(each) == 1])
        choices = Choices() if last is None else last.learned.choices
        labeled = inputs, self.holdouts, taught, sample, weights
        return StageData(recipe, stack, *labeled, decision, wholes, choices)

    def _affordable_samples(self, given: StageInput) -> int:
        if self.work.table_cells is None:
            return self.recipe.max_samples
        with visiting(given.scene):
            n_taps = sum(planes.n_taps for planes in given.planes(None).values())
        return min(self.recipe.max_samples, self.work.table_cells // max(n_taps, 1))

    def _sample(
        self, taught: Targets, rates: NDArray, mistaken: _Attempt | None, inputs: list[StageInput]
    ) -> tuple[Sample, NDArray | None]:
        """Draw more of what the ``mistaken`` stage got wrong. Also return weights to learn with."""
        recipe, targets, drawn, maps = self.recipe, self.targets, rates, None
        if mistaken is not None and (rates < 1).any():
            drawn = np.where(rates < 1, rates / mistaken.mean_emphasis, 1e3)
            stage = mistaken.stack.stages[-1]
            maps = [stage.of_classes(each.maps) for each in inputs if each.maps is not None]
        sample = draw(
            self.scenes, targets, taught, self.holdouts, drawn, maps, recipe.seed, self.work
        )
        if not sample.trainable.any(axis=1).all():
            raise InputError(
                "A fold has no samples to learn from. Raise max_samples, and check that "
                "sample_weight isn't zero nearly everywhere."
            )
        if maps is None and recipe.class_weights is None and targets.weights is None:
            return sample, None
        weights = sample.weights * rates[sample.codes] / sample.chance
        if recipe.class_weights is not None:
            weights = weights * recipe.class_weights[sample.truth]
        return sample, weights

    def _inputs_after(self, last: _Attempt) -> list[StageInput]:
        def of_scene(index: int) -> StageInput:
            given = last.data.inputs[index]
            model = last.learned.by_fold[self.holdouts[index].fold]
            maps = self.stack.passed_on(model.class_maps(given))
            maps.prepare(self.work)
            return replace(given, maps=maps)

        with single_threaded_libraries(last.learned.final.starts_threads):
            return each_scene(of_scene, self.scenes, self.work, f"{last.data.task}: class maps")


class Fit(NamedTuple):
    """A stack, the out-of-fold score of each stage that was tried, and the folds in words."""

    stack: Stack
    scores: NDArray
    folds: str
    held_out: HeldOut


def typical_size(scenes: Sequence[Scene]) -> float:
    """Return the longest side of the scene that a typical sample lies in."""
    sides = np.array([max(np.multiply(s.shape, s.geometry.aspect)) for s in scenes])
    weights = [np.prod(scene.shape) for scene in scenes]
    return float(np.quantile(sides, 0.5, weights=weights, method="inverted_cdf"))


def fit_stack(
    scenes: Sequence[Scene],
    targets: Targets,
    units: Mapping[str, Any],
    settings: StackSettings,
    defaults: Defaults,
    metric: Metric,
    work: Workspace,
    presenter: Presenter | None = None,
    learn_by_fold: Callable[[Folds], None] = lambda folds: None,
) -> Fit:
    """Hold out whole ``units``. ``learn_by_fold`` learns any planes that depend on the labels."""
    seed, stack = seed_of(settings.random_state), _empty_stack(scenes, targets, settings, defaults)
    contexts = stack.shared.contexts
    # A mistake in a prediction setting shouldn't show only after the fit.
    settings.cut_weight()
    settings.shifting(contexts, targets.totals)
    budget = defaults.max_samples if is_auto(settings.max_samples) else settings.max_samples
    is_open, rival = is_auto(settings.stages), defaults.rival
    recipe = Recipe(
        _learners(settings, defaults, seed),
        selective=is_open and defaults.selective,
        metric=metric,
        tuned=defaults.tuned and settings.class_weight is None and targets.weights is None,
        max_samples=whole_number("max_samples", budget, 10),
        class_weights=class_weights(settings.class_weight, targets),
        presenter=presenter,
        seed=seed,
        smoothings=defaults.smoothings,
        exposure=defaults.exposure,
        rivals=_learners(settings, rival, seed) if is_open and rival else (),
        closing=[defaults.closing] if is_open and defaults.closing else (),
    )
    # A user's context may have a setting called `reach`, which hides the method.
    reach = max(each.reach() if callable(each.reach) else each.halo for each in contexts)
    count = defaults.folds if is_auto(settings.folds) else settings.folds
    rng = np.random.default_rng(seed)
    folds = make_folds(scenes, targets, units, whole_number("folds", count, 2, 100), reach, rng)
    learn_by_fold(folds)
    labeled = around_labels(scenes, targets, folds.holdouts, rng, work)
    stack, scores, held_out = Training(stack, recipe, *labeled, work).run()
    return Fit(stack, np.array(scores), f"{folds.count} by {folds.by}", held_out)


def _empty_stack(
    scenes: Sequence[Scene], targets: Targets, settings: StackSettings, defaults: Defaults
) -> Stack:
    wanted = defaults.contexts if is_auto(settings.context) else settings.context
    ndim = scenes[0].geometry.ndim
    reach = defaults.reach or default_reach(ndim, typical_size(scenes))
    return Stack(
        SharedPlanes(resolved("context", wanted, Context, ndim, reach), settings.compression),
        hard_labels=choice("pass_on", settings.pass_on, ["likelihoods", "labels"]) == "labels",
        parts=targets.parts.classes.tolist() if targets.parts else [],
        given_maps=0 if scenes[0].maps is None else scenes[0].maps.count,
    )


def _learners(settings: StackSettings, defaults: Defaults, seed: int) -> list[StageLearner]:
    given, several = settings.classifier, isinstance(settings.classifier, list | tuple)
    count = len(given) if several else defaults.most_stages
    count = whole_number(
        "stages", count if is_auto(settings.stages) else settings.stages, 1, MOST_STAGES
    )
    if several and len(given) != count:
        raise InputError(
            f"There are {len(given)} classifiers for {count} stages. "
            "Give one classifier, or one for each stage."
        )

    def learner(index: int, classifier: Any) -> StageLearner:
        if classifier is None:
            return defaults.learner(seed + index, index)
        if isinstance(classifier, StageLearner):
            return classifier
        return TapLearner(learner_for(classifier, seed + index))

    return [learner(*each) for each in enumerate(given if several else [given] * count)]
