"""The plugin's work that needs neither Qt nor napari: training, labeling and reading."""

from collections.abc import Callable, Sequence
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass, field, replace
from filecmp import cmp
from itertools import count
from math import prod
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from skimage.feature import peak_local_max
from skimage.measure import block_reduce

from vicinal.commands.options import PredictOptions
from vicinal.conventions import conventions_of, set_conventions
from vicinal.errors import USERS_ERRORS, InputError
from vicinal.familiarity import one_warning
from vicinal.io.annotations.masks import read_classes
from vicinal.io.annotations.shape_labels import is_background
from vicinal.io.catalog import stem_of
from vicinal.io.images.files import ImageReader, has_channels, squeezed, time_points
from vicinal.io.images.image_file import Color, ImageFile, without_alpha
from vicinal.io.resuming import Outcome
from vicinal.labeling import ObjectLabeler, PixelLabeler
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.objects import commands as objects
from vicinal.labeling.objects.kinds import KindClassifier
from vicinal.labeling.pixels import commands as pixels
from vicinal.lattice.geometry import Box
from vicinal.lattice.numbering import OBJECT
from vicinal.lattice.raster import Raster
from vicinal.loading import load, load_plain
from vicinal.progress import listening, report
from vicinal.stack.predict import BOTH

T = TypeVar("T")
Model = PixelLabeler | ObjectLabeler
OBJECT_TABLE, SUMMARY, REPORT = "objects.csv", "summary.csv", "report.html"
_UNPAINTED = 0
_MOST_PIXELS = 2**27
_QUICK_PIXELS = 2**21  # this many are labeled whole in about the time of a preview
_PREVIEWED_SHARE = 0.3
_MOST_LAST_CHANNELS = 16
# The search for where to paint next works on blocks.
_BLOCKS_ACROSS = 64
_SMALLEST_BLOCK = 4
_MOST_PLACES = 20
_MOST_COMPARED = 1000  # painted blocks
# Doubt rises from 0 to 1 between these distances from every stroke, in standard deviations.
_UNLIKE = 0.5, 1.2


@dataclass(frozen=True, eq=False)
class ImageLabeling:
    """A model's answer. The arrays have the image's axes but for C, and so have the ``places``.

    ``probabilities`` have the classes on a first axis. ``places`` (n, ndim) are where more strokes
    should help, the most uncertain first.
    """

    labels: NDArray
    probabilities: NDArray
    uncertainty: NDArray
    places: NDArray


def learn(
    painted: Sequence[tuple[ImageFile, NDArray]], preset: str, last: Model | None = None
) -> PixelLabeler:
    """Fit a new model to images and their strokes, with the ``last`` one's planes if it can.

    The ``preset`` may start with "deep ".
    """
    plain = preset.removeprefix("deep ")
    model = PixelLabeler(preset=plain, ignore_label=_UNPAINTED, deep=plain != preset)
    if isinstance(last, PixelLabeler):
        model = copy(last).set_params(**model.get_params())  # A copy shares the cache.
    return model.fit(*painted_frames(painted))


def painted_frames(
    painted: Sequence[tuple[ImageFile, NDArray]],
) -> tuple[list[ImageFile], list[Raster]]:
    """Return the time points that have strokes, and those strokes."""
    images, rasters = [], []
    for image, strokes in painted:
        frames = time_points(image)
        masks = strokes if frames[0].is_timed else strokes[np.newaxis]
        for frame, mask in zip(frames, masks, strict=True):
            if mask.any():
                images.append(frame)
                rasters.append(Raster("The strokes", mask.shape, mask.dtype, mask.view))
    return images, rasters


def label(model: PixelLabeler, image: ImageFile, strokes: NDArray | None = None) -> ImageLabeling:
    """Label every time point. No place is suggested where there are ``strokes`` already."""
    # An unfamiliar image is just the one to paint on next, so it only gets a note.
    frames, predictor = time_points(image), replace(predictor_of(model), refuses=False)
    answers = predictor.predict(predictor.scenes(frames), BOTH)
    labels = joined([answer.labels for answer in answers], frames[0])
    probabilities = joined([answer.probabilities for answer in answers], frames[0])
    probabilities = np.ascontiguousarray(np.moveaxis(probabilities, -1, 0))
    uncertainty = uncertainty_of(probabilities)
    spacing = image.spacing or predictor.schema.spacing or (1,) * predictor.schema.ndim
    # Strokes that lack a class only correct what other images taught, and say little by themselves.
    has_all_classes = strokes is not None and len(painted_labels(strokes)) == len(probabilities)
    channels: list[NDArray] = []
    if has_all_classes and image.axes is not None:
        values, at = np.asarray(image.read()[...]), image.axes.find("C")
        channels = [values] if at < 0 else list(np.moveaxis(values, at, 0))
    places = doubtful_places(uncertainty, strokes, spacing, channels)
    return ImageLabeling(labels, probabilities, uncertainty, places)


