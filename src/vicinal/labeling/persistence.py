"""What a labeler's model file holds, and the checks that it passes when opened.

The names of these classes and of their fields are the file format: see docs/model-file.md.
"""

from operator import index
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vicinal import context, features, learners
from vicinal.archive import codec
from vicinal.context._guide import Guide
from vicinal.features._tables import TableSchema
from vicinal.labeling.labeler import MOST_STAGES
from vicinal.labeling.pixels.labeler import PixelLabeler
from vicinal.labeling.pixels.scaling import ImageScaling, TrainingLevels
from vicinal.labeling.pixels.schema import MOST_CHANNELS, ImageSchema
from vicinal.labeling.sequences.categories import Vocabulary
from vicinal.labeling.sequences.labeler import SequenceLabeler
from vicinal.labeling.sequences.series import SeriesSchema
from vicinal.labeling.stack.smoothing import Smoothing
from vicinal.labeling.stack.stages import Stack, Stage
from vicinal.labeling.stack.targets import MOST_CLASSES
from vicinal.labeling.summary import summarize
from vicinal.lattice.quantizers import Quantizer
from vicinal.learners._codes import Coded
from vicinal.learners._fitted import Fitted, Foreign
from vicinal.learners._forest import Forest
from vicinal.learners._lightgbm import import_lightgbm
from vicinal.learners._sklearn_trees import TREE_CLASSIFIERS

_SHARED = ["classes_", "class_counts_", "stage_scores_", "_folds_used", "_stack", "_schema"]
_STATE = {
    PixelLabeler: [*_SHARED, "nodata_label_", "_legend"],
    SequenceLabeler: [*_SHARED, "_table_columns", "_label", "_missing"],
}
_CLASSES = [
    *_STATE,
    *(getattr(module, name) for module in (context, features, learners) for name in module.__all__),
    *(
        ImageSchema,
        ImageScaling,
        TrainingLevels,
        Guide,
        SeriesSchema,
        Vocabulary,
        TableSchema,
        Smoothing,
        Stack,
        Stage,
        Quantizer,
        Fitted,
        Forest,
        Foreign,
        Coded,
    ),
    *TREE_CLASSIFIERS,
]


KNOWN = codec.by_name(*_CLASSES) | {"LGBMClassifier": lambda: import_lightgbm().LGBMClassifier}


def save_labeler(model: Any, path: str | PathLike[str]) -> None:
    kind = next(kind for kind in _STATE if isinstance(model, kind))
    state = {name.strip("_"): getattr(model, name) for name in _STATE[kind]}
    codec.write(Path(path), {"estimator": model, "state": state}, KNOWN)


def restore_labeler(saved: dict[str, Any]) -> PixelLabeler | SequenceLabeler:
    """Rebuild a labeler. Anything inconsistent raises, here and not in the middle of a job."""
    model = saved["estimator"]
    kind = next((kind for kind in _STATE if isinstance(model, kind)), None)
    if kind is None:
        raise ValueError("it holds no labeler")
    state = {"legend": {}, "missing": (), **saved["state"]}
    for name in _STATE[kind]:
        setattr(model, name, state[name.strip("_")])
    classes, stages = model.classes_, model._stack.stages
    if not (
        classes.ndim == 1
        and 2 <= len(classes) <= MOST_CLASSES
        and model.class_counts_.shape == classes.shape
        and 1 <= len(stages) <= min(len(model.stage_scores_), MOST_STAGES)
        and all(type(stage) is Stage and stage.decision.shape == classes.shape for stage in stages)
    ):
        raise ValueError("its classes and stages are inconsistent")
    summarize(model)
    _try_out(model)
    return model


def _try_out(model: Any) -> None:
    """Lay out every stage on a one-sample input, which checks each tap against its planes."""
    if isinstance(model, PixelLabeler):
        schema = model._schema
        if not 1 <= schema.channels <= MOST_CHANNELS or (schema.color and schema.channels != 3):
            raise ValueError("its channels are inconsistent")
        if (
            model.classes_.dtype.kind not in "bui"
            or not -(2**63) <= index(model.nodata_label_) < 2**64
        ):
            raise ValueError("its labels are no whole numbers")
        colors, names = (model._legend.get(key, {}) for key in ("colors", "names"))
        if not (
            all(len(color) == 3 and bytes(color) for color in colors.values())
            and all(isinstance(name, str) for name in names.values())
        ):
            raise ValueError("its legend is inconsistent")
        shape = [schema.channels if letter == "C" else 1 for letter in schema.axes]
        count = model._stack.given_maps
        maps = np.zeros((*[1] * schema.ndim, count)) if count else None
        (scene,) = model._scenes(np.zeros(shape, np.uint8), schema.axes, None, maps)
    else:
        columns = model._table_columns
        (scene,) = model._scenes(pd.DataFrame([[0] * len(columns)], columns=columns))[0]
    model._stack.check(scene)
