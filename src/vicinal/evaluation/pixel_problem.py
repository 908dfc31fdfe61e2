"""Images and their masks, for scoring and cross-validation."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial
from typing import Any

from numpy.typing import NDArray

from vicinal.baselines import GraphCut
from vicinal.baselines.graph_cut import best_weight
from vicinal.evaluation.assessment import Assessment, stages_of
from vicinal.evaluation.image_problem import ImageProblem, as_taken_by, named_images, opened
from vicinal.evaluation.pixel_assessment import PixelAssessor, stored_stages
from vicinal.evaluation.problem import LabelingProblem
from vicinal.evaluation.rivals import BASE, base_classifier, published_stacks
from vicinal.evaluation.stopwatch import Stopwatch
from vicinal.labeling import PixelLabeler, influences
from vicinal.labeling.pixels.image_sets import one_each, one_per_image
from vicinal.labeling.pixels.schema import axes_from_mask
from vicinal.metrics import Confusion
from vicinal.progress import report

_EXPLAINED = 3  # images that show what mattered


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
