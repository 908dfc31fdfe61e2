"""What a tagger's model file holds, and the checks that it passes when opened.

The names of these classes and of their fields are the file format: see docs/model-file.md.
"""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vicinal.archive import codec
from vicinal.features._tables import TableSchema
from vicinal.tagging._hierarchy import Hierarchy
from vicinal.tagging._image_features import KroneckerFeatures
from vicinal.tagging._items import Items
from vicinal.tagging._kernel import Basis, Expansion, Kernel
from vicinal.tagging._preimage import Decoder, Nearest
from vicinal.tagging._regression import Decision, Regression
from vicinal.tagging._scaling import Scaling
from vicinal.tagging._tagger import Tagger
from vicinal.tagging.summary import summarize

_STATE = [
    *("hierarchy_", "class_counts_", "cv_score_", "_items", "_scaling", "_regression"),
    *("_cost", "_n_items", "_n_untagged", "_names", "_missing", "_as_stored"),
]
KNOWN = codec.by_name(
    *(Tagger, Hierarchy, KroneckerFeatures, Items, TableSchema, Scaling, Regression),
    *(Basis, Expansion, Kernel, Decoder, Nearest, Decision),
)


def save_tagger(model: Tagger, path: str | PathLike[str]) -> None:
    state = {name.strip("_"): getattr(model, name) for name in _STATE}
    codec.write(Path(path), {"estimator": model, "state": state}, KNOWN)


def restore_tagger(saved: dict[str, Any]) -> Tagger:
    """Rebuild a tagger, and tag one blank item, which any inconsistent shape makes fail."""
    model = saved["estimator"]
    state = {"missing": (), "as_stored": True, **saved["state"]}
    for name in _STATE:
        setattr(model, name, state[name.strip("_")])
    if not np.array_equal(model._regression.parents, model.hierarchy_.parents):
        raise ValueError("its tags are inconsistent")
    summarize(model)
    table = model._items.table
    blank = [np.zeros((8, 8))] if table is None else pd.DataFrame(0, [0], table.columns)
    probabilities = model.predict_proba(blank)
    model.decide(probabilities)
    if not np.isfinite(probabilities).all():
        raise ValueError("its coefficients are no numbers")
    return model
