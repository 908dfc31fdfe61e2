"""Fitting to images: the choice of defaults and of the scaling, before the stack is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from vicinal.features import Features, Position
from vicinal.labeling.defaults import (
    Defaults,
    are_strokes,
    dense_defaults,
    paper_defaults,
    stroke_defaults,
    trial_defaults,
)
from vicinal.labeling.fitting import Fit, fit_stack, typical_size
from vicinal.labeling.pixels.deep import deepened
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.scaling import (
    SCALINGS,
    WIDEST_GAIN,
    ImageScaling,
    Tolerance,
    stroke_tolerances,
)
from vicinal.labeling.pixels.scaling_choice import learned_scaling
from vicinal.labeling.pixels.scene_cache import SceneCache
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.labeling.settings import StackSettings, resolved
from vicinal.labeling.stack.targets import Targets
from vicinal.lattice.planes import Exposure
from vicinal.lattice.workspace import Workspace
from vicinal.metrics.confusion import mean_iou_of
from vicinal.settings import choice, is_auto, switch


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
