"""The checks that a tagger from a file must pass."""

import numpy as np
import pandas as pd

from vicinal.familiarity.fingerprints import Fingerprints
from vicinal.familiarity.ranges import check_channels
from vicinal.tagging.summary import summarize
from vicinal.tagging.tagger import Tagger


def open_tagger(model: Tagger, version: int) -> Tagger:
    """Tag one blank item, which any inconsistent shape makes fail."""
    if not np.array_equal(model._regression.parents, model.hierarchy_.parents):
        raise ValueError("its tags are inconsistent")
    if not isinstance(model._fingerprints, Fingerprints | None):
        raise ValueError("its fingerprints are inconsistent")
    check_channels(model._ranges, sum(name is not None for name in model._items.numeric_columns()))
    if model._items.stains not in (None, 0, 2, 4):
        raise ValueError("its number of stains is impossible")
    summarize(model)
    table = model._items.table
    image = np.zeros((8, 8, model._items.stains or 1))
    blank = [image] if table is None else pd.DataFrame(0, [0], table.columns)
    if model._items.backbone is None:
        probabilities = model._probabilities(model._rows(blank))
    else:  # Opening a file must fetch nothing.
        row = model._scaling.apply(np.zeros((1, len(model._scaling.center)), np.float32))
        probabilities = model._regression.probabilities(row)
    model.decide(probabilities)
    if not np.isfinite(probabilities).all():
        raise ValueError("its coefficients are no numbers")
    return model
