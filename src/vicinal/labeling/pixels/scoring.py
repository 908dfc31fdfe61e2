"""Scoring and cross-validating models of pixels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from vicinal.baselines import GraphCut
from vicinal.baselines.images import Watershed, best_weight
from vicinal.errors import InputError
from vicinal.evaluation.assessment import Assessment, checked_names, stages_of
from vicinal.evaluation.pixel_assessment import PixelAssessor, stored_stages
from vicinal.evaluation.problem import (
    BASE,
    LabelingProblem,
    Problem,
    Stopwatch,
    base_classifier,
    published_stacks,
)
from vicinal.labeling import PixelLabeler, influences
from vicinal.labeling.pixels.labeler import ImageLabeler
from vicinal.labeling.pixels.scenes import are_by_pixel, one_each, one_per_image, rasters
from vicinal.labeling.pixels.schema import axes_from_mask
from vicinal.lattice.raster import Raster
from vicinal.metrics import Confusion
from vicinal.progress import report

_EXPLAINED = 3  # images that show what mattered


class ImageProblem(Problem):
    """A case is an image."""

    def __init__(self, X: Any, y: Any, groups: Any, names: Sequence[Any] | None) -> None:
        self._images, self._masks, self._names = named_images(X, y, names)
        if are_by_pixel(groups):
            raise InputError("compare holds out whole images. Give one group per image.")
        groups = None if groups is None else one_each("groups", groups, X)
        super().__init__("image", self._names, [1] * len(self._images), groups)

    def _fit(self, model: Any, cases: NDArray, **options: Any) -> None:
        images, masks, groups = self._taken(cases)
        if groups is not None and has_fit_parameter(model, "groups"):
            options["groups"] = groups
        X, y = ([as_taken_by(model, raster) for raster in each] for each in (images, masks))
        model.fit(X, y, **options)

    def _taken(self, cases: NDArray) -> tuple[list[Raster], list[Raster], list[int] | None]:
        groups = self.unit_of[cases].tolist() if self.unit == "group" else None
        return [self._images[i] for i in cases], [self._masks[i] for i in cases], groups


def named_images(
    X: Any, y: Any, names: Sequence[Any] | None
) -> tuple[list[Raster], list[Raster], list[str]]:
    images = rasters(X, "image")
    masks = one_per_image(images, y)
    return images, masks, checked_names(names, [image.name for image in images], "image")


def opened(image: Raster) -> Raster:
    """A format that is read whole is then read once, for its labels and its picture."""
    array = image.read()
    return replace(image, read=lambda: array)


def as_taken_by(model: Any, raster: Raster) -> Any:
    """A user's own estimator gets arrays; ours read them when they need them."""
    return raster if isinstance(model, ImageLabeler | GraphCut | Watershed) else raster.read()


class PixelProblem(ImageProblem, LabelingProblem):
    """``parts`` go to every labeler that has a later stage to use them."""

    takes_parts = True

    def __init__(
        self,
        model: PixelLabeler,
        X: Any,
        y: Any,
        groups: Any,
        names: Sequence[Any] | None,
        parts: Any = None,
    ) -> None:
        self._model, self._assessor = model, partial(PixelAssessor, model.ignore_label)
        super().__init__(X, y, groups, names)
        self._parts = None if parts is None else one_each("parts", parts, X)
        self._base = base_classifier(model)
        self._graph_cut = GraphCut(self._base)
        self._base_fits: dict[bytes, tuple[PixelLabeler, float]] = {}

    @staticmethod
    def assess(
        model: Any, X: Any, y: Any, names: Any, explained: bool, maps: Any = None
    ) -> Assessment:
        images, masks, names = named_images(X, y, names)
        assessor = PixelAssessor(model.ignore_label)
        maps = None if maps is None else one_per_image(images, maps, "map array")
        for index, image in enumerate(map(opened, images)):
            report("Scoring images", index, len(images))
            with stored_stages(model, image, maps and maps[index]) as answer:
                assessor.add(names[index], image, masks[index], model.classes_, *answer)
        report("Scoring images", len(images), len(images))
        if not explained:
            return assessor.result()
        first = images[:_EXPLAINED]
        return assessor.result(influences(model, first, maps=maps and maps[:_EXPLAINED]))

    def methods(self) -> dict[str, Any]:
        return {BASE: self._base, "graph cut": self._graph_cut, **published_stacks(self._model)}

    def _fitted(self, method: Any, cases: NDArray, stopwatch: Stopwatch) -> Any:
        """The graph cut would repeat the base classifier's fit, so they share it and both pay."""
        if method is not self._base and method is not self._graph_cut:
            return super()._fitted(method, cases, stopwatch)
        if cases.tobytes() not in self._base_fits:
            own = Stopwatch()
            self._base_fits[cases.tobytes()] = super()._fitted(self._base, cases, own), own.seconds
        base, seconds = self._base_fits[cases.tobytes()]
        stopwatch.seconds += seconds
        if method is self._base:
            return base
        with stopwatch.running():
            return copy(base).set_params(graph_cut=best_weight(base, *self._taken(cases), {}))

    def _fit(self, model: Any, cases: NDArray, **options: Any) -> None:
        if self._parts is not None and isinstance(model, PixelLabeler) and model.stages != 1:
            options["parts"] = [self._parts[case] for case in cases]
        super()._fit(model, cases, **options)

    def _count(
        self, model: Any, cases: NDArray, assessor: PixelAssessor, stopwatch: Stopwatch
    ) -> Iterator[Confusion]:
        labeler = model.labeler_ if type(model) is GraphCut else model
        for case in cases:
            image, mask = opened(self._images[case]), self._masks[case]
            with ExitStack() as stored:
                with stopwatch.running():
                    if type(labeler) is PixelLabeler:  # a subclass may predict in its own way
                        answer = stored.enter_context(stored_stages(labeler, image))
                    else:
                        axes = axes_from_mask(image, mask, self._model.axes)
                        answer = axes, stages_of(model, as_taken_by(model, image))
                yield assessor.add(self._names[case], image, mask, model.classes_, *answer)

    def _influences(self, model: Any, cases: NDArray) -> list[dict[str, float]]:
        return influences(model, [self._images[case] for case in cases[:_EXPLAINED]])
