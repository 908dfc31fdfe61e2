"""Fitting to images: the choice of the scaling and of the defaults, around `fit_stack`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from vicinal.deep.backbone import Backbone
from vicinal.errors import InputError
from vicinal.features import Features, FilterBank
from vicinal.labeling.pixels.predictor import SceneCache
from vicinal.labeling.pixels.scaling import (
    SCALINGS,
    WIDEST_GAIN,
    ImageScaling,
    Tolerance,
    customary_white,
    stroke_tolerances,
)
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.lattice.workspace import Workspace
from vicinal.learners.boosting import Boosting
from vicinal.metrics.confusion import mean_iou_of
from vicinal.settings import choice, is_auto, switch
from vicinal.stack.defaults import (
    BY_APPEARANCE,
    Defaults,
    are_strokes,
    dense_defaults,
    dense_trees,
    paper_defaults,
    stroke_defaults,
    trial_defaults,
)
from vicinal.stack.fit import StackFit, fit_stack, typical_size
from vicinal.stack.scene import Targets, each_scene
from vicinal.stack.settings import StackSettings, resolved
from vicinal.stack.stages.blend import CorrectingLearner, PairedLearner
from vicinal.stack.stages.network import NetworkLearner
from vicinal.stack.stages.probe import ProbeLearner
from vicinal.stack.training import StageLearner

_TOKENS = 32
_STAGES = 3  # before the network
_STROKE_SHARES = (0.5, 0.25)
# The factor by which an image's levels may differ from the typical one's. Strokes bear more, and
# their folds are too noisy to choose by.
_AGREEING, _AGREEING_FOR_STROKES = 2, WIDEST_GAIN**2
_MARGIN = 0.03  # own levels fail on an image of one class, so a narrow win isn't enough


def takes_as_strokes(preset: str, targets: Targets) -> bool:
    return preset == "scribbles" or (preset != "masks" and are_strokes(targets))


def fit_images(
    scenes: list[ImageScene],
    targets: Targets,
    units: dict[str, Any],
    settings: StackSettings,
    cache: SceneCache,
    work: Workspace,
) -> StackFit:
    """Fit a stack, with folds that hold out ``units``, and complete the scenes' shared schema.

    The ``cache`` keeps the planes of a single painted image for the next fit.
    """
    schema, strokes = scenes[0].schema, takes_as_strokes(settings.preset, targets)

    def trial_score(scaling: ImageScaling) -> float:
        quick = replace(trial_defaults(schema.ndim), exposure=scaling.exposure(schema.color))
        tried = replace(schema, scaling=scaling, features=list(quick.features))
        twins = [scene.with_schema(tried) for scene in scenes]
        plain = StackSettings(random_state=settings.random_state)
        fit = fit_stack(twins, replace(targets, parts=None), units, plain, quick, mean_iou_of, work)
        return float(fit.scores[0])

    scaling = _choose_scaling(settings.scaling, scenes, trial_score, strokes, work)
    if strokes and not settings.as_published:
        scaling = replace(scaling, headroom=WIDEST_GAIN)
    tolerances = {
        exposure: each
        for each in stroke_tolerances(schema.channels, schema.color)
        if (exposure := replace(scaling, tolerance=each).exposure(schema.color))
    }

    default_trees = settings.classifier is None
    on_trial = default_trees and is_auto(settings.features)
    if settings.as_published:
        defaults = paper_defaults()
    elif strokes:
        left_open = is_auto(settings.stages) and is_auto(settings.context)
        smoothed = default_trees and left_open and targets.parts is None
        defaults = stroke_defaults(
            schema.ndim, schema.channels, schema.color, list(tolerances), on_trial, smoothed
        )
    else:
        defaults = dense_defaults(schema.ndim, on_trial, len(scenes), bool(targets.objects))
    if is_deep := switch("deep", settings.deep):
        defaults = _deep_defaults(defaults, settings, scenes, strokes, targets.parts is not None)
    if not settings.as_published and (exposure := scaling.exposure(schema.color)):
        # Strokes show no borders, so nothing would put those back where they belong.
        defaults = replace(defaults, exposure=replace(exposure, is_cautious=strokes))

    wanted = defaults.features if is_auto(settings.features) else settings.features
    features = resolved("features", wanted, Features, schema.ndim, typical_size(scenes))
    schema = replace(schema, features=features, scaling=scaling)
    for scene in scenes:
        scene.schema = schema
    with cache.reusing(scenes[0], work, hold=strokes and len(scenes) == 1) as scenes[0]:
        scenes[0].schema = schema
        fit = fit_stack(scenes, targets, units, settings, defaults, mean_iou_of, work)

    # Other features, classifiers and stages may not follow the exposure as those of strokes do.
    if strokes and on_trial and not is_deep and tolerances and len(fit.stack.stages) == 1:
        borne = fit.stages.fit.choices.exposure
        scaling = replace(scaling, tolerance=tolerances[borne] if borne else Tolerance(1))
        schema = replace(schema, scaling=scaling)
        for scene in scenes:
            scene.schema = schema
    return fit


def _choose_scaling(
    setting: str,
    scenes: Sequence[ImageScene],
    score: Callable[[ImageScaling], float],
    strokes: bool,
    work: Workspace,
) -> ImageScaling:
    """Return the scaling that the ``setting`` asks for. ``score`` tries one out of fold."""
    choice("scaling", setting, SCALINGS)
    measured = each_scene(lambda index: scenes[index].measured(work), scenes, work)
    whites = set(map(customary_white, (scene.dtype for scene in scenes), measured))
    fixed = ImageScaling.learn(measured, whites.pop() if len(whites) == 1 else 0)
    own = replace(fixed, fixed=False)
    if setting != "auto":
        return fixed if setting == "fixed" else own
    factor = _AGREEING_FOR_STROKES if strokes else _AGREEING
    if all(fixed.suits(levels, factor) for levels in measured):
        return fixed
    return own if score(own) > score(fixed) + _MARGIN else fixed


def _deep_defaults(
    plain: Defaults,
    settings: StackSettings,
    scenes: Sequence[ImageScene],
    strokes: bool,
    has_parts: bool,
) -> Defaults:
    """Open with a backbone unless the ``plain`` stages win, and close with a network.

    Strokes show no borders for a network to learn, so there the backbone only joins the trees.
    """
    own_way = settings.classifier is not None or settings.pass_on != "likelihoods"
    if own_way or settings.as_published or has_parts or scenes[0].maps is not None:
        raise InputError(
            "deep=True brings its own stages. Leave out classifier, pass_on, parts, maps and the "
            "paper's preset."
        )
    backbone = Backbone.named(settings.backbone, settings.device)
    # The backbone sees an image nearly twice as large, and a small one up to three times.
    side = np.median([max(scene.shape[1:]) for scene in scenes])
    cell = int(np.clip(ceil(side / _TOKENS), ceil(backbone.patch / 3), backbone.patch // 2 + 1))
    probe = ProbeLearner(backbone, scenes[0].schema.color, cell, parts=1 if strokes else 2)

    def of_strokes(seed: int, stage: int) -> StageLearner:
        trees = plain.learner(seed, stage)
        return trees if stage else PairedLearner(probe, trees, _STROKE_SHARES)

    def of_masks(seed: int, stage: int) -> StageLearner:
        if not stage:
            return probe
        trees = Boosting(seed, rounds=150 if stage == 1 else 75, pace=13, corrects=True)
        return CorrectingLearner(dense_trees(trees, plain.on_trial))

    if strokes:
        # The probe isn't self-trained, so it needs the same smoothing as the first forest.
        by_looks = [BY_APPEARANCE] if len(plain.smoothings) > 1 else []
        return replace(plain, learner=of_strokes, smoothings=[*by_looks, *plain.smoothings[-1:]])
    return replace(
        plain,
        learner=of_masks,
        # The first trees are now the second stage, and need what the first one has.
        features=[FilterBank(every_stage=True), *plain.features[1:]],
        most_stages=_STAGES,
        rival=plain,
        closing=CorrectingLearner(NetworkLearner(settings.device), credit=2),
    )
