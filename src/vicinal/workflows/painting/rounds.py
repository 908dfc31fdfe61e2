"""One round of the loop: learn from strokes, and label the image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vicinal._errors import InputError
from vicinal.formats.image_file import Color, ImageFile
from vicinal.formats.images import time_points
from vicinal.labeling import PixelLabeler
from vicinal.lattice.raster import Raster
from vicinal.workflows.models import load
from vicinal.workflows.painting.doubt import doubtful_places, uncertainty_of

UNPAINTED = 0
_MOST_PIXELS = 2**27


@dataclass(frozen=True, eq=False)
class Labeling:
    """A model's answer. The arrays have the image's axes but for C, and so have the ``places``.

    ``probabilities`` have the classes on a first axis. ``places`` (n, ndim) are where more strokes
    should help, the most uncertain first.
    """

    labels: NDArray
    probabilities: NDArray
    uncertainty: NDArray
    places: NDArray


def check_size(name: str, shape: tuple[int, ...]) -> None:
    """Refuse an image whose probabilities wouldn't fit in a laptop's memory."""
    if prod(shape) > _MOST_PIXELS:
        raise InputError(
            f"{name} has {prod(shape):,} pixels, and the viewer holds results for "
            f"{_MOST_PIXELS:,}. Paint on a part; vicinal fit and predict take any size."
        )


def learn(
    painted: Sequence[tuple[ImageFile, NDArray]],
    preset: str,
    colors: Mapping[int, Color],
    last: PixelLabeler | None = None,
) -> PixelLabeler:
    """Fit a new model to images and their strokes, with the ``last`` one's planes if it can."""
    pairs = []
    for image, strokes in painted:
        frames = time_points(image)
        masks = strokes if frames[0].is_timed else strokes[np.newaxis]
        pairs += [
            (frame, Raster("The strokes", mask.shape, mask.dtype, mask.view))
            for frame, mask in zip(frames, masks, strict=True)
            if mask.any()
        ]
    model = PixelLabeler(preset=preset, ignore_label=UNPAINTED)
    model._canvas = last and last._canvas
    model.fit(*zip(*pairs, strict=True))
    model._legend = {"colors": {value: colors[value] for value in model.classes_.tolist()}}
    return model


def painted_labels(strokes: NDArray) -> list[int]:
    return np.unique(strokes[strokes != UNPAINTED]).tolist()


def label(model: PixelLabeler, image: ImageFile, strokes: NDArray | None = None) -> Labeling:
    """Label every time point. No place is suggested where there are ``strokes`` already."""
    frames = time_points(image)
    by_time = [_answer(model, frame) for frame in frames]
    labels, probabilities = (
        np.stack(each) if frames[0].is_timed else each[0] for each in zip(*by_time, strict=True)
    )
    probabilities = np.ascontiguousarray(np.moveaxis(probabilities, -1, 0))
    uncertainty = uncertainty_of(probabilities)
    spacing = image.spacing or model._schema.spacing or (1,) * model._schema.ndim
    return Labeling(
        labels, probabilities, uncertainty, doubtful_places(uncertainty, strokes, spacing)
    )


def _answer(model: PixelLabeler, frame: ImageFile) -> tuple[NDArray, NDArray]:
    probabilities = model.predict_proba(frame)
    if model.graph_cut:
        return model.predict(frame), probabilities
    has_gap = np.isnan(probabilities[..., 0])
    codes = np.where(has_gap, -1, probabilities.argmax(axis=-1))
    return model._label_values(has_gaps=True)[codes], probabilities


def open_model(path: Path) -> PixelLabeler:
    model = load(path)
    if not isinstance(model, PixelLabeler):
        raise InputError(f"{path.name} doesn't label pixels. Run it with vicinal predict.")
    return model.set_params(n_jobs=None, memory=None)
