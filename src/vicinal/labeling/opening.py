"""The checks that a labeler from a file must pass, and the naming of format 1's planes."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from operator import index
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from vicinal.familiarity import Fingerprints, check_channels
from vicinal.labeling.model import predictor_of
from vicinal.labeling.objects.candidates import ZONES
from vicinal.labeling.objects.model import ObjectModel
from vicinal.labeling.objects.predictor import Cutter
from vicinal.labeling.pixels.model import PixelModel
from vicinal.labeling.pixels.schema import MOST_CHANNELS
from vicinal.labeling.summary import summarize
from vicinal.late import pd
from vicinal.lattice.planes import Planes, Quantizer
from vicinal.lattice.workspace import workspace
from vicinal.stack.scene import MOST_CLASSES, Scene
from vicinal.stack.stack import MOST_STAGES, Stack
from vicinal.stack.stage import Stage, StageInput
from vicinal.stack.stages.taps import TapModel

if TYPE_CHECKING:
    from vicinal.labeling.sequences.labeler import SequenceLabeler


def open_labeler(model: "PixelModel | ObjectModel | SequenceLabeler", version: int) -> Any:
    """Lay out every stage on one sample. Anything inconsistent raises, here and not in a job."""
    classes, kept = model.classes_, model._stack.stages
    if not (
        classes.ndim == 1
        and 2 <= len(classes) <= MOST_CLASSES
        and model.class_counts_.shape == classes.shape
        and 1 <= len(kept) <= min(len(model.stage_scores_), MOST_STAGES)
        and all(type(stage) is Stage and stage.decision.shape == classes.shape for stage in kept)
    ):
        raise ValueError("its classes and stages are inconsistent")
    if isinstance(model, ObjectModel) and not (
        type(model._cutter) is Cutter and np.isin(classes, range(len(ZONES))).all()
    ):
        raise ValueError("its zones of objects are inconsistent")
    if not isinstance(model._fingerprints, Fingerprints | None):
        raise ValueError("its fingerprints are inconsistent")
    summarize(model)
    scene = (
        _blank_image(model) if isinstance(model, PixelModel | ObjectModel) else _blank_row(model)
    )
    if version == 1:
        model._stack = _with_named_planes(model._stack, scene)
    model._stack.check(scene)
    return model


def _blank_image(model: PixelModel | ObjectModel) -> Scene:
    schema, legend = model._schema, model._conventions.legend
    if not 1 <= schema.channels <= MOST_CHANNELS or (schema.color and schema.channels != 3):
        raise ValueError("its channels are inconsistent")
    nodata = model.nodata_label_ if isinstance(model, PixelModel) else 0
    if model.classes_.dtype.kind not in "bui" or not -(2**63) <= index(nodata) < 2**64:
        raise ValueError("its labels are no whole numbers")
    if not (
        all(len(color) == 3 and bytes(color) for color in legend.get("colors", {}).values())
        and all(isinstance(name, str) for name in legend.get("names", {}).values())
    ):
        raise ValueError("its legend is inconsistent")
    check_channels(model._ranges, schema.channels)
    shape = [schema.channels if letter == "C" else 1 for letter in schema.axes]
    count = model._stack.given_maps
    maps = np.zeros((*[1] * schema.ndim, count)) if count else None
    predictor = copy(model).set_params(memory=None)._predictor()
    return predictor.scenes(np.zeros(shape, np.uint8), schema.axes, None, maps)[0]


def _blank_row(model: "SequenceLabeler") -> Scene:
    predictor = predictor_of(model)
    check_channels(model._ranges, int(predictor.is_checked.sum()))
    predictor = replace(predictor, ranges=None)
    return predictor.sorted(pd.DataFrame(0, [0], predictor.columns)).scenes[0]


def _with_named_planes(numbered: Stack, scene: Scene) -> Stack:
    """A stage of format 1 read all planes of version 1, in the order in which they are given."""

    def named(quantizers: Mapping[str, Quantizer], offered: Mapping[str, Planes]) -> Any:
        return dict(zip(_first_versions(offered), quantizers.values(), strict=True))

    with workspace(1) as work:
        shared, maps = numbered.shared, scene.maps
        if shared.quantizers:
            shared = replace(shared, quantizers=named(shared.quantizers, scene.view(work).keyed))
        stack = replace(numbered, shared=shared, stages=())
        for stage in numbered.stages:
            given, old = StageInput(scene, maps, shared, work), cast(TapModel, stage.model)
            quantizers = old.quantizers and named(old.quantizers, given.context_planes())
            keys = _first_versions(given.planes(quantizers))
            model = TapModel(old.classifier, keys, quantizers)
            stack = replace(stack, stages=(*stack.stages, replace(stage, model=model)))
            maps = stack.passed_on(model.class_maps(given))
    return stack


def _first_versions(keyed: Mapping[str, Planes]) -> list[str]:
    return [key for key, planes in keyed.items() if planes.version == 1]
