"""Fitting a stack. This is the algorithm of multi-scale stacked sequential learning.

1. The labels are split into folds that keep neighbors together.
2. The first stage learns the classes from the features. It is fitted once to all labels, and once
   for each fold without that fold's.
3. Each fold's model makes class maps of what it didn't see, so their errors are like those on
   new data.
4. The next stage learns from the features and from the context of those maps, at several scales.
   Steps 3 and 4 are repeated as long as `is_worth_keeping` finds that the out-of-fold score gains.

The multi-scale context is in `vicinal.context.multiscale`, and `defaults.paper_defaults` has the
settings of the method as it was published.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Context
from vicinal.context.base import default_reach
from vicinal.errors import InputError
from vicinal.lattice.workspace import Workspace, single_threaded_libraries
from vicinal.learners.classifiers import learner_for
from vicinal.learners.learner import InputAdapter
from vicinal.settings import choice, is_auto, seed_of, whole_number
from vicinal.stack.defaults import Defaults
from vicinal.stack.folds import Folds, make_folds
from vicinal.stack.sampling import crop_to_labels, learn_shared
from vicinal.stack.scene import Scene, Targets, class_weights, each_scene
from vicinal.stack.settings import StackSettings, resolved
from vicinal.stack.stack import MOST_STAGES, Stack
from vicinal.stack.stage import SharedPlanes, Stage, StageInput
from vicinal.stack.stages.self_training import with_smoothing
from vicinal.stack.stages.taps import TapLearner
from vicinal.stack.training import FittedStages, Metric, StageLearner, Training, stage_data

# The share of the remaining error that a stage must remove to be worth its time.
_LEAST_GAIN = 0.005
# The folds understate a third stage. One that only corrects the second still gains on new images
# if it loses up to this share of the error, or half of what the second won.
_GRACE = 0.02
# Rival stages are given up if their first leaves this many times the error of the whole stack.
_HOPELESS = 1.6


class StackFit(NamedTuple):
    """A stack, the out-of-fold score of each stage that was tried, and the folds in words.

    ``stages`` can make out-of-fold class maps, for whatever is learned after the stack.
    """

    stack: Stack
    scores: NDArray
    folds: str
    stages: FittedStages


def fit_stack(
    scenes: Sequence[Scene],
    targets: Targets,
    units: Mapping[str, Any],
    settings: StackSettings,
    defaults: Defaults,
    metric: Metric,
    work: Workspace,
    presenter: InputAdapter | None = None,
    learn_by_fold: Callable[[Folds], None] = lambda folds: None,
) -> StackFit:
    """Fit a stack to the ``targets`` of the ``scenes``, with folds that hold out whole ``units``.

    ``learn_by_fold`` is called with the folds, to learn any planes that depend on the labels.
    """
    seed, stack = seed_of(settings.random_state), _empty_stack(scenes, targets, settings, defaults)
    contexts = stack.shared.contexts
    # A mistake in a prediction setting shouldn't show only after the fit.
    settings.cut_weight()
    settings.shifting(contexts, targets.totals)
    is_open = is_auto(settings.stages)
    learners = _learners(settings, defaults, seed)
    rivals = _learners(settings, defaults.rival, seed) if is_open and defaults.rival else []
    budget = defaults.max_samples if is_auto(settings.max_samples) else settings.max_samples
    max_samples = whole_number("max_samples", budget, 10)
    weights = class_weights(settings.class_weight, targets)

    # A user's context may have a setting called `reach`, which hides the method.
    reach = max(each.reach() if callable(each.reach) else each.halo for each in contexts)
    count = defaults.folds if is_auto(settings.folds) else settings.folds
    rng = np.random.default_rng(seed)
    folds = make_folds(scenes, targets, units, whole_number("folds", count, 2, 100), reach, rng)
    learn_by_fold(folds)
    scenes, targets, holdouts = crop_to_labels(scenes, targets, folds.holdouts, rng, work)
    scenes = [scenes[each.scene].in_fold(each.fold) for each in holdouts]

    as_bytes = any(each.reads_bytes for each in learners)
    shared = learn_shared(stack.shared, list(dict.fromkeys(scenes)), as_bytes, work)
    training = Training(
        stack=replace(stack, shared=shared),
        inputs=[StageInput(scene, scene.maps, shared, work) for scene in scenes],
        holdouts=holdouts,
        targets=targets,
        learners=learners,
        selective=is_open and defaults.selective,
        metric=metric,
        tuned=defaults.tuned and settings.class_weight is None and targets.weights is None,
        max_samples=max_samples,
        class_weights=weights,
        presenter=presenter,
        exposure=defaults.exposure,
        seed=seed,
    )

    last = _add_stages(training, learners)
    if rivals:
        rival = _add_stages(training, rivals[:1])
        if 1 - rival.scores[-1] < _HOPELESS * (1 - last.scores[-1]):
            rival = _add_stages(training, rivals[1:], rival)
        last = max(rival, last, key=lambda each: each.scores[-1])
    if is_open and defaults.closing:
        last = _add_stages(training, [defaults.closing], last)

    stack, scores = last.stack, [*last.reported, *last.dropped]
    if defaults.smoothings:
        stack, scores[0] = with_smoothing(last, defaults.smoothings)
    return StackFit(stack, np.array(scores), f"{folds.count} by {folds.by}", last)


def _add_stages(
    training: Training, learners: Sequence[StageLearner], last: FittedStages | None = None
) -> FittedStages:
    """Add a stage for each of the ``learners`` after the ``last``, until one isn't worth it."""
    for learner in learners:
        inputs = training.inputs if last is None else _out_of_fold_inputs(last)
        data = stage_data(training, inputs, last, learner.favors_mistakes)
        fit = learner.fit(data)

        score, decision = data.judge(fit.held_out)
        reported = score if data.sample.scored.all() else data.reported(fit.held_out, decision)
        scores = (*last.scores, score) if last else (score,)
        if last and training.selective and not is_worth_keeping(scores, learner.corrects):
            return replace(last, dropped=(*last.dropped, reported))

        model = fit.finish() if fit.finish else fit.final
        stage = Stage(fit.name or learner.name, model, decision, data.wholes)
        stack = replace(data.stack, stages=(*data.stack.stages, stage), chosen=fit.choices.names)
        earlier, dropped = (last.reported, last.dropped) if last else ((), ())
        last = FittedStages(stack, data, fit, scores, (*earlier, reported), dropped)
        if training.selective and not is_worth_keeping(scores, corrects=False):
            break  # This stage was kept without a clear gain, so no more are added.
    assert last is not None
    return last


