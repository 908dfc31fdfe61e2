"""What a fitted tagger is, as plain data."""

from typing import Any

from vicinal.features.tables import TableSchema
from vicinal.settings import spelled
from vicinal.tagging.preimage import Decoder
from vicinal.tagging.tagger import Tagger


def summarize(model: Tagger) -> dict[str, Any]:
    """Describe the model in a dict that JSON can hold."""
    regression, table = model._regression, model._items.table
    kernel = regression.expansions[0][0].kernel
    own: dict[str, dict[str, float]] = {
        "gaussian": {"sigma": kernel.sigma},
        "polynomial": {"degree": kernel.degree},
    }
    return {
        "kind": "tags",
        "metric": "micro-F1",
        "preset": model.preset,
        "input": "images" if table is None else "table",
        "columns": {} if table is None else table.kinds(),
        "missing": list(model._conventions.missing),
        "features": model._items.features and spelled(model._items.features),
        "backbone": model._items.backbone and model._items.backbone.name,
        "classes": model.classes_.tolist(),
        "class_counts": model.class_counts_.tolist(),
        "items": model._n_items,
        "untagged": model._n_untagged,
        "rare": model.classes_[model.class_counts_ == 1].tolist(),
        "cv_score": model.cv_score_,
        "scaling": model._scaling.name,
        "kernel": {"kernel": kernel.name, **own.get(kernel.name, {}), "C": model._cost},
        "preimage": "learned" if isinstance(regression.preimage, Decoder) else "nearest",
        "solver": "exact" if len(regression.bases[0].rows) == model._n_items else "Nyström",
    }


def table_of(model: Tagger) -> TableSchema:
    """Return the columns of a model that tags a table's rows."""
    assert model._items.table is not None
    return model._items.table
