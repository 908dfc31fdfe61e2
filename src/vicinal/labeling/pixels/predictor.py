"""The predictor for images: arrays and files in, and stored arrays in their axes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.labeling.pixels.drift import warn_of_drift
from vicinal.labeling.pixels.image_sets import add_maps, rasters, scenes_to_label
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.scene_cache import SceneCache
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.labeling.predictor import Answer, Predictor, Wanted
from vicinal.labeling.stack.scene import each_scene
from vicinal.lattice.axes import InImageOrder
from vicinal.lattice.fields import Cropped, Field, Local, stored
from vicinal.lattice.geometry import Box
from vicinal.lattice.workspace import Workspace, single_threaded_libraries


@dataclass(frozen=True, eq=False)
class ImagePredictor(Predictor):
    """If the user ``has_shifted`` it, an image of another size is no reason to warn."""

    schema: ImageSchema
    nodata_label: int
    has_shifted: bool
    cache: SceneCache

    @property
    def label_type(self) -> np.dtype[Any]:
        """The type to promise for labels that are yet to be computed."""
        return self.classes.dtype

    @property
    def labels_with_nodata(self) -> NDArray:
        """The classes and the label for no data, in the classes' type if that can hold it."""
        nodata = np.array([self.nodata_label], np.min_scalar_type(self.nodata_label))
        own = self.classes.dtype
        fits = own.kind != "b" and np.iinfo(own).min <= nodata[0] <= np.iinfo(own).max
        return np.concatenate([self.classes, nodata.astype(own) if fits else nodata])

    def scenes(
        self, X: Any, axes: str | None = None, spacing: Any = None, maps: Any = None
    ) -> list[ImageScene]:
        """Check that an image, or each of a list, suits the model. Nothing is read yet."""
        scenes = scenes_to_label(rasters(X, "image"), self.schema, axes, spacing)
        add_maps(scenes, maps, self.stack.given_maps)
        return scenes

    def have_gaps(self, scenes: Sequence[ImageScene], work: Workspace) -> bool:
        def has_gaps(index: int) -> bool:
            return scenes[index].nodata(work) is not None

        return any(each_scene(has_gaps, scenes, work, scoped=True))

    def answers(
        self, scenes: Sequence[ImageScene], work: Workspace, wanted: Wanted
    ) -> list[Answer[InImageOrder]]:
        """Label the scenes into the workspace's folder or, if it has none, into memory."""
        with self.cache.reusing(scenes[0], work, hold=False) as first:
            answers = self.run([first, *scenes[1:]], work, wanted)
        return [
            answer.map(
                *(partial(InImageOrder, axes=scene.axes, with_planes=b) for b in (False, True))
            )
            for scene, answer in zip(scenes, answers, strict=True)
        ]

    def predict(self, scenes: Sequence[ImageScene], wanted: Wanted) -> list[Answer[NDArray]]:
        with self.workspace() as work:
            answers = self.answers(scenes, work, wanted)
        return [
            answer.map(lambda labels: np.ascontiguousarray(labels[...]), lambda each: each[...])
            for answer in answers
        ]

    def labels_in(self, scene: ImageScene, box: Box) -> NDArray:
        """Return the whole image's labels in a box of its lattice, and compute no more."""
        starts_threads = any(stage.mapper.starts_threads for stage in self.stack.stages)
        with self.workspace() as work, single_threaded_libraries(starts_threads):
            work.on_demand = True
            *_, maps = self.shifting.run(self.stack, scene, work, "")
            labels = Cropped(self._labels(maps, scene, work, "labels", ""), box)
            part = stored(labels, work, "labels", "Labeling the visible area")
        return InImageOrder(part, scene.axes, with_planes=False)[
            tuple(slice(length) for length in scene.axes.in_image_order(part.shape))
        ]

    def _answer(self, scene: Any, work: Workspace, wanted: Wanted, task: str) -> Answer[Field]:
        scene.view(work)
        warn_of_drift(scene, self.has_shifted)
        return super()._answer(scene, work, wanted, task)

    def _labels(self, maps: Field, scene: Any, work: Workspace, name: str, task: str) -> Field:
        values = self.labels_with_nodata if scene.has_gaps else self.classes
        codes = super()._labels(maps, scene, work, name, task)
        return Local(partial(np.take, values), [codes], 1, dtype=values.dtype)
