"""Fitting to images: the choice of defaults and of the scaling, before the stack is fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vicinal.deep.backbone import Backbone
from vicinal.errors import InputError
from vicinal.features import Features, FilterBank, Position
from vicinal.labeling.pixels.predictor import SceneCache
from vicinal.labeling.pixels.scaling import (
    SCALINGS,
    WIDEST_GAIN,
    ImageScaling,
    Measured,
    Tolerance,
    customary_white,
    stroke_tolerances,
)
from vicinal.labeling.pixels.scenes import ImageScene
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.lattice.planes import Exposure
from vicinal.lattice.workspace import Workspace
from vicinal.learners.boosting import Boosting
from vicinal.metrics.confusion import mean_iou_of
from vicinal.settings import choice, is_auto, switch
from vicinal.stack.defaults import (
    BY_LOOKS,
    Defaults,
    are_strokes,
    dense_defaults,
    dense_trees,
    paper_defaults,
    stroke_defaults,
    trial_defaults,
)
from vicinal.stack.fit import Fit, fit_stack, typical_size
from vicinal.stack.scene import Targets, each_scene
from vicinal.stack.settings import StackSettings, resolved
from vicinal.stack.stages.blend import Correcting, Paired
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


def deepened(
    plain: Defaults,
    settings: StackSettings,
    scenes: Sequence[ImageScene],
    are_strokes: bool,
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
    # The backbone sees an image twice as large, and a small one up to three times.
    side = np.median([max(scene.shape[1:]) for scene in scenes])
    cell = int(np.clip(-(-side // _TOKENS), -(-backbone.patch // 3), backbone.patch // 2))
    probe = ProbeLearner(backbone, scenes[0].schema.color, cell, parts=1 if are_strokes else 2)

    def of_strokes(seed: int, stage: int) -> StageLearner:
        trees = plain.learner(seed, stage)
        return trees if stage else Paired(probe, trees, _STROKE_SHARES)

    def of_masks(seed: int, stage: int) -> StageLearner:
        if not stage:
            return probe
        trees = Boosting(seed, rounds=150 if stage == 1 else 75, pace=13, corrects=True)
        return Correcting(dense_trees(trees, plain.on_trial))

    if are_strokes:
        # The probe knows only the strokes, so its answer needs what the first forest's does.
        smoothings = [*[BY_LOOKS] * (len(plain.smoothings) > 1), *plain.smoothings[-1:]]
        return replace(plain, learner=of_strokes, smoothings=smoothings)
    # The first trees are now the second stage, and need what the first one has.
    features = [FilterBank(every_stage=True), *plain.features[1:]]
    return replace(
        plain,
        learner=of_masks,
        features=features,
        most_stages=_STAGES,
        rival=plain,
        closing=Correcting(NetworkLearner(settings.device), credit=2),
    )


def learned_scaling(
    setting: str,
    scenes: Sequence[ImageScene],
    score: Callable[[ImageScaling], float],
    are_strokes: bool,
    work: Workspace,
) -> ImageScaling:
    """Return the scaling that the ``setting`` asks for. ``score`` tries one out of fold."""
    measured = each_scene(lambda index: scenes[index].measured(work), scenes, work)
    whites = {
        customary_white(scene.dtype, levels) for scene, levels in zip(scenes, measured, strict=True)
    }
    fixed = ImageScaling.learn(measured, whites.pop() if len(whites) == 1 else 0)
    own = replace(fixed, fixed=False)
    if setting != "auto":
        return fixed if setting == "fixed" else own
    factor = _AGREEING_FOR_STROKES if are_strokes else _AGREEING
    if all(_agrees(levels, fixed, factor) for levels in measured):
        return fixed
    return own if score(own) > score(fixed) + _MARGIN else fixed


def _agrees(measured: Measured, scaling: ImageScaling, factor: float) -> bool:
    return all(
        abs(own.center - typical.center) <= factor * typical.contrast
        and (own.blank or 1 / factor <= own.contrast / typical.contrast <= factor)
        for typical, own in zip(scaling.channels, scaling.own(measured), strict=True)
    )


@dataclass(frozen=True, eq=False)
class ImageFitting:
    """The ``targets`` of images, which folds hold out by ``units``, and the labeler's settings."""

    targets: Targets
    units: dict[str, Any]
    settings: StackSettings
    features: Any
    scaling: str
    work: Workspace

    @property
    def are_strokes(self) -> bool:
        preset = self.settings.preset
        return preset == "scribbles" or (preset != "masks" and are_strokes(self.targets))

    def run(self, scenes: list[ImageScene], cache: SceneCache) -> tuple[Fit, ImageSchema]:
        """Fit, with the ``cache``'s planes if it has them. It keeps those of a painted image."""
        setting, work = choice("scaling", self.scaling, SCALINGS), self.work
        score = partial(self._try, scenes=scenes)
        scaling = learned_scaling(setting, scenes, score, self.are_strokes, work)
        schema = scenes[0].schema
        if self.are_strokes and not self.settings.as_published:
            scaling = replace(scaling, headroom=WIDEST_GAIN)
        tolerances = {
            exposure: each
            for each in stroke_tolerances(schema.channels, schema.color)
            if (exposure := replace(scaling, tolerance=each).exposure(schema.color))
        }
        defaults = self._defaults(schema, len(scenes), [*tolerances])
        if is_deep := switch("deep", self.settings.deep):
            has_parts = self.targets.parts is not None
            defaults = deepened(defaults, self.settings, scenes, self.are_strokes, has_parts)
        if not self.settings.as_published and (exposure := scaling.exposure(schema.color)):
            # Strokes show no borders, so nothing would put those back where they belong.
            defaults = replace(defaults, exposure=replace(exposure, is_cautious=self.are_strokes))
        wanted = defaults.features if is_auto(self.features) else self.features
        features = resolved("features", wanted, Features, schema.ndim, typical_size(scenes))
        schema = _adopted(replace(schema, features=features, scaling=scaling), scenes)
        is_painted = len(scenes) == 1 and self.are_strokes
        with cache.reusing(scenes[0], work, hold=is_painted) as scenes[0]:
            _adopted(schema, scenes)
            fit = fit_stack(
                scenes, self.targets, self.units, self.settings, defaults, mean_iou_of, work
            )
        # Other features, classifiers and stages may not follow the exposure as those of strokes do.
        is_own = self.settings.classifier is None and is_auto(self.features) and not is_deep
        if self.are_strokes and is_own and tolerances and len(fit.stack.stages) == 1:
            borne = fit.held_out.learned.choices.exposure
            scaling = replace(scaling, tolerance=tolerances[borne] if borne else Tolerance(1))
            schema = _adopted(replace(schema, scaling=scaling), scenes)
        is_left_out = defaults.on_trial and "position" not in fit.stack.chosen
        if not is_left_out and any(isinstance(each, Position) for each in features):
            frames = np.sort([scene.shape for scene in scenes], axis=0)[[0, -1]]
            schema = _adopted(replace(schema, frames=frames), scenes)
        return fit, schema

    def _defaults(self, schema: ImageSchema, n_images: int, exposures: list[Exposure]) -> Defaults:
        settings, own_trees = self.settings, self.settings.classifier is None
        if settings.as_published:
            return paper_defaults()
        on_trial = own_trees and is_auto(self.features)
        if not self.are_strokes:
            return dense_defaults(schema.ndim, on_trial, n_images, bool(self.targets.objects))
        left_open = is_auto(settings.stages) and is_auto(settings.context)
        smoothed = own_trees and left_open and self.targets.parts is None
        return stroke_defaults(
            schema.ndim, schema.channels, schema.color, exposures, on_trial, smoothed
        )

    def _try(self, scaling: ImageScaling, scenes: Sequence[ImageScene]) -> float:
        schema = scenes[0].schema
        defaults = replace(trial_defaults(schema.ndim), exposure=scaling.exposure(schema.color))
        schema = replace(schema, scaling=scaling, features=list(defaults.features))
        twins, targets = [s.rescaled(schema) for s in scenes], replace(self.targets, parts=None)
        settings = StackSettings(random_state=self.settings.random_state)
        fit = fit_stack(twins, targets, self.units, settings, defaults, mean_iou_of, self.work)
        return float(fit.scores[0])


def _adopted(schema: ImageSchema, scenes: Sequence[ImageScene]) -> ImageSchema:
    for scene in scenes:
        scene.schema = schema
    return schema