def _out_of_fold_inputs(last: FittedStages) -> list[StageInput]:
    """Give each scene the class maps of the ``last`` stage's fold that didn't learn from it."""
    data = last.data

    def of_scene(index: int) -> StageInput:
        maps = last.stack.passed_on(last.class_maps(index))
        maps.prepare(data.work)
        return replace(data.inputs[index], maps=maps)

    with single_threaded_libraries(last.fit.final.starts_threads):
        return each_scene(of_scene, data.scenes, data.work, f"{data.task}: class maps")


def is_worth_keeping(scores: Sequence[float], corrects: bool) -> bool:
    """Judge the last of the stages with these out-of-fold ``scores``."""
    *earlier, score = scores
    if not earlier:
        return True
    best = max(earlier)
    if len(earlier) == 2 and corrects:
        return score > best - max(_GRACE * (1 - best), (earlier[1] - earlier[0]) / 2)
    return score > best + _LEAST_GAIN * (1 - best)


def typical_size(scenes: Sequence[Scene]) -> float:
    """Return the longest side of the scene that a typical sample lies in."""
    sides = np.array([max(np.multiply(s.shape, s.geometry.aspect)) for s in scenes])
    weights = [np.prod(scene.shape) for scene in scenes]
    return float(np.quantile(sides, 0.5, weights=weights, method="inverted_cdf"))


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
