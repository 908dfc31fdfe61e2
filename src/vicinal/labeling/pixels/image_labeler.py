"""What the estimators for pixels and for objects share."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from sklearn.utils import Tags

from vicinal.errors import InputError
from vicinal.familiarity.fingerprints import Fingerprints
from vicinal.labeling.labeler import Labeler
from vicinal.labeling.model import predictor_of
from vicinal.labeling.pixels.budget import shared_out
from vicinal.labeling.pixels.familiarity import image_ranges, labeled_hashes
from vicinal.labeling.pixels.image_sets import (
    one_per_image,
    rasters,
    scenes_to_label,
    training_scenes,
)
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.lazy import lazy_answer
from vicinal.labeling.pixels.model import ImageModel, P
from vicinal.labeling.predictor import Wanted
from vicinal.lattice.copying import is_dask
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.runtime import threads_of
from vicinal.settings import as_list

_USUAL_CLASSES = 4  # to plan memory with, before the masks are read


class ImageLabeler(Labeler[P], ImageModel[P]):
    """A labeler of 2-D and 3-D images."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.target_tags.required = True
        return tags

    def _training_scenes(
        self, X: Any, y: Any, axes: str | None, spacing: Any
    ) -> tuple[list[ImageScene], list[Raster]]:
        if not isinstance(self.ignore_label, int | float | np.number | None):
            raise InputError(f"ignore_label must be a number, not {self.ignore_label!r}.")
        images = rasters(X, "image")
        masks, spacing = one_per_image(images, y), self.spacing if spacing is None else spacing
        scenes = training_scenes(images, masks, axes or self.axes, spacing)
        for scene in scenes:  # only crops of a large one are read more than once or twice
            scene.source.is_copied = not scene.is_large
        return scenes, masks

    def _training_workspace(self, scenes: list[ImageScene]) -> AbstractContextManager[Workspace]:
        sizes = _USUAL_CLASSES, scenes[0].schema.channels
        threads = threads_of(self.n_jobs)
        return workspace(*shared_out(self.memory, threads, *sizes, fitting=True, deep=self.deep))

    def _remember(self, scenes: list[ImageScene], masks: list[Raster], work: Workspace) -> None:
        """Keep what tells unfamiliar images, and the training images, from others."""
        self._ranges = image_ranges(scenes, work)
        hashes = labeled_hashes(scenes, masks, self.ignore_label, work)
        self._fingerprints = Fingerprints.learn(hashes)

    def _training_share(self, X: Any, y: Any) -> float:
        if self._fingerprints is None:
            return 0
        images, predictor = rasters(X, "image"), predictor_of(self)
        scenes = scenes_to_label(images, predictor.schema, None, None)
        for scene in scenes:
            scene.source.is_copied = False
        with predictor.workspace() as work:
            hashes = labeled_hashes(scenes, one_per_image(images, y), self.ignore_label, work)
            return self._fingerprints.overlap(hashes)

    def _final(self, X: Any, axes: str | None, spacing: Any, maps: Any, wanted: Wanted) -> Any:
        predictor = predictor_of(self)
        scenes = predictor.scenes(X, axes, spacing, maps)
        if all(map(is_dask, as_list(X))):
            return like(X, [lazy_answer(predictor, each, spacing, wanted) for each in scenes])
        answers = predictor.predict(scenes, wanted)
        return like(X, [each.labels if wanted.labels else each.probabilities for each in answers])


def like(X: Any, by_image: Sequence[Any]) -> Any:
    return list(by_image) if isinstance(X, list | tuple) else by_image[0]
