"""The checks that a tagger from a file must pass."""

import numpy as np
import pandas as pd

from vicinal.tagging.summary import summarize
from vicinal.tagging.tagger import Tagger


def open_tagger(model: Tagger, version: int) -> Tagger:
    """Tag one blank item, which any inconsistent shape makes fail."""
    if not np.array_equal(model._regression.parents, model.hierarchy_.parents):
        raise ValueError("its tags are inconsistent")
    summarize(model)
    table = model._items.table
    blank = [np.zeros((8, 8))] if table is None else pd.DataFrame(0, [0], table.columns)
    if model._items.backbone is None:
        probabilities = model.predict_proba(blank)
    else:  # Opening a file must fetch nothing.
        row = model._scaling.apply(np.zeros((1, len(model._scaling.center)), np.float32))
        probabilities = model._regression.probabilities(row)
    model.decide(probabilities)
    if not np.isfinite(probabilities).all():
        raise ValueError("its coefficients are no numbers")
    return model
