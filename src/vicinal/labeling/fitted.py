"""From a fitted labeler's attributes to its predictor, its summary and the checks on loading.

Importing scikit-learn takes longer than labeling a small image. So this module does without it,
and its functions take any ``model`` with a labeler's attributes: the estimator itself, or the
`SavedImageModel` that the command line reads from a file.
"""

from copy import copy
from dataclasses import fields, replace
from operator import index
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vicinal.conventions import Conventions
from vicinal.deep.backbone import Placement
from vicinal.errors import InputError
from vicinal.familiarity import Fingerprints, check_channels, refuses
from vicinal.labeling.objects.candidates import ZONES
from vicinal.labeling.objects.kinds import KindClassifier
from vicinal.labeling.objects.predictor import ObjectCutter, ObjectPredictor
from vicinal.labeling.pixels.memory import divide_memory
from vicinal.labeling.pixels.predictor import ImagePredictor, SceneCache
from vicinal.labeling.pixels.scaling import SCALINGS
from vicinal.labeling.pixels.schema import MOST_CHANNELS, ImageSchema
from vicinal.lattice.workspace import workspace
from vicinal.settings import Configured, choice, is_auto, spelled, threads_of, whole_number
from vicinal.stack.predict import Predictor, Shifting
from vicinal.stack.scene import MOST_CLASSES, Scene
from vicinal.stack.settings import StackSettings
from vicinal.stack.stack import MOST_STAGES, Stack
from vicinal.stack.stage import Stage, StageInput
from vicinal.stack.stages.taps import TapModel

P = TypeVar("P", bound=Predictor, covariant=True)

# The fitted attributes, by their names in a model file.
STATE = {
    "classes": "classes_",
    "class_counts": "class_counts_",
    "stage_scores": "stage_scores_",
    "folds": "_folds_used",
    "stack": "_stack",
    "schema": "_schema",
    "conventions": "_conventions",
    "ranges": "_ranges",
    "fingerprints": "_fingerprints",
}
PIXEL_STATE = STATE | {"nodata_label": "nodata_label_"}
OBJECT_STATE = STATE | {"cutter": "_cutter", "n_objects": "n_objects_", "kinds": "_kinds"}

# The constructors' defaults, for the settings that an old file lacks. A test keeps them in step.
_IMAGE_DEFAULTS = {
    **dict.fromkeys(["classifier", "ignore_label", "axes", "spacing", "memory", "n_jobs"], None),
    **dict.fromkeys(["context", "stages", "features", "folds", "max_samples", "scaling"], "auto"),
    **dict.fromkeys(["backbone", "device"], "auto"),
    **dict.fromkeys(["deep", "allow_unfamiliar"], False),
    "random_state": 0,
    "channels": None,
}
_OBJECT_DEFAULTS = _IMAGE_DEFAULTS | {"background": None}
_PIXEL_DEFAULTS = _IMAGE_DEFAULTS | vars(StackSettings()) | {"nodata_label": None}


class _HasPredictor(Protocol[P]):
    def _predictor(self) -> P: ...


