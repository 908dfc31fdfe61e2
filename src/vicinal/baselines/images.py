"""The usual ways to label images: a graph cut for classes, and a watershed for objects."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import ceil, prod
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import label as connected_components
from skimage.segmentation import watershed
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from vicinal.baselines.base import deal_folds, row_units
from vicinal.errors import InputError
from vicinal.labeling import PixelLabeler, SequenceLabeler
from vicinal.labeling.objects.candidates import distances, object_numbers, radii
from vicinal.labeling.pixels.scenes import (
    ImageScene,
    one_per_image,
    rasters,
    scenes_to_label,
    training_scenes,
)
from vicinal.labeling.pixels.schema import axes_from_mask
from vicinal.labeling.sequences.rows import Rows, encoded_labels, labels_of_rows
from vicinal.lattice.axes import as_raster
from vicinal.lattice.geometry import Box, Geometry, Shape, three_axes, tiles, whole
from vicinal.lattice.raster import Raster
from vicinal.metrics import ObjectScores
from vicinal.settings import as_list, is_auto, number, seed_of
from vicinal.stack.graph_cut import LARGEST_WEIGHT
from vicinal.stack.scene import UNLABELED, is_labeled

_MOST_SAMPLES = 30_000
_MOST_SCORED = 2**19  # pixels in all; one image may have half of them
_WEIGHTS = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
# In typical radii: how far apart peaks must be, and the radius of the smallest object.
_SETTINGS = list(product((0.25, 0.5, 1), (0.25, 0.5)))
_TUNING_IMAGES = 8


class GraphCut(BaseEstimator):
    """A random field on a classifier's probabilities, decoded by a graph cut.

    Parameters
    ----------
    labeler : PixelLabeler or SequenceLabeler, optional
        Gives the classifier, the features and the data settings; by default, ``PixelLabeler()``.
        A copy of it is fitted, with one stage.
    weight : "auto" or float, default="auto"
        The cost of different labels on neighbors. With "auto", a quick trial model learns from
        part of the training data, and the weight doubles from 0.5 to at most 16, until the score
        on another part falls.

    Attributes
    ----------
    weight_ : float
    labeler_ : PixelLabeler or SequenceLabeler
        The fitted copy, whose ``graph_cut`` is ``weight_``.
    classes_ : ndarray of shape (n_classes,)
    """

    def __init__(self, labeler: Any = None, *, weight: float | str = "auto") -> None:
        self.labeler = labeler
        self.weight = weight

    @property
    def classes_(self) -> NDArray:
        """The labels that were seen in training."""
        return self.labeler_.classes_

    def fit(self, X: Any, y: Any, groups: Any = None, **options: Any) -> Self:
        """Learn from what the labeler's own ``fit`` takes, with any of its keywords."""
        given = PixelLabeler() if self.labeler is None else self.labeler
        if not isinstance(given, PixelLabeler | SequenceLabeler):
            raise InputError(f"labeler must be a PixelLabeler or a SequenceLabeler, not {given!r}.")
        weight = None if is_auto(self.weight) else number("weight", self.weight, 0, LARGEST_WEIGHT)
        labeler = clone(given)
        labeler.set_params(stages=1, classifier=as_list(labeler.classifier)[0])
        labeler.fit(X, y, groups, **options)
        if weight is None:
            weight = best_weight(labeler, X, y, groups, **options)
        self.weight_, self.labeler_ = weight, labeler.set_params(graph_cut=weight)
        return self

    def predict(self, X: Any, **options: Any) -> Any:
        """Return the labels after the cut, as the labeler's own ``predict`` arranges them."""
        return self._fitted().predict(X, **options)

    def predict_proba(self, X: Any, **options: Any) -> Any:
        """Return the class probabilities from before the cut."""
        return self._fitted().predict_proba(X, **options)

    def staged_predict(self, X: Any, **options: Any) -> Iterator[Any]:
        """Iterate over the one stage's answer, which is `predict`'s."""
        return iter([self.predict(X, **options)])

    def score(self, X: Any, y: Any, **options: Any) -> float:
        """Return the labeler's own score: mean IoU for pixels, and accuracy for sequences."""
        return self._fitted().score(X, y, **options)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.labeler_


