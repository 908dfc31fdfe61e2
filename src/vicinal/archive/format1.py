"""What only the first release's files need: their conversion to format 2, and their scaling.

Format 1 named private classes, and numbered its planes. Naming those takes a scene to lay the
stages out on, so `labeling.fitted` does that once the file has been read.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import OURS, Finder, moved, public_home

_NAMES = {
    "Basis": "kernel basis",
    "Coded": "output code",
    "Decision": "tag decision",
    "Decoder": "learned preimage",
    "Expansion": "kernel expansion",
    "Fitted": "classifier",
    "Foreign": "foreign classifier",
    "Forest": "forest",
    "Guide": "guide",
    "ImageScaling": "image scaling",
    "ImageSchema": "image",
    "Items": "tagged items",
    "Kernel": "kernel",
    "Nearest": "nearest preimage",
    "Quantizer": "quantizer",
    "Regression": "regression",
    "Scaling": "column scaling",
    "SeriesSchema": "sequence",
    "Smoothing": "smoothing",
    "TableSchema": "table",
    "TrainingLevels": "levels",
    "Vocabulary": "categories",
}
_STATE = {"folds_used": "folds", "table_columns": "columns"}
_ROLES = "label", "names", "legend", "missing", "as_stored"


def migrated(tree: Any, members: dict[str, bytes], find: Finder) -> dict[str, Any]:
    """Return the new tree, and update the ``members``. Planes are named by their numbers."""
    for name, data in members.items():
        if name.endswith(".skops"):
            members[name] = moved(data, partial(_new_home, find))
    top = dict(_renamed(tree)["dict"])
    state = {_STATE.get(name, name): value for name, value in top["state"]["dict"]}
    label, columns, legend, missing, as_stored = (state.pop(name, None) for name in _ROLES)
    if "schema" in state and state["schema"]["name"] == "image":
        as_stored = state["schema"]["fields"].pop("as_stored", None)
        state["schema"]["fields"]["knows_bands"] = as_stored is False
    state["conventions"] = _record(
        "conventions",
        legend=legend or {"dict": []},
        columns=columns or {"dict": [["label", label]] if label else []},
        missing=missing or {"tuple": []},
        as_stored=as_stored is not False,
    )
    return {"estimator": top["estimator"], "state": state}


def _renamed(node: Any) -> Any:
    match node:
        case list():
            return list(map(_renamed, node))
        case {"skops": _}:
            return node
        case {"class": "Stack", "fields": fields}:
            return _stack(**_renamed(fields))
        case {"class": "Stage", "fields": fields}:
            return _stage(**_renamed(fields))
        case {"class": name, "fields": fields}:
            return _record(_NAMES.get(name, name), **_renamed(fields))
        case dict():
            return {key: _renamed(value) for key, value in node.items()}
    return node


def _stack(contexts: Any, quantizers: Any, stages: Any, **rest: Any) -> Any:
    shared = {"contexts": contexts, **{k: rest.pop(k, None) for k in ("compression", "guide")}}
    planes = _record("shared planes", quantizers=_numbered(quantizers), **shared)
    return _record("stack", shared=planes, stages={"tuple": stages}, **rest)


def _stage(classifier: Any, quantizers: Any, **rest: Any) -> Any:
    mapper = _record("taps", classifier=classifier, planes=[], quantizers=_numbered(quantizers))
    return _record("stage", mapper=mapper, **rest)


def _numbered(quantizers: list[Any] | None) -> Any:
    return None if quantizers is None else {"dict": [[str(i), q] for i, q in enumerate(quantizers)]}


def _record(name: str, /, **fields: Any) -> dict[str, Any]:
    return {"name": name, "fields": fields}


def _new_home(find: Finder, module: str, name: str) -> tuple[str, str]:
    with suppress(KeyError):
        return OURS, find(_NAMES.get(name, name)).name
    # Else it is private: a labeler's subclass was stored with a second copy of its state.
    return (home, name) if (home := public_home(module, name)) else ("types", "SimpleNamespace")


class Moments:
    """The levels by which a model without an `ImageScaling` scales one image.

    They come from sampled ``values`` (n_channels, n), unmoved by a few hot or dead pixels.
    """

    def __init__(self, values: NDArray) -> None:
        moments = []
        for channel in values:
            valid = channel[~np.isnan(channel)].astype(np.float64)
            valid = valid if len(valid) else np.zeros(1)
            tame = np.clip(valid, *np.quantile(valid, [0.001, 0.999]))
            moments.append((tame.mean(), tame.std() or valid.std() or 1.0))
        self.mean, self.spread = np.array(moments, np.float32).T.reshape(2, -1, 1, 1, 1)
        brightest = values.max(axis=0)
        brightest = brightest[brightest > 0]
        self.white = float(np.quantile(brightest, 0.99)) if len(brightest) else 1.0

    def standardized(self, channels: NDArray) -> NDArray:
        return (channels - self.mean) / (4 * self.spread)