def is_worth_a_preview(image: ImageFile, shape: tuple[int, ...], window: Box) -> bool:
    """Tell whether to label a ``window`` first. ``shape`` is the image's without its channels."""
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


def painted_labels(strokes: NDArray) -> list[int]:
    return np.unique(strokes[strokes != _UNPAINTED]).tolist()


def labels_of(model: Model) -> list[int]:
    """Return the model's classes. For objects, those are the background and then each kind."""
    if isinstance(model, PixelLabeler):
        return model.classes_.astype(int).tolist()
    background, names = model.background or 1, model.kinds_ or [OBJECT]
    stated = [int(name) for name in names if name.isdecimal() and int(name) not in (0, background)]
    # A model that wasn't painted here has no values for kinds with names.
    free = (
        stated if len(stated) == len(names) else range(background + 1, background + 1 + len(names))
    )
    return [background, *conventions_of(model).legend.get("kinds", free)]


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


@dataclass
class ClassLegend:
    """The ``colors`` of all classes and the ``names`` of some, by their labels."""

    colors: dict[int, Color] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)

    @property
    def values(self) -> list[int]:
        return sorted(self.colors)

    def title(self, value: int) -> str:
        return self.names.get(value, f"Class {value}")

    def background(self) -> int | None:
        """Return the class that is called so, if any."""
        return next((value for value, name in self.names.items() if is_background(name)), None)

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

    def take_from(self, model: Model) -> None:
        """Take over the names and colors of a model's legend."""
        legend = conventions_of(model).legend
        names = legend.get("names", {})
        if isinstance(model, ObjectLabeler):
            kinds = zip(labels_of(model)[1:], model.kinds_, strict=False)
            names = names | {value: name for value, name in kinds if name != str(value)}
        self.colors |= {v: color for v, color in legend.get("colors", {}).items() if v}
        self.names = {v: name for v, name in self.names.items() if name not in names.values()}
        self.names |= {v: name for v, name in names.items() if v in self.colors}

    def give_to(self, model: Model) -> None:
        """Put the names and colors in the model's legend, and so in the files that it writes."""
        legend = dict(conventions_of(model).legend)
        known = [value for value in labels_of(model) if value in self.colors]
        names = {v: name for v, name in legend.pop("names", {}).items() if v not in known}
        if names := names | {v: self.names[v] for v in known if v in self.names}:
            legend["names"] = names
        legend["colors"] = legend.get("colors", {}) | {v: self.colors[v] for v in known}
        if isinstance(model, ObjectLabeler):
            legend["kinds"] = values = labels_of(model)[1:]
            titles = tuple(names.get(value, str(value)) for value in values)
            kinds = model._kinds or KindClassifier(titles, (model.n_objects_,))
            is_nameless = len(values) == 1 and values[0] not in names
            model._kinds = None if is_nameless else replace(kinds, names=titles)
        set_conventions(model, legend=legend)


def label_folder(
    model: Model, source: Path, output: Path, scratch: Path, axes: str | None = None
) -> Outcome:
    """Run ``vicinal predict``. A run with the same model and ``scratch`` folder resumes.

    Objects also get their tables and the report.
    """
    model_file, latest = scratch / "model.vicinal", scratch / "latest.vicinal"
    model.save(latest)
    if not (model_file.exists() and cmp(model_file, latest, shallow=False)):
        latest.replace(model_file)  # its date tells a run whether the last one's work still holds
    outside, progress = copy_context(), ("Labeling files", 0, 0)

    def listen(task: str, done: int, total: int) -> None:
        nonlocal progress
        if task == "Labeling files":
            progress = f"Labeling file {min(done + 1, total):,} of {total:,}", done, total
        outside.run(report, *progress)  # at each tile too, so that a large file can be cancelled

    options = PredictOptions(model_file, source, output, axes=axes)
    if isinstance(model, ObjectLabeler):
        table, summary, page = (output / name for name in (OBJECT_TABLE, SUMMARY, REPORT))
        options = replace(options, measure=table, summary=summary, report=page)
    predict = (objects if isinstance(model, ObjectLabeler) else pixels).predict
    with listening(listen), one_warning():
        return predict(load_plain(model_file, trust=False), options)


