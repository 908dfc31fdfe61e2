"""One round of the loop: learn from strokes, and label the image."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vicinal.conventions import set_conventions
from vicinal.errors import InputError
from vicinal.formats.images.image_file import Color, ImageFile
from vicinal.formats.images.opening import time_points
from vicinal.labeling import PixelLabeler
from vicinal.labeling.labeler import predictor_of
from vicinal.labeling.predictor import BOTH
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
    if last is not None:
        model = copy(last).set_params(**model.get_params())  # A copy shares the cache.
    model.fit(*zip(*pairs, strict=True))
    set_conventions(model, legend={"colors": {c: colors[c] for c in model.classes_.tolist()}})
    return model


def painted_labels(strokes: NDArray) -> list[int]:
    return np.unique(strokes[strokes != UNPAINTED]).tolist()


def label(model: PixelLabeler, image: ImageFile, strokes: NDArray | None = None) -> Labeling:
    """Label every time point. No place is suggested where there are ``strokes`` already."""
    frames, predictor = time_points(image), predictor_of(model)
    answers = predictor.predict(predictor.scenes(frames), BOTH)
    by_time = [(answer.labels, answer.probabilities) for answer in answers]
    labels, probabilities = (
        np.stack(each) if frames[0].is_timed else each[0] for each in zip(*by_time, strict=True)
    )
    probabilities = np.ascontiguousarray(np.moveaxis(probabilities, -1, 0))
    uncertainty = uncertainty_of(probabilities)
    spacing = image.spacing or predictor.schema.spacing or (1,) * predictor.schema.ndim
    return Labeling(
        labels, probabilities, uncertainty, doubtful_places(uncertainty, strokes, spacing)
    )


def open_model(path: Path) -> PixelLabeler:
    model = load(path)
    if not isinstance(model, PixelLabeler):
        raise InputError(f"{path.name} doesn't label pixels. Run it with vicinal predict.")
    return model.set_params(n_jobs=None, memory=None)
