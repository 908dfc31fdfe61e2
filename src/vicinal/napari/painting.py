"""The loop of painting strokes, training and looking, without any viewer."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from skimage.feature import peak_local_max
from skimage.measure import block_reduce

from vicinal.conventions import conventions_of, set_conventions
from vicinal.errors import USERS_ERRORS, InputError
from vicinal.io.annotations.masks import read_classes
from vicinal.io.catalog import stem_of
from vicinal.io.images.image_file import Color, ImageFile
from vicinal.io.images.meanings import without_alpha
from vicinal.io.images.opening import (
    has_channels,
    open_frames,
    open_masks,
    open_masks_on,
    squeezed,
    time_points,
)
from vicinal.io.resuming import failure_of
from vicinal.kinds import load
from vicinal.labeling import PixelLabeler
from vicinal.labeling.model import predictor_of
from vicinal.lattice.geometry import Box
from vicinal.lattice.raster import Raster
from vicinal.progress import report
from vicinal.stack.predict import BOTH

_BLOCKS_ACROSS = 64
_SMALLEST_BLOCK = 4
_MOST_PLACES = 20
_MOST_COMPARED = 1000  # painted blocks
# From this many standard deviations off every stroke, to this many, doubt rises from 0 to 1.
_UNLIKE = 0.5, 1.2
UNPAINTED = 0
_MOST_PIXELS = 2**27
_QUICK_PIXELS = 2**21  # are labeled whole in about the time of a preview
_PREVIEWED_SHARE = 0.3
_MOST_LAST_CHANNELS = 16


def uncertainty_of(probabilities: NDArray) -> NDArray:
    """Return 1 minus the gap between the two likeliest of (n_classes, ...), and 0 for no data."""
    best, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    return np.nan_to_num(1 - (best - second), copy=False)


def doubtful_places(
    uncertainty: NDArray,
    strokes: NDArray | None,
    spacing: Sequence[float],
    channels: Sequence[NDArray] = (),
) -> NDArray:
    """Return the middles (n, ndim) of the most uncertain regions that hold no strokes.

    ``spacing`` is that of the last axes; one before them is time. Averaging over blocks lets a
    doubtful region win over the thin seam that runs between any two classes. Trees can be sure
    of what they have never seen, so a region is also in doubt if its ``channels`` are unlike those
    of all strokes.
    """
    steps, n_leading = np.divide(spacing, min(spacing)), uncertainty.ndim - len(spacing)
    side = max((steps * uncertainty.shape[n_leading:]).max() / _BLOCKS_ACROSS, _SMALLEST_BLOCK)
    sides = np.clip(np.rint(side / steps), 1, uncertainty.shape[n_leading:]).astype(int)
    block = (*[1] * n_leading, *sides.tolist())
    means = block_reduce(uncertainty, block, np.mean)
    if strokes is not None and channels:
        means = np.maximum(means, _unlikeness(channels, strokes, block))
    means = gaussian_filter(means, 1, axes=range(n_leading, means.ndim))
    if strokes is not None:
        means[block_reduce(strokes, block, np.any)] = 0
    peaks = peak_local_max(
        means, min_distance=3, threshold_abs=0, exclude_border=False, num_peaks=_MOST_PLACES
    )
    return np.minimum(peaks * block + np.floor_divide(block, 2), np.subtract(uncertainty.shape, 1))


def _unlikeness(channels: Sequence[NDArray], strokes: NDArray, block: tuple[int, ...]) -> NDArray:
    """Return from 0 to 1 how far each block's mean values lie from any painted block's."""
    planes = []
    for channel in channels:
        has_data = np.isfinite(channel)
        spread = channel[has_data].std(dtype=float) if has_data.any() else 0
        sums = block_reduce(np.where(has_data, channel, 0), block, func_kwargs={"dtype": float})
        counts = block_reduce(has_data, block)
        # The mean of a sliver, as at the image's edge, is mostly noise.
        planes.append(sums / np.where(2 * counts > prod(block), counts, np.nan) / (spread or 1))
    means = np.stack(planes, -1)
    is_known, distances = np.isfinite(means).all(axis=-1), np.zeros(means.shape[:-1])
    if len(painted := means[is_known & block_reduce(strokes, block, np.any)]):
        tree = KDTree(painted[:: 1 + len(painted) // _MOST_COMPARED])
        distances[is_known], _ = tree.query(means[is_known], p=np.inf)
    return np.interp(distances, _UNLIKE, (0, 1))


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


@dataclass
class Classes:
    """Every class has one of the ``colors``, by its label. Some have ``names``."""

    colors: dict[int, Color] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)

    @property
    def values(self) -> list[int]:
        return sorted(self.colors)

    def title(self, value: int) -> str:
        return self.names.get(value, f"Class {value}")

    def free_value(self) -> int:
        return next(value for value in count(1) if value not in self.colors)

    def rename(self, value: int, name: str) -> None:
        """Name a class, or with blank text, take its name away."""
        name = " ".join(name.split())
        if any(its == name and other != value for other, its in self.names.items()):
            raise InputError(f"Another class is called “{name}”. Give each its own name.")
        self.names.pop(value, None)
        if name:
            self.names[value] = name

    def remove(self, value: int) -> None:
        del self.colors[value]
        self.names.pop(value, None)

    def take_from(self, model: Any) -> None:
        """Go by the names and colors that a model has."""
        legend = conventions_of(model).legend
        names = legend.get("names", {})
        self.colors |= {v: color for v, color in legend.get("colors", {}).items() if v}
        self.names = {v: name for v, name in self.names.items() if name not in names.values()}
        self.names |= {v: name for v, name in names.items() if v in self.colors}

    def give_to(self, model: Any) -> None:
        """Put the names and colors in the model's legend, and so in the files that it writes."""
        legend = dict(conventions_of(model).legend)
        known = [value for value in model.classes_.astype(int).tolist() if value in self.colors]
        names = {v: name for v, name in legend.pop("names", {}).items() if v not in known}
        if names := names | {v: self.names[v] for v in known if v in self.names}:
            legend["names"] = names
        legend["colors"] = legend.get("colors", {}) | {v: self.colors[v] for v in known}
        set_conventions(model, legend=legend)


