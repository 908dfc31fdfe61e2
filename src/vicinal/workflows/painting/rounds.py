"""One round of the loop: learn from strokes, and label the image."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vicinal.errors import InputError
from vicinal.formats.images.image_file import ImageFile
from vicinal.formats.images.opening import time_points
from vicinal.labeling import PixelLabeler
from vicinal.labeling.model import predictor_of
from vicinal.labeling.predictor import BOTH
from vicinal.lattice.geometry import Box
from vicinal.lattice.raster import Raster
from vicinal.workflows.models import load
from vicinal.workflows.painting.doubt import doubtful_places, uncertainty_of

UNPAINTED = 0
_MOST_PIXELS = 2**27
_QUICK_PIXELS = 2**21  # are labeled whole in about the time of a preview
_PREVIEWED_SHARE = 0.3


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
    last: PixelLabeler | None = None,
) -> PixelLabeler:
    """Fit a new model to images and their strokes, with the ``last`` one's planes if it can.

    The ``preset`` may start with "deep ".
    """
    pairs = []
    for image, strokes in painted:
        frames = time_points(image)
        masks = strokes if frames[0].is_timed else strokes[np.newaxis]
        pairs += [
            (frame, Raster("The strokes", mask.shape, mask.dtype, mask.view))
            for frame, mask in zip(frames, masks, strict=True)
            if mask.any()
        ]
    plain = preset.removeprefix("deep ")
    model = PixelLabeler(preset=plain, ignore_label=UNPAINTED, deep=plain != preset)
    if last is not None:
        model = copy(last).set_params(**model.get_params())  # A copy shares the cache.
    return model.fit(*zip(*pairs, strict=True))


def painted_labels(strokes: NDArray) -> list[int]:
    return np.unique(strokes[strokes != UNPAINTED]).tolist()


def label(model: PixelLabeler, image: ImageFile, strokes: NDArray | None = None) -> Labeling:
    """Label every time point. No place is suggested where there are ``strokes`` already."""
    # An unfamiliar image is just the one to paint on next, so it only gets a note.
    frames, predictor = time_points(image), replace(predictor_of(model), refuses=False)
    answers = predictor.predict(predictor.scenes(frames), BOTH)
    by_time = [(answer.labels, answer.probabilities) for answer in answers]
    labels, probabilities = (
        np.stack(each) if frames[0].is_timed else each[0] for each in zip(*by_time, strict=True)
    )
    probabilities = np.ascontiguousarray(np.moveaxis(probabilities, -1, 0))
    uncertainty = uncertainty_of(probabilities)
    spacing = image.spacing or predictor.schema.spacing or (1,) * predictor.schema.ndim
    # Strokes that lack a class only correct what other images taught, and say little by themselves.
    is_whole = strokes is not None and len(painted_labels(strokes)) == len(probabilities)
    places = doubtful_places(uncertainty, strokes, spacing, _channels(image) if is_whole else ())
    return Labeling(labels, probabilities, uncertainty, places)


def _channels(image: ImageFile) -> list[NDArray]:
    if image.axes is None:
        return []
    values = np.asarray(image.read()[...])
    return list(np.moveaxis(values, image.axes.index("C"), 0)) if "C" in image.axes else [values]


def is_worth_a_preview(image: ImageFile, shape: tuple[int, ...], window: Box) -> bool:
    """``shape`` is the image's without its channels."""
    if "T" in (image.axes or "") and window[0].stop - window[0].start > 1:
        return False
    seen = prod(side.stop - side.start for side in window)
    return prod(shape) > _QUICK_PIXELS and 0 < seen <= _PREVIEWED_SHARE * prod(shape)


def label_window(model: PixelLabeler, image: ImageFile, window: Box) -> NDArray:
    """Return ``label(model, image).labels[window]``, for a window on one time point."""
    frames, predictor = time_points(image), predictor_of(model)
    time, space = (window[0].start, window[1:]) if frames[0].is_timed else (0, window)
    (scene,) = predictor.scenes([frames[time]])
    sides = dict(zip(scene.axes.spatial, space, strict=True))
    labels = predictor.labels_in(scene, tuple(sides.get(letter, slice(0, 1)) for letter in "ZYX"))
    return labels[np.newaxis] if frames[0].is_timed else labels


def open_model(path: Path) -> PixelLabeler:
    model = load(path)
    if not isinstance(model, PixelLabeler):
        raise InputError(f"{path.name} doesn't label pixels. Run it with vicinal predict.")
    return model.set_params(n_jobs=None, memory=None)
