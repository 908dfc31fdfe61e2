"""What the problems of pixels and of objects share: images, each with its mask."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import has_fit_parameter

from vicinal.baselines import GraphCut
from vicinal.baselines.watershed import Watershed
from vicinal.errors import InputError
from vicinal.evaluation.assessment import checked_names
from vicinal.evaluation.problem import Problem
from vicinal.labeling.pixels.image_labeler import ImageLabeler
from vicinal.labeling.pixels.image_sets import are_by_pixel, one_each, one_per_image, rasters
from vicinal.lattice.raster import Raster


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
