"""The predictor for images: arrays and files in, and stored arrays in their axes out."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from vicinal.familiarity.findings import refuse_if_mostly, warn_of
from vicinal.labeling.pixels.familiarity import image_finding
from vicinal.labeling.pixels.image_sets import add_maps, rasters, scenes_to_label
from vicinal.labeling.pixels.images import ImageScene
from vicinal.labeling.pixels.piles import Pile, can_pile, piles
from vicinal.labeling.pixels.scene_cache import SceneCache
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.labeling.predictor import Answer, Predictor, Wanted
from vicinal.labeling.stack.scene import each_scene, visiting
from vicinal.lattice.axes import InImageOrder
from vicinal.lattice.fields import Cropped, Field, Given, Local, stored
from vicinal.lattice.geometry import Box, whole
from vicinal.lattice.workspace import Workspace, single_threaded_libraries


@dataclass(frozen=True, eq=False)
class ImagePredictor(Predictor):
    """It ``warns`` of unfamiliar images, unless its caller does that."""

    schema: ImageSchema
    nodata_label: int
    cache: SceneCache
    warns: bool = field(default=True, kw_only=True)

    zones: ClassVar[Sequence[str]] = ()  # the names of the classes, where those make objects

    def label_type(self, may_have_gaps: bool) -> np.dtype[Any]:
        """The type to promise for labels that are yet to be computed."""
        return (self.labels_with_nodata if may_have_gaps else self.classes).dtype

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
        resample = not self.shifting.states_size
        images = rasters(X, "image")
        scenes = scenes_to_label(images, self.schema, axes, spacing, resample, self.refuses)
        add_maps(scenes, maps, self.stack.given_maps)
        return scenes

    def have_gaps(self, scenes: Sequence[ImageScene], work: Workspace) -> bool:
        def has_gaps(index: int) -> bool:
            return scenes[index].nodata(work) is not None

        return any(each_scene(has_gaps, scenes, work, scoped=True))

    def run(self, scenes: Sequence[Any], work: Workspace, wanted: Wanted) -> list[Answer[Field]]:
        is_plain = self.shifting.zooms == (1,) and not wanted.every_stage and work.folder is None
        answers: dict[ImageScene, Answer[Field]] = {}
        if (
            is_plain
            and can_pile(self.stack, self.schema)
            and (groups := piles(scenes, work.threads))
        ):
            with single_threaded_libraries(self.starts_threads):
                for found in work.map(partial(self._of_pile, work, wanted), groups, "Labeling"):
                    answers |= found
        if rest := [scene for scene in scenes if scene not in answers]:
            answers |= dict(zip(rest, super().run(rest, work, wanted), strict=True))
        return [answers[scene] for scene in scenes]

    def _of_pile(
        self, work: Workspace, wanted: Wanted, scenes: Sequence[ImageScene]
    ) -> dict[ImageScene, Answer[Field]]:
        with ExitStack() as stack:
            for scene in scenes:
                stack.enter_context(visiting(scene))
                stack.callback(scene.answers.clear)
            if members := [scene for scene in scenes if scene.nodata(work) is None]:
                *_, maps = self.stack.run(Pile(members), work, "")
                maps.prepare(work)
                values = maps.read(whole(maps.shape))
                for z, scene in enumerate(members):
                    scene.answers[self.stack] = Given(values[:, z : z + 1])
            return {scene: self._answer(scene, work, wanted, "") for scene in scenes}

    def answers(
        self, scenes: Sequence[ImageScene], work: Workspace, wanted: Wanted
    ) -> list[Answer[InImageOrder]]:
        """Label the scenes into the workspace's folder or, if it has none, into memory."""
        with self.cache.reusing(scenes[0], work, hold=False) as first:
            answers = self.run([first, *scenes[1:]], work, wanted)
        if self.warns:
            warn_of(answer.unfamiliar for answer in answers)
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
        with self.workspace() as work, single_threaded_libraries(self.starts_threads):
            work.on_demand = True
            *_, maps = self.shifting.run(self.stack, scene, work, "")
            labels = Cropped(self._labels(maps, scene, work, "labels", ""), box)
            part = stored(labels, work, "labels", "Labeling the visible area")
        return InImageOrder(part, scene.axes, with_planes=False)[
            tuple(slice(length) for length in scene.axes.in_image_order(part.shape))
        ]

    def _answer(self, scene: Any, work: Workspace, wanted: Wanted, task: str) -> Answer[Field]:
        scene.view(work)
        finding = image_finding(self.ranges, scene, work)
        if self.refuses:
            refuse_if_mostly(finding)
        return replace(super()._answer(scene, work, wanted, task), unfamiliar=finding)

    def _labels(self, maps: Field, scene: Any, work: Workspace, name: str, task: str) -> Field:
        values = self.labels_with_nodata if scene.has_gaps else self.classes
        codes = super()._labels(maps, scene, work, name, task)
        return Local(partial(np.take, values), [codes], 1, dtype=values.dtype)