class LoadedImage(NamedTuple):
    """An image in memory. ``frames`` describe its time points, and ``spacing`` its spatial axes."""

    name: str
    values: NDArray
    axes: str | None
    spacing: Sequence[float] | None = None
    frames: Sequence[ImageFile] = ()
    path: Path | None = None


def read_image(path: Path) -> LoadedImage:
    frames = ImageReader().frames(path)
    shape = frames[0].shape
    # A short last axis is channels. As X, it would make the viewer show the image as a sliver.
    is_short = len(shape) in (3, 4) and shape[-1] <= _MOST_LAST_CHANNELS < min(shape[-3:-1])
    if frames[0].axes is None and is_short:
        frames = ImageReader("ZYXC"[-len(shape) :]).frames(path)
    frames = [squeezed(without_alpha(frame)) for frame in frames]
    first = frames[0]
    sizes = [n for axis, n in enumerate(first.shape) if axis != (first.axes or "").find("C")]
    check_size(path.name, (len(frames), *sizes))
    values = joined([_shown(frame) for frame in frames], first)
    return LoadedImage(stem_of(path), values, _axes(first), first.spacing, frames, path)


def read_each(
    items: Sequence[T], read: Callable[[T], LoadedImage]
) -> tuple[dict[T, LoadedImage], dict[T, Exception]]:
    """Return the images that can be read, and what is wrong with each of the others."""
    images: dict[T, LoadedImage] = {}
    errors: dict[T, Exception] = {}
    for number, item in enumerate(items):
        report("Reading", number, len(items))
        try:
            images[item] = read(item)
        except USERS_ERRORS as error:
            errors[item] = error
    return images, errors


def read_strokes(path: Path, image_axes: str, frames: Sequence[ImageFile] = ()) -> NDArray:
    """Return a mask's classes, with the image's axes but for C, lined up with its ``frames``."""
    if frames and (_axes(frames[0]) or "").replace("C", "") == image_axes.replace("C", ""):
        files = ImageReader(image_axes).masks_on(path, frames[0], len(frames))
    else:
        files = ImageReader(image_axes).masks(path)
    shape = (len(files), *files[0].shape) if files[0].is_timed else files[0].shape
    if "C" in image_axes and files[0].axes is None and len(shape) == len(image_axes):
        # The strokes' layer had the image's slider for channels.
        return np.asarray(files[0].read()[...]).max(axis=image_axes.index("C"))
    if len(files[0].shape) - has_channels(files[0]) > 3:
        raise InputError(f"{path.name} has the shape {shape}, with more axes than the image.")
    check_size(path.name, (len(files), *files[0].shape))
    masks = [np.ma.masked_invalid(mask.read()[...]) for mask in read_classes(files, {}).masks]
    values = joined([mask.filled(_UNPAINTED) for mask in masks], files[0])
    return values if values.dtype.kind in "iu" else values.astype(np.int32)


def open_model(path: Path) -> Model:
    model = load(path)
    if not isinstance(model, Model):
        raise InputError(
            f"{path.name} finds neither pixels nor objects. Run it with vicinal predict."
        )
    return model.set_params(n_jobs=None, memory=None)


def check_size(name: str, shape: tuple[int, ...]) -> None:
    """Refuse an image whose probabilities wouldn't fit in a laptop's memory."""
    if prod(shape) > _MOST_PIXELS:
        raise InputError(
            f"{name} has {prod(shape):,} pixels, and the viewer holds results for "
            f"{_MOST_PIXELS:,}. Paint on a part of it, or use the command line."
        )


def _shown(image: ImageFile) -> NDArray:
    """Return the values with NaN for no data, but keep a picture's colors as they are."""
    values = image.read()[...]
    if image.bands.is_rgb or not np.ma.is_masked(values):
        return np.asarray(values)
    return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)


def _axes(frame: ImageFile) -> str | None:
    return f"T{frame.axes}" if frame.is_timed and frame.axes else frame.axes


def joined(frames: list[NDArray], first: ImageFile) -> NDArray:
    return np.stack(frames) if first.is_timed else frames[0]
