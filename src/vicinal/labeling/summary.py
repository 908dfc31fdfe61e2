"""What a fitted labeler is, as plain data."""

from typing import Any

import numpy as np
from sklearn import config_context

from vicinal.labeling.pixels.labeler import PixelLabeler
from vicinal.labeling.sequences.labeler import SequenceLabeler
from vicinal.settings import is_auto, spelled


def _spelled(settings: list[Any]) -> list[str]:
    with config_context(print_changed_only=True):
        return list(map(spelled, settings))


def summarize(model: PixelLabeler | SequenceLabeler) -> dict[str, Any]:
    """Describe the model in a dict that JSON can hold."""
    shared = {
        "classes": model.classes_.tolist(),
        "class_counts": model.class_counts_.tolist(),
        "stage_scores": model.stage_scores_.tolist(),
        "n_stages": model.n_stages_,
        "folds": model._folds_used,
        "classifiers": [stage.learner for stage in model._stack.stages],
        "chosen": model._stack.chosen + ["smoothing"] * (model._stack.smoothing is not None),
        "contexts": _spelled(model.context_),
        "preset": model.preset,
        "compression": model._stack.shared.compression,
        "graph_cut": model._settings().cut_weight() or None,
        "shifts": None if model.shifts is None else np.ravel(model.shifts).tolist(),
    }
    if isinstance(model, PixelLabeler):
        images, names = model._schema, model._conventions.legend.get("names", {})
        return {
            "kind": "pixels",
            "metric": "mean IoU",
            **shared,
            "features": _spelled(model.features_),
            "scaling": model.scaling_ if is_auto(model.scaling) else model.scaling,
            "dimensions": images.ndim,
            "channels": images.channels,
            "channel_names": list(images.channel_names),
            "spacing": images.spacing and list(images.spacing),
            "ignore_label": model.ignore_label,
            "parts": model._stack.parts or None,
            "maps": model._stack.given_maps,
            "names": {str(value): name for value, name in names.items()},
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
        "label": model._conventions.columns.get("label"),
        "missing": list(model._conventions.missing),
    }