class Picture(NamedTuple):
    """An image's ``values``, and its ``axes`` and ``spacing`` by letter where the file says.

    ``frames`` describe the file's time points.
    """

    name: str
    values: NDArray
    axes: str | None
    spacing: dict[str, float]
    frames: Sequence[ImageFile] = ()


def read_picture(path: Path) -> Picture:
    frames = open_frames(path)
    if frames[0].axes is None and _ends_in_channels(shape := frames[0].shape):
        frames = open_frames(path, "ZYXC"[-len(shape) :])
    frames = [squeezed(without_alpha(frame)) for frame in frames]
    first = frames[0]
    sizes = [n for letter, n in zip(_letters(first), first.shape, strict=True) if letter != "C"]
    check_size(path.name, (len(frames), *sizes))
    values = _joined([_shown(frame) for frame in frames], first)
    spacing = dict(zip(_letters(first).replace("C", ""), first.spacing or (), strict=False))
    return Picture(stem_of(path), values, _axes(first), spacing, frames)


def read_pictures(paths: Sequence[Path]) -> tuple[dict[Path, Picture], list[str]]:
    """Return the images that can be read, and what is wrong with each of the others."""
    pictures, failures = {}, []
    for number, path in enumerate(paths):
        report("Reading", number, len(paths))
        try:
            pictures[path] = read_picture(path)
        except USERS_ERRORS as error:
            failures.append(failure_of(path, error))
    return pictures, failures


def read_strokes(path: Path, image_axes: str, frames: Sequence[ImageFile] = ()) -> NDArray:
    """Return a mask's classes, with the image's axes but for C, lined up with its ``frames``."""
    if frames and (_axes(frames[0]) or "").replace("C", "") == image_axes.replace("C", ""):
        files = open_masks_on(path, frames[0], image_axes, len(frames))
    else:
        files = open_masks(path, image_axes)
    shape = (len(files), *files[0].shape) if files[0].is_timed else files[0].shape
    if "C" in image_axes and files[0].axes is None and len(shape) == len(image_axes):
        # The strokes' layer had the image's slider for channels.
        return np.asarray(files[0].read()[...]).max(axis=image_axes.index("C"))
    if len(files[0].shape) - has_channels(files[0]) > 3:
        raise InputError(f"{path.name} has the shape {shape}, with more axes than the image.")
    check_size(path.name, (len(files), *files[0].shape))
    masks = [np.ma.masked_invalid(mask.read()[...]) for mask in read_classes(files, {}).masks]
    values = _joined([mask.filled(UNPAINTED) for mask in masks], files[0])
    return values if values.dtype.kind in "iu" else values.astype(np.int32)


def _shown(image: ImageFile) -> NDArray:
    """Return the values with NaN for no data, but keep a picture's colors as they are."""
    values = image.read()[...]
    if image.bands.is_rgb or not np.ma.is_masked(values):
        return np.asarray(values)
    return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)


def _ends_in_channels(shape: tuple[int, ...]) -> bool:
    """A viewer would show such an image from the side, as a sliver."""
    return len(shape) in (3, 4) and shape[-1] <= _MOST_LAST_CHANNELS < min(shape[-3:-1])


def _axes(frame: ImageFile) -> str | None:
    return frame.axes and "T" * frame.is_timed + frame.axes


def _letters(image: ImageFile) -> str:
    return image.axes or "?" * len(image.shape)


def _joined(frames: list[NDArray], first: ImageFile) -> NDArray:
    return np.stack(frames) if first.is_timed else frames[0]
