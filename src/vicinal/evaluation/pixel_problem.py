"""Images and their masks, for cross-validation."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from vicinal.baselines import GraphCut
from vicinal.baselines.graph_cut import best_weight
from vicinal.errors import InputError
from vicinal.evaluation.assessment import IMAGES_FOR_INFLUENCES
from vicinal.evaluation.outcomes import Outcome, Predictor, checked_names, image_outcome
from vicinal.evaluation.problem import LabelingProblem
from vicinal.evaluation.rivals import BASE, base_classifier, published_stacks
from vicinal.evaluation.stopwatch import Stopwatch
from vicinal.labeling import PixelLabeler, influences
from vicinal.labeling.pixels.image_sets import are_by_pixel, one_each, one_per_image, rasters
from vicinal.lattice.raster import Raster


class PixelProblem(LabelingProblem):
    """A case is an image. ``parts`` go to every labeler that has a later stage to use them."""

    kind = "pixels"

    def __init__(
        self,
        model: PixelLabeler,
        X: Any,
        y: Any,
        groups: Any,
        names: Sequence[Any] | None,
        parts: Any,
    ) -> None:
        self._model = model
        self._images = rasters(X, "image")
        self._masks = one_per_image(self._images, y)
        self._names = checked_names(names, [image.name for image in self._images], "image")
        self._parts = None if parts is None else one_each("parts", parts, X)
        if are_by_pixel(groups):
            raise InputError("compare holds out whole images. Give one group per image.")
        groups = None if groups is None else one_each("groups", groups, X)
        super().__init__("image", self._names, [1] * len(self._images), groups)
        self._base = base_classifier(model)
        self._graph_cut = GraphCut(self._base)
        self._base_fits: dict[bytes, tuple[PixelLabeler, float]] = {}

    def methods(self) -> dict[str, Any]:
        return {BASE: self._base, "graph cut": self._graph_cut, **published_stacks(self._model)}

    def fitted(self, method: Any, cases: NDArray) -> tuple[Any, float]:
        """The graph cut would repeat the base classifier's fit, so they share it and both pay."""
        if method is not self._base and method is not self._graph_cut:
            return super().fitted(method, cases)
        if cases.tobytes() not in self._base_fits:
            self._base_fits[cases.tobytes()] = super().fitted(self._base, cases)
        base, seconds = self._base_fits[cases.tobytes()]
        if method is self._base:
            return base, seconds
        stopwatch = Stopwatch()
        with stopwatch.running():
            weight = best_weight(base, *self._taken(cases), {})
        return copy(base).set_params(graph_cut=weight), seconds + stopwatch.seconds

    def _fit(self, model: Any, cases: NDArray) -> None:
        images, masks, groups = self._taken(cases)
        options: dict[str, Any] = {}
        if groups is not None and has_fit_parameter(model, "groups"):
            options["groups"] = groups
        if self._parts is not None and isinstance(model, PixelLabeler) and model.stages != 1:
            options["parts"] = [self._parts[case] for case in cases]
        model.fit([_for(model, x) for x in images], [_for(model, y) for y in masks], **options)

    def _taken(self, cases: NDArray) -> tuple[list[Raster], list[Raster], list[int] | None]:
        groups = self.unit_of[cases].tolist() if self.unit == "group" else None
        return [self._images[i] for i in cases], [self._masks[i] for i in cases], groups

    def outcomes(self, model: Any, cases: NDArray, predict: Predictor) -> Iterator[Outcome]:
        def of_image(image: Raster) -> list[Any]:
            return predict(_for(model, image))

        for case in cases:
            given = self._names[case], self._images[case], self._masks[case]
            yield image_outcome(*given, of_image, model.classes_, self._model.ignore_label)

    def influences(self, model: Any, cases: NDArray) -> list[dict[str, float]]:
        return influences(model, [self._images[case] for case in cases[:IMAGES_FOR_INFLUENCES]])


def _for(model: Any, raster: Raster) -> Any:
    """A user's own estimator gets arrays; ours read them when they need them."""
    return raster if isinstance(model, PixelLabeler | GraphCut) else raster.read()