def best_weight(labeler: Any, X: Any, y: Any, groups: Any, **options: Any) -> float:
    """Choose the weight with a trial model: a copy of the labeler, fitted to part of the data."""
    trial = clone(labeler).set_params(folds=2)
    fit = _fit_pixels if isinstance(trial, PixelLabeler) else _fit_sequences
    held_out_score = fit(trial, X, y, groups, **options)
    scores: dict[float, float] = {}
    for weight in _WEIGHTS:
        trial.set_params(graph_cut=weight)
        scores[weight] = held_out_score()
        if scores[weight] < max(scores.values()):
            break
    return max(scores, key=scores.__getitem__)


def _fit_sequences(trial: Any, X: Any, y: Any, groups: Any, **options: Any) -> Callable[[], float]:
    """Fit the trial model to half of the labels. Return a function that scores it on the rest."""
    rows = Rows.of(X)
    order, labels = rows.arranged(trial.sequence, trial.order).order, labels_of_rows(rows, y)
    codes = encoded_labels(labels[order], trial.ignore_label)[0]
    labeled = codes != UNLABELED
    units = row_units(rows, trial.sequence, groups, order, labeled)
    held = deal_folds(units, labeled, 2, seed_of(trial.random_state)) == 1
    if np.ptp(codes[labeled & ~held]) == 0:
        held = later_halves(codes, labeled)
    held = held[np.argsort(order)]
    trial.fit(X, rows.as_given(np.ma.array(labels, mask=held)), groups, **options)
    return partial(trial.score, X, rows.as_given(np.ma.array(labels, mask=~held)))


def _fit_pixels(trial: Any, X: Any, y: Any, groups: Any, **options: Any) -> Callable[[], float]:
    """Like `_fit_sequences`. To be quick, it learns from few pixels, and is scored on crops."""
    images, masks = rasters(X, "image"), rasters(y, "mask")
    classes = [set(_class_counts(mask.read(), trial.ignore_label)) for mask in masks]
    labeled = np.array([len(each) > 0 for each in classes])
    units = np.arange(len(masks)) if groups is None else pd.factorize(pd.Series(groups))[0]
    seed = seed_of(trial.random_state)
    held = deal_folds(units, labeled, 2, seed) == 1
    training, testing = np.flatnonzero(labeled & ~held), np.flatnonzero(labeled & held)
    test_masks = list(masks)
    if len(testing) == 0 or len(set().union(*(classes[index] for index in training))) < 2:
        # Whole images can't be spared, so half of each one's labels are held out.
        training = testing = np.flatnonzero(labeled)
        for index in training:
            masks[index], test_masks[index] = _halves(masks[index], trial.ignore_label)

    # Any parts are left out, since they would give away the labels that are held out.
    data = {"X": images, "y": masks}
    for name in "sample_weight", "maps":
        if options.get(name) is not None:
            data[name] = list(options[name]) if isinstance(X, list | tuple) else [options[name]]
    layout = {name: options[name] for name in ("axes", "spacing") if options.get(name) is not None}
    trial.set_params(max_samples=_MOST_SAMPLES, **layout)
    trial.fit(**{name: [each[index] for index in training] for name, each in data.items()})

    crops, size = defaultdict(list), 0
    for index in np.random.default_rng(seed).permutation(testing):
        mask = test_masks[index]
        box = _crop_box(mask, trial.ignore_label)
        size += prod(side.stop - side.start for side in box)
        if size > _MOST_SCORED:
            break
        crops["X"].append(_cropped(images[index], trial.axes, mask, box))
        crops["y"].append(_cropped(mask, None, mask, box))
        if "maps" in data:
            maps = as_raster(data["maps"][index], f"maps {index}")
            crops["maps"].append(_cropped(maps, None, mask, box))
    return partial(trial.score, **crops)


