"""Scores labels of pixels, a tile at a time, so that images may be of any size."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from math import ceil
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vicinal.atomic import scratch_folder
from vicinal.baselines.images import GraphCut, Watershed, best_weight
from vicinal.errors import InputError
from vicinal.evaluation.scorer import (
    BASE,
    ConfusionByStage,
    FoldModels,
    Scorer,
    Scores,
    Stopwatch,
    base_classifier,
    checked_names,
    confusion_details,
    published_stacks,
    stages_of,
)
from vicinal.labeling import PixelLabeler, influences
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.objects.matching import LONGEST_SIDE
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.predictor import SceneCache
from vicinal.labeling.pixels.scenes import are_by_pixel, one_each, one_per_image, rasters
from vicinal.labeling.pixels.schema import axes_from_mask
from vicinal.lattice.axes import Axes
from vicinal.lattice.geometry import Box, Shape, tiles
from vicinal.lattice.raster import Raster
from vicinal.metrics.confusion import Confusion, pooled
from vicinal.progress import report
from vicinal.stack.predict import EVERY_STAGE, LABELS, Prediction
from vicinal.stack.scene import is_labeled

_EXPLAINED = 3  # images on which the influences are measured


class ImageScorer(Scorer):
    """What the scorers of pixels and of objects share. A case is an image."""

    _labeler: ClassVar[type]
    _scores_every_stage: ClassVar[bool]

    def __init__(self, model: Any, X: Any, y: Any, groups: Any, names: Any) -> None:
        self._images = rasters(X, "image")
        self._masks = one_per_image(self._images, y)
        names = checked_names(names, [image.name for image in self._images], "image")
        self._maps: list[Any] | None = None
        if are_by_pixel(groups):
            raise InputError("compare holds out whole images. Give one group per image.")
        groups = None if groups is None else one_each("groups", groups, X)
        super().__init__(model, "image", names, groups)

    def _training_data(self, model: Any, cases: NDArray) -> tuple[Any, Any, Any]:
        images = [_as_taken_by(model, self._images[case]) for case in cases]
        masks = [_as_taken_by(model, self._masks[case]) for case in cases]
        return images, masks, self.unit_of[cases].tolist() if self.unit == "group" else None

    def _score_own_model(self) -> Scores:
        """Score the model, which is fitted already, on all images, and report the progress."""

        def image_by_image() -> FoldModels:
            for case in range(len(self.names)):
                report("Scoring images", case, len(self.names))
                yield self.model, np.array([case])
            report("Scoring images", len(self.names), len(self.names))

        return self.score(image_by_image(), Stopwatch(), explain=False)[0]

    @contextmanager
    def _predicted(
        self, model: Any, case: int, stopwatch: Stopwatch
    ) -> Iterator[tuple[Raster, Raster, Axes, Prediction[Any]]]:
        """Yield an image, its mask, its axes and its labels, which may be on disk."""
        # A format that is read whole is then read once, for both its labels and its picture.
        array = self._images[case].read()
        image, mask = replace(self._images[case], read=lambda: array), self._masks[case]
        labeler = model.labeler_ if type(model) is GraphCut else model
        with ExitStack() as stack:
            with stopwatch.running():
                # Among the rivals, a subclass of the labeler may predict in its own way.
                if model is self.model or type(labeler) is self._labeler:
                    # The model's own cache would keep planes whose files go with the folder.
                    predictor = replace(predictor_of(labeler), cache=SceneCache())
                    scenes = predictor.scenes(image, maps=self._maps and self._maps[case])
                    folder = stack.enter_context(scratch_folder())
                    work = stack.enter_context(predictor.workspace(folder))
                    outputs = EVERY_STAGE if self._scores_every_stage else LABELS
                    axes = scenes[0].axes.native
                    (answer,) = predictor.answers(scenes, work, outputs)
                else:
                    axes = axes_from_mask(image, mask, self.model.axes)
                    if self._scores_every_stage:
                        stages = stages_of(model, _as_taken_by(model, image))
                    else:
                        stages = [np.asarray(model.predict(_as_taken_by(model, image)))]
                    answer = Prediction(stages, None)
            if answer.labels.shape != mask.shape:
                raise InputError(
                    f"{mask.name} has the size {mask.shape}, but {image.name} has "
                    f"{answer.labels.shape}. Give each image a mask of its own size."
                )
            yield image, mask, axes, answer


class PixelScorer(ImageScorer):
    """Scores by mean IoU. Any ``parts`` go to every labeler that has a later stage to use them."""

    _labeler = PixelLabeler
    _scores_every_stage = True

    def __init__(
        self, model: Any, X: Any, y: Any, groups: Any, names: Any, parts: Any = None
    ) -> None:
        super().__init__(model, X, y, groups, names)
        self._parts = None if parts is None else one_each("parts", parts, X)
        self._base_fits: dict[bytes, tuple[PixelLabeler, float]] = {}

    @classmethod
    def evaluate(
        cls,
        model: Any,
        X: Any,
        y: Any,
        names: Any = None,
        *,
        explain: bool = False,
        maps: Any = None,
    ) -> tuple[Scores, dict[str, Any]]:
        """Score a fitted labeler. Pixels that are unlabeled or have no data don't count."""
        scorer = cls(model, X, y, None, names)
        if maps is not None:
            maps = scorer._maps = one_per_image(scorer._images, maps, "map array")
        scores = scorer._score_own_model()
        if explain:
            first = scorer._images[:_EXPLAINED]
            scores.influences = influences(model, first, maps=maps and maps[:_EXPLAINED])
        return scores, scores.summary(
            **confusion_details(scores, model, len(scorer.names)),
            training_share=model._training_share(X, y),
            iou=scores.by_class["IoU"].rename(index=str).to_dict(),
        )

    def rivals(self) -> dict[str, Any]:
        return {BASE: self._base, "graph cut": GraphCut(self._base), **published_stacks(self.model)}

    def fit(self, method: Any, cases: NDArray, stopwatch: Stopwatch) -> Any:
        """The graph cut would repeat the base classifier's fit, so they share it and both pay."""
        labeler = method.labeler if type(method) is GraphCut else method
        if labeler is not self._base:
            return super().fit(method, cases, stopwatch)
        if cases.tobytes() not in self._base_fits:
            own = Stopwatch()
            self._base_fits[cases.tobytes()] = super().fit(self._base, cases, own), own.seconds
        base, seconds = self._base_fits[cases.tobytes()]
        stopwatch.seconds += seconds
        if method is self._base:
            return base
        with stopwatch.running():
            weight = best_weight(base, *self._training_data(base, cases))
            return copy(base).set_params(graph_cut=weight)

    def score(
        self, models: FoldModels, stopwatch: Stopwatch, explain: bool
    ) -> tuple[Scores, list[Any]]:
        totals, counts = ConfusionByStage("pixels", "mean IoU", Confusion.mean_iou), []
        for model, cases in models:
            for case in cases:
                with self._predicted(model, case, stopwatch) as (image, mask, axes, answer):
                    stages, ignored = answer.by_stage, self.model.ignore_label
                    counted = count_pixels(image, mask, axes, stages, model.classes_, ignored)
                counts.append(totals.add(self.names[case], *counted))
        scores = totals.result()
        if explain:  # with the last fold's model
            scores.influences = influences(model, [self._images[i] for i in cases[:_EXPLAINED]])
        return scores, counts

    def pooled_score(self, counts: list[Confusion]) -> float:
        return pooled(counts).mean_iou()

    @cached_property
    def _base(self) -> PixelLabeler:
        return base_classifier(self.model)

    def _fit_options(self, model: Any, cases: NDArray) -> dict[str, Any]:
        if self._parts is not None and isinstance(model, PixelLabeler) and model.stages != 1:
            return {"parts": [self._parts[case] for case in cases]}
        return {}