def predictor_of(model: _HasPredictor[P]) -> P:
    """Return a fitted labeler as its settings are now. Later changes to it don't affect that."""
    if not hasattr(model, "_stack"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(model)
    return model._predictor()


def summarize(model: Any) -> dict[str, Any]:
    """Describe a fitted labeler or tagger in a dict that JSON can hold."""
    return model._summary()


def stack_settings(model: Any) -> StackSettings:
    """Return those of a labeler's settings that the stack reads."""
    names = [each.name for each in fields(StackSettings) if hasattr(model, each.name)]
    settings = StackSettings(**{name: getattr(model, name) for name in names})
    for_pixels = ["scribbles", "masks"] if model._kind == "pixels" else []
    choice("preset", settings.preset, ["default", *for_pixels, "paper"])
    return settings


def stack_to_run(model: Any) -> tuple[Stack, NDArray, Shifting, float]:
    """Return the first four fields of any `Predictor`."""
    settings = stack_settings(model)
    shifting = settings.shifting(model._stack.shared.contexts, model.class_counts_)
    stack = model._stack.placed(Placement(settings.backbone, settings.device))
    return stack, model.classes_, shifting, settings.cut_weight()


def stack_summary(model: Any) -> dict[str, Any]:
    """Return the part of the summary that all labelers have."""
    stack: Stack = model._stack
    settings = stack_settings(model)
    return {
        "classes": model.classes_.tolist(),
        "class_counts": model.class_counts_.tolist(),
        "stage_scores": model.stage_scores_.tolist(),
        "n_stages": len(stack.stages),
        "folds": model._folds_used,
        "classifiers": [stage.learner for stage in stack.stages],
        "chosen": stack.chosen + ([] if stack.smoothing is None else ["smoothing"]),
        "contexts": list(map(spelled, stack.shared.contexts)),
        "preset": settings.preset,
        "compression": stack.shared.compression,
        "graph_cut": settings.cut_weight() or None,
        "shifts": None if settings.shifts is None else np.ravel(settings.shifts).tolist(),
    }


def check_classes(model: Any) -> None:
    """Check that the parts of a labeler from a file agree on its classes, and can be summarized."""
    classes, kept = model.classes_, model._stack.stages
    if not (
        classes.ndim == 1
        and 2 <= len(classes) <= MOST_CLASSES
        and model.class_counts_.shape == classes.shape
        and 1 <= len(kept) <= min(len(model.stage_scores_), MOST_STAGES)
        and all(type(stage) is Stage and stage.decision.shape == classes.shape for stage in kept)
    ):
        raise ValueError("its classes and stages are inconsistent")
    if model._kind == "objects" and not (
        type(model._cutter) is ObjectCutter and np.isin(classes, range(len(ZONES))).all()
    ):
        raise ValueError("its zones of objects are inconsistent")
    if not isinstance(model._fingerprints, Fingerprints | None):
        raise ValueError("its fingerprints are inconsistent")
    summarize(model)


def check_stack(model: Any, blank: Scene, version: int) -> None:
    """Lay out every stage on a blank scene, so that a damaged file fails here and not in a job."""
    if version == 1:
        model._stack = _with_named_planes(model._stack, blank)
    model._stack.check(blank)


def _with_named_planes(numbered: Stack, scene: Scene) -> Stack:
    """Finish what `archive.format1` began: a stage of that format read all planes, in order.

    So a context or feature of that release may get more planes only through a new setting.
    """
    with workspace(1) as work:
        shared, maps = numbered.shared, scene.maps
        if shared.quantizers:
            named = zip(scene.view(work).keyed, shared.quantizers.values(), strict=True)
            shared = replace(shared, quantizers=dict(named))
        stack = replace(numbered, shared=shared, stages=())
        for stage in numbered.stages:
            given, old = StageInput(scene, maps, shared, work), cast(TapModel, stage.model)
            if quantizers := old.quantizers:
                quantizers = dict(zip(given.context_planes(), quantizers.values(), strict=True))
            model = TapModel(old.classifier, list(given.planes(quantizers)), quantizers)
            stack = replace(stack, stages=(*stack.stages, replace(stage, model=model)))
            maps = stack.passed_on(model.class_maps(given))
    return stack


def image_predictor(model: Any) -> ImagePredictor:
    """Return the predictor of a labeler of pixels or objects."""
    schema: ImageSchema = model._schema
    wanted = choice("scaling", model.scaling, SCALINGS)
    if wanted not in ("auto", schema.scaling_name):
        if schema.scaling is None:
            raise InputError("This model was saved without fixed levels. Fit it again to get them.")
        schema = replace(schema, scaling=replace(schema.scaling, fixed=wanted == "fixed"))
    n_classes = len(model.classes_)
    predictor = ImagePredictor(
        *stack_to_run(model),
        *divide_memory(
            model.memory, threads_of(model.n_jobs), n_classes, schema.channels, deep=model.deep
        ),
        schema,
        model.nodata_label_ if model._kind == "pixels" else 0,
        model._cache or SceneCache(),
        ranges=model._ranges,
        refuses=refuses(model.allow_unfamiliar),
    )
    if model._kind == "objects":
        return ObjectPredictor(**vars(predictor), cutter=model._cutter, kinds=model._kinds)
    return predictor


def image_summary(model: Any) -> dict[str, Any]:
    """Return the summary of a labeler of pixels or objects."""
    stack: Stack = model._stack
    schema: ImageSchema = model._schema
    summary = {
        "kind": model._kind,
        "metric": "mean IoU",  # of the stages, whose classes are the zones of any objects
        **stack_summary(model),
        "features": list(map(spelled, schema.features)),
        "scaling": schema.scaling_name if is_auto(model.scaling) else model.scaling,
        "deep": bool(model.deep),
        "backbone": next(filter(None, (each.model.backbone_name for each in stack.stages)), None),
        "dimensions": schema.ndim,
        "channels": schema.channels,
        "channel_names": list(schema.channel_names),
        "chosen_channels": [channel + 1 for channel in schema.chosen],
        "stains": list(model._conventions.stains),
        "spacing": schema.spacing and list(schema.spacing),
        "ignore_label": model.ignore_label,
    }
    if model._kind == "pixels":
        names = model._conventions.legend.get("names", {})
        return summary | {
            "parts": stack.parts or None,
            "maps": stack.given_maps,
            "names": {str(value): name for value, name in names.items()},
        }
    cutter: ObjectCutter = model._cutter
    kinds: KindClassifier | None = model._kinds
    return summary | {
        "names": {str(zone): cutter.zones[zone] for zone in model.classes_.tolist()},
        "n_objects": int(model.n_objects_),
        "radius": float(cutter.radius),
        "cv_score": cutter.score,
        "learned_from": cutter.learned_from,
        "routes": [] if cutter.learned_from == "points" else list(cutter.routes),
        "kinds": dict(zip(kinds.names, kinds.counts, strict=True)) if kinds else {},
        "kind_accuracy": kinds and kinds.accuracy,
        "judged": cutter.judge is not None,
    }


def check_image_model(model: Any, version: int) -> None:
    """Check a labeler of pixels or objects that came from a file of this format ``version``."""
    check_classes(model)
    schema: ImageSchema = model._schema
    if not 1 <= schema.channels <= MOST_CHANNELS or (schema.color and schema.channels != 3):
        raise ValueError("its channels are inconsistent")
    nodata = model.nodata_label_ if model._kind == "pixels" else 0
    if model.classes_.dtype.kind not in "bui" or not -(2**63) <= index(nodata) < 2**64:
        raise ValueError("its labels are no whole numbers")
    legend = model._conventions.legend
    if not (
        all(len(color) == 3 and bytes(color) for color in legend.get("colors", {}).values())
        and all(isinstance(name, str) for name in legend.get("names", {}).values())
    ):
        raise ValueError("its legend is inconsistent")
    check_channels(model._ranges, schema.channels)
    if model._kind == "objects":
        whole_number("Its channel for seams", model._cutter.channel or 0, 0, schema.channels - 1)
        if model._kinds is not None:
            model._kinds.check(schema)
    image = np.zeros([schema.image_channels if a == "C" else 1 for a in schema.axes], np.uint8)
    n_maps = model._stack.given_maps
    maps = np.zeros((*[1] * schema.ndim, n_maps)) if n_maps else None
    predictor = image_predictor(copy(model).set_params(memory=None))
    check_stack(model, predictor.scenes(image, schema.axes, None, maps)[0], version)


class SavedImageModel(Configured):
    """The settings and fitted attributes of a `PixelLabeler` or `ObjectLabeler`, by its ``kind``.

    It can be run and summarized like the estimator, but not fitted or saved.
    """

    classes_: NDArray
    _conventions: Conventions
    _ranges = _fingerprints = _cache = _kinds = None

    _predictor = image_predictor
    _summary = image_summary
    _check_loaded = check_image_model

    def __init__(self, kind: str, /, **settings: Any) -> None:
        self._kind, self._STATE = kind, PIXEL_STATE if kind == "pixels" else OBJECT_STATE
        if unknown := sorted(settings.keys() - self._defaults().keys()):
            raise ValueError(f"it has the unknown setting {unknown[0]!r}")
        vars(self).update(self._defaults() | settings)

    def _defaults(self) -> dict[str, Any]:
        defaults = _PIXEL_DEFAULTS if self._kind == "pixels" else _OBJECT_DEFAULTS
        return dict(sorted(defaults.items()))