def _class_counts(array: Any, ignore_label: Any, place: Shape = ()) -> dict[Any, NDArray]:
    """Count each class in each slice of ``array[place]`` along its first axis, a tile at a time."""
    shape, fixed = array.shape[len(place) :], [slice(at, at + 1) for at in place]
    counts: dict[Any, NDArray] = defaultdict(partial(np.zeros, shape[0], int))
    for box in tiles(three_axes(shape)):
        sides = box[-len(shape) :]
        labels = array[*fixed, *sides]
        labeled = is_labeled(labels, ignore_label)
        found, along = np.asarray(labels)[labeled], labeled.nonzero()[len(place)] + sides[0].start
        for label in np.unique(found).tolist():
            counts[label] += np.bincount(along[found == label], minlength=shape[0])
    return counts


@dataclass(frozen=True)
class _HalfMask:
    """A view of a mask that hides the later half of each class, or with ``later`` the earlier.

    ``middles`` has the flat index of the last pixel in each class's earlier half.
    """

    array: Any
    shape: Shape
    middles: dict[Any, Any]
    later: bool

    def __getitem__(self, box: Box) -> NDArray:
        given = self.array[box]
        labels, shown = np.asarray(given), np.zeros(given.shape, bool)
        sides = [np.arange(*side.indices(n)) for side, n in zip(box, self.shape, strict=True)]
        places = np.ravel_multi_index(np.ix_(*sides), self.shape)
        for label, middle in self.middles.items():
            shown |= (labels == label) & ((places > middle) == self.later)
        return np.ma.array(labels, mask=~(shown & is_labeled(given, None)))


def _halves(mask: Raster, ignore_label: Any) -> tuple[Raster, Raster]:
    """Return a mask of each class's earlier half, and one of its later half."""
    array, middles = mask.read(), {}
    for label, profile in _class_counts(array, ignore_label).items():
        rank, place = (profile.sum() - 1) // 2, list[int]()
        while len(place) < len(mask.shape):  # the slice with that pixel, an axis at a time
            counts = _class_counts(array, ignore_label, tuple(place))[label] if place else profile
            place.append(int(np.searchsorted(counts.cumsum(), rank, "right")))
            rank -= counts[: place[-1]].sum()
        middles[label] = np.ravel_multi_index(place, mask.shape)

    def half(later: bool) -> Raster:
        return replace(mask, read=lambda: _HalfMask(mask.read(), mask.shape, middles, later))

    return half(False), half(True)