def count_pixels(
    image: Raster, mask: Raster, axes: Axes, stages: list[Any], classes: Any, ignore_label: Any
) -> tuple[list[Confusion], list[NDArray]]:
    """Count each stage's labels, of which any that isn't one of the ``classes`` means no data.

    Also return the arrays of a `Case`: the slice with the most errors, made small.
    """
    read, labels = axes.of_mask().read, mask.read()

    def compared(box: Box) -> tuple[NDArray, NDArray, NDArray]:
        truth, final = read(labels, box), read(stages[-1], box)
        scored = is_labeled(truth, ignore_label) & np.isin(final, classes)
        return whole_numbers(np.asarray(truth), scored, mask.name), final, scored

    confusions = [Confusion() for _ in stages]
    n_scored, n_wrong = np.zeros((2, axes.lattice[0]), np.int64)
    for box in tiles(axes.lattice):
        truth, final, scored = compared(box)
        n_scored[box[0]] += scored.sum(axis=(0, 2, 3))
        n_wrong[box[0]] += (scored & (truth != final)).sum(axis=(0, 2, 3))
        for confusion, stage in zip(confusions, stages, strict=True):
            confusion.add(truth[scored], read(stage, box)[scored])
    if not n_scored.any():
        return confusions, []
    worst, read_image = int(np.lexsort([n_scored, n_wrong])[-1]), partial(axes.read, image.read())
    *maps, picture = _thinned(
        lambda box: (*compared(box), read_image(box)[:3]), axes.lattice, worst
    )
    return confusions, [*(each.data[0] for each in maps), as_bytes(picture)]


def whole_numbers(labels: NDArray, scored: NDArray, name: str) -> NDArray:
    if labels.dtype.kind not in "fO":
        return labels
    labels = np.where(scored, labels, 0).astype(float)
    if (labels != np.round(labels)).any():
        raise InputError(f"{name} has fractional values. Give each class or object a whole number.")
    return labels.astype(np.int64)


def as_bytes(channels: NDArray) -> NDArray:
    """Return three channels or else the first, stretched unless they are color bytes."""
    is_color = len(channels) == 3
    channels = np.moveaxis(channels, 0, -1) if is_color else channels[0]
    if is_color and channels.dtype == np.uint8:
        return np.array(channels)
    values = np.ma.masked_invalid(channels.astype(float))
    low, high = np.quantile(values.compressed(), [0.005, 0.995]) if values.count() else (0, 1)
    stretched = (values.filled(low) - low) / (high - low or 1)
    return np.rint(255 * stretched.clip(0, 1)).astype(np.uint8)


def _thinned(read: Callable[[Box], Sequence[NDArray]], shape: Shape, z: int) -> list[Any]:
    """Return every so many pixels (n, y, x) of the slice ``z``, for each array that is ``read``."""
    step = ceil(max(shape[1:]) / LONGEST_SIDE)
    sides = [ceil(side / step) for side in shape[1:]]
    small: list[Any] = []
    for _, y, x in tiles((1, *shape[1:])):
        pieces = read((slice(z, z + 1), y, x))
        small = small or [np.ma.zeros((len(piece), *sides), piece.dtype) for piece in pieces]
        place = [slice(ceil(side.start / step), ceil(side.stop / step)) for side in (y, x)]
        for whole, piece in zip(small, pieces, strict=True):
            whole[:, *place] = piece[:, 0, -y.start % step :: step, -x.start % step :: step]
    return small


def _as_taken_by(model: Any, raster: Raster) -> Any:
    """A user's own estimator gets arrays; ours read them when they need them."""
    return raster if isinstance(model, ImageLabeler | GraphCut | Watershed) else raster.read()
