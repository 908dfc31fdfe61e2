"""What a fitted labeler is, as plain data."""

from typing import TYPE_CHECKING, Any

import numpy as np

from vicinal.labeling.objects.candidates import ZONES
from vicinal.labeling.objects.model import ObjectModel
from vicinal.labeling.pixels.model import PixelModel
from vicinal.settings import is_auto, spelled

if TYPE_CHECKING:
    from vicinal.labeling.sequences.labeler import SequenceLabeler


def _images(model: PixelModel | ObjectModel) -> dict[str, Any]:
    images = model._schema
    return {
        "features": list(map(spelled, model.features_)),
        "scaling": model.scaling_ if is_auto(model.scaling) else model.scaling,
        "deep": bool(model.deep),
        "backbone": next(filter(None, (s.model.backbone_name for s in model._stack.stages)), None),
        "dimensions": images.ndim,
        "channels": images.channels,
        "channel_names": list(images.channel_names),
        "spacing": images.spacing and list(images.spacing),
        "ignore_label": model.ignore_label,
    }


def summarize(model: "PixelModel | ObjectModel | SequenceLabeler") -> dict[str, Any]:
    """Describe the model in a dict that JSON can hold."""
    settings = model._settings()
    shared = {
        "classes": model.classes_.tolist(),
        "class_counts": model.class_counts_.tolist(),
        "stage_scores": model.stage_scores_.tolist(),
        "n_stages": model.n_stages_,
        "folds": model._folds_used,
        "classifiers": [stage.learner for stage in model._stack.stages],
        "chosen": model._stack.chosen + ["smoothing"] * (model._stack.smoothing is not None),
        "contexts": list(map(spelled, model.context_)),
        "preset": settings.preset,
        "compression": model._stack.shared.compression,
        "graph_cut": settings.cut_weight() or None,
        "shifts": None if settings.shifts is None else np.ravel(settings.shifts).tolist(),
    }
    if isinstance(model, PixelModel):
        names = model._conventions.legend.get("names", {})
        return {
            "kind": "pixels",
            "metric": "mean IoU",
            **shared,
            **_images(model),
            "parts": model._stack.parts or None,
            "maps": model._stack.given_maps,
            "names": {str(value): name for value, name in names.items()},
        }
    if isinstance(model, ObjectModel):
        return {
            "kind": "objects",
            "metric": "mean IoU",  # of the stages, whose classes are the zones
            **shared,
            **_images(model),
            "names": {str(zone): ZONES[zone] for zone in model.classes_.tolist()},
            "n_objects": int(model.n_objects_),
            "radius": float(model._cutter.radius),
            "cv_score": float(model._cutter.score),
            "routes": list(model._cutter.routes),
            "judged": model._cutter.judge is not None,
        }
    table, given = model._schema.table, set(map(str, model._table_columns))
    return {
        "kind": "sequences",
        "metric": "accuracy",
        **shared,
        # The others are attributes of the text.
        "columns": {name: kind for name, kind in table.kinds().items() if name in given},
        "sequence": model.sequence,
        "order": model.order,
        "text": model.text,
        "words": model.words,
        "epoch": model.epoch_,
        "lookahead": None if model.lookahead is None else str(model.lookahead),
        "label": model._conventions.columns.get("label"),
        "missing": list(model._conventions.missing),
    }
