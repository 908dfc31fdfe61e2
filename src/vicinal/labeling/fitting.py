"""From scenes, their labels and a labeler's settings to a fitted stack."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Context
from vicinal.context.base import default_reach
from vicinal.errors import InputError
from vicinal.labeling.defaults import Defaults
from vicinal.labeling.settings import StackSettings, resolved
from vicinal.labeling.stack.scene import Scene
from vicinal.labeling.stack.stack import MOST_STAGES, Stack
from vicinal.labeling.stack.stage_input import SharedPlanes
from vicinal.labeling.stack.targets import Targets, class_weights
from vicinal.labeling.stages.taps import TapLearner
from vicinal.labeling.training.crops import around_labels
from vicinal.labeling.training.decision import Metric
from vicinal.labeling.training.folds import Folds, make_folds
from vicinal.labeling.training.lesson import HeldOut, Recipe, StageLearner
from vicinal.labeling.training.stagewise import Training
from vicinal.lattice.workspace import Workspace
from vicinal.learners.classifiers import learner_for
from vicinal.learners.fitted import Presenter
from vicinal.runtime import seed_of
from vicinal.settings import choice, is_auto, whole_number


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