def _crop_box(mask: Raster, ignore_label: Any) -> Box:
    """Return the whole mask or, if a graph cut of that would be slow, a box around some labels."""
    shape = np.array(mask.shape)
    sides = shape.copy()
    while sides.prod() > _MOST_SCORED // 2:
        sides[sides.argmax()] = sides.max() * 0.9
    array, center = mask.read(), list[int]()
    for _ in shape:  # the middle one of the slices with labels, an axis at a time
        filled = np.flatnonzero(sum(_class_counts(array, ignore_label, tuple(center)).values()))
        center.append(int(filled[len(filled) // 2]) if len(filled) else 0)
    starts = (center - sides // 2).clip(0, shape - sides)
    return tuple(map(slice, starts.tolist(), (starts + sides).tolist()))


def _cropped(image: Raster, axes: str | None, mask: Raster, box: Box) -> Raster:
    letters, spatial = axes_from_mask(image, mask, axes).letters, iter(box)
    index = tuple(slice(None) if letter == "C" else next(spatial) for letter in letters)
    crop = image.read()[index].copy()
    return replace(image, shape=crop.shape, read=lambda: crop, axes=letters)


def later_halves(labels: NDArray, labeled: NDArray) -> NDArray:
    """Mark the later half of each class's samples, which leaves some of every class."""
    held = np.zeros(labels.shape, bool)
    for label in np.unique(labels[labeled]):
        places = np.flatnonzero(labeled & (labels == label))
        held.flat[places[(len(places) + 1) // 2 :]] = True
    return held


@dataclass(eq=False, repr=False)
class Watershed(BaseEstimator):
    """Takes the foreground from a ``labeler`` of pixels, or else from Otsu's threshold.

    The training masks give the objects' size, the channel that shows them and whether they are
    dark, and choose the settings. Each image must fit in memory.
    """

    labeler: Any = None
    ignore_label: int | None = None
    axes: str | None = None
    spacing: Sequence[float] | None = None

    def fit(self, X: Any, y: Any) -> Self:
        images = rasters(X, "image")
        masks = one_per_image(images, y)
        scenes = training_scenes(images, masks, self.axes, self.spacing, resample=False)
        truths = [object_numbers(m.read()[...], self.ignore_label, m.name) for m in masks]
        if self.labeler is not None:
            inside = [np.ma.array(n > 0, np.uint8, mask=~known) for n, known in truths]
            self.labeler_ = clone(self.labeler).fit(images, inside)
        cases = [
            (scene, _on_lattice(scene, numbers), _on_lattice(scene, known))
            for scene, (numbers, known) in zip(scenes, truths, strict=True)
        ]
        sizes = [radii(numbers, scene.geometry) for scene, numbers, _ in cases]
        self.schema_, self.radius_ = scenes[0].schema, float(np.median(np.concatenate(sizes)))
        cases = cases[:: ceil(len(cases) / _TUNING_IMAGES)]
        if self.labeler is None:
            contrasts = np.sum([_contrasts(*case) for case in cases], axis=0)
            is_clearest = np.abs(contrasts) == np.abs(contrasts).max()
            self.weights_ = np.where(is_clearest, np.sign(contrasts), 0)
        scores = {setting: ObjectScores() for setting in _SETTINGS}
        for scene, numbers, known in cases:
            foreground = self._foreground(scene)
            for setting, each in scores.items():
                each.add(numbers, self._split(foreground, scene.geometry, *setting), known)
        self.setting_ = max(scores, key=lambda setting: scores[setting].score())
        return self

    def predict(self, image: Any) -> NDArray:
        (scene,) = scenes_to_label(rasters(image, "image"), self.schema_, None, None)
        numbers = self._split(self._foreground(scene), scene.geometry, *self.setting_)
        return scene.axes.restore(numbers[..., None])[..., 0]

    def _foreground(self, scene: ImageScene) -> NDArray:
        if self.labeler is not None:
            return _on_lattice(scene, self.labeler_.predict(scene.source.raster)) == 1
        signal = np.tensordot(self.weights_, _channels(scene), 1)
        signal = ndimage.gaussian_filter(signal, scene.geometry.samples(1))
        return signal > threshold_otsu(signal.ravel())

    def _split(self, inside: NDArray, geometry: Geometry, apart: float, least: float) -> NDArray:
        depth = ndimage.gaussian_filter(distances(inside, geometry), geometry.samples(1))
        near = [2 * round(each) + 1 for each in geometry.samples(max(apart * self.radius_, 1))]
        peaks = inside & (depth == ndimage.maximum_filter(depth, near))
        numbers = watershed(-depth, connected_components(peaks), mask=inside)
        is_kept = np.append(False, radii(numbers, geometry) >= least * self.radius_)
        return numbers * is_kept[numbers]


def _on_lattice(scene: ImageScene, mask: NDArray) -> NDArray:
    return scene.axes.of_mask().read(mask, whole(scene.shape))[0]


def _channels(scene: ImageScene) -> NDArray:
    """Return the image (n_channels, z, y, x), with its median where it has no data."""
    values = scene.axes.read(scene.source.raster.read(), whole(scene.shape))
    values = np.ma.masked_invalid(values.astype(np.float32))
    return values.filled(np.ma.median(values) if values.count() else 0)


def _contrasts(scene: ImageScene, numbers: NDArray, known: NDArray) -> NDArray:
    """Return how each channel goes with the objects, as a correlation times their spread."""
    values, inside = _channels(scene)[:, known], numbers[known] > 0
    if not inside.any():
        return np.zeros(len(values))
    return values @ (inside - inside.mean()) / (values.std(axis=1) + 1e-12) / len(inside)
