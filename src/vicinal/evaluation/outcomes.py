"""Pairs a model's answers with the truth, an image or a sequence at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.labeling.sequences.rows import Rows
from vicinal.labeling.stack.targets import is_labeled
from vicinal.lattice.axes import Axes
from vicinal.lattice.raster import Raster

# Takes what `predict` takes, and returns each stage's labels.
Predictor = Callable[[Any], list[Any]]


class Outcome(NamedTuple):
    """The arguments of `Assessor.add`."""

    name: str
    truth: NDArray
    predictions: list[NDArray]
    scored: NDArray
    picture: NDArray | None = None


def stages_of(model: Any, X: Any, **options: Any) -> list[Any]:
    """Return each stage's labels. A method without stages has one."""
    if hasattr(model, "staged_predict"):
        return list(model.staged_predict(X, **options))
    return [model.predict(X, **options)]


def checked_names(names: Sequence[Any] | None, defaults: list[str], noun: str) -> list[str]:
    if names is None:
        return defaults
    if len(names) != len(defaults):
        raise InputError(f"There are {len(names)} names for {len(defaults)} {noun}(s).")
    return [str(name) for name in names]


def image_outcome(
    name: str, image: Raster, mask: Raster, predict: Predictor, classes: NDArray, ignore_label: Any
) -> Outcome:
    array, labels = image.read(), mask.read()[...]
    predictions = predict(replace(image, read=lambda: array))
    if predictions[-1].shape != mask.shape:
        raise InputError(
            f"{mask.name} has the size {mask.shape}, but {image.name} has {predictions[-1].shape}. "
            "Give each image a mask of its own size."
        )
    # What is predicted to be no class has no data.
    scored = is_labeled(labels, ignore_label) & np.isin(predictions[-1], classes)
    truth = np.asarray(labels)
    if truth.dtype.kind not in "biu":
        truth = np.where(scored, truth, 0).astype(float)
        if (truth != np.round(truth)).any():
            raise InputError(f"{mask.name} has fractional values. Give each class a whole number.")
        truth = truth.astype(np.int64)
    order = Axes.checked(image.axes, image).order if image.axes else list(range(truth.ndim))
    return Outcome(
        name,
        truth.transpose(order),
        [each.transpose(order) for each in predictions],
        scored.transpose(order),
        _channels_last(np.asanyarray(array[...]), image.axes, mask.shape).transpose(*order, -1),
    )


def _channels_last(image: NDArray, axes: str | None, spatial: tuple[int, ...]) -> NDArray:
    if image.shape == spatial:
        return image[..., None]
    fitting = [i for i in range(image.ndim) if image.shape[:i] + image.shape[i + 1 :] == spatial]
    return np.moveaxis(image, axes.upper().index("C") if axes else fitting[-1], -1)


def named_sequences(
    rows: Rows, model: Any, names: Sequence[Any] | None
) -> list[tuple[str, NDArray]]:
    """Return each sequence's name, and its row numbers in order. ``names`` has one per table."""
    order, cuts, _ = rows.arranged(model.sequence, model.order)
    lengths = rows.lengths or [len(rows.table)]
    noun = "sequence" if model.sequence is None else "table"
    tables = checked_names(names, [f"{noun} {index}" for index in range(len(lengths))], "table")
    firsts = order[[cut.start for cut in cuts]]
    titles = [tables[index] for index in np.searchsorted(np.cumsum(lengths), firsts, "right")]
    if model.sequence is not None:
        own = rows.table[model.sequence].iloc[firsts].astype(str).tolist()
        titles = (
            own if len(lengths) == 1 else [": ".join(two) for two in zip(titles, own, strict=True)]
        )
    return [(title, order[cut]) for title, cut in zip(titles, cuts, strict=True)]


def sequence_outcomes(
    sequences: Sequence[tuple[str, NDArray]],
    truth: NDArray,
    predictions: list[NDArray],
    ignore_label: Any,
) -> Iterator[Outcome]:
    """Cut arrays with one label per row into the ``sequences``."""
    labeled = is_labeled(truth, ignore_label)
    if truth.dtype.kind == "f" and predictions[-1].dtype.kind in "iu":
        whole = np.where(labeled, truth, 0).astype(np.int64)
        truth = whole if (whole == truth)[labeled].all() else truth
    for name, rows in sequences:
        yield Outcome(name, truth[rows], [each[rows] for each in predictions], labeled[rows])
