"""The predictor for images: arrays and files in, and stored arrays in their axes out."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha1
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.context.base import BuiltInContext
from vicinal.familiarity import Unfamiliarity, refuse_if_mostly, warn_of
from vicinal.features.base import BuiltInFeatures
from vicinal.labeling.pixels.familiarity import image_unfamiliarity
from vicinal.labeling.pixels.scenes import ImageScene, add_maps, rasters, scenes_to_label
from vicinal.labeling.pixels.schema import ImageSchema
from vicinal.lattice import geometry
from vicinal.lattice.axes import InImageOrder
from vicinal.lattice.fields import ArrayField, Cropped, Field, Pointwise, stored
from vicinal.lattice.geometry import Box, whole
from vicinal.lattice.scales import ScaleSpace
from vicinal.lattice.workspace import Workspace, single_threaded_libraries
from vicinal.stack.predict import Outputs, Prediction, Predictor
from vicinal.stack.scene import Scene, ScenePlanes, each_scene, visiting
from vicinal.stack.stages.taps import TapModel

_MOST_VALUES = 2**22


@dataclass(frozen=True, eq=False)
class ImagePredictor(Predictor):
    """It ``warns`` of unfamiliar images, unless its caller does that."""

    schema: ImageSchema
    nodata_label: int
    cache: "SceneCache"
    warns: bool = field(default=True, kw_only=True)

    @property
    def zones(self) -> tuple[str, ...]:
        """The names of the classes, where those make objects."""
        return ()

    @property
    def finds_points(self) -> bool:
        """Whether its objects only mark places, and have no outlines."""
        return False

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

    def answers(
        self, scenes: Sequence[ImageScene], work: Workspace, wanted: Outputs
    ) -> list[Prediction[InImageOrder]]:
        """Label the scenes into the workspace's folder or, if it has none, into memory."""
        found: dict[ImageScene, Prediction[Field]] = {}
        with self.cache.reusing(scenes[0], work, hold=False) as first:
            own = [first, *scenes[1:]]
            if batches := self._batches(own, work, wanted):
                label = partial(self._label_batch, work=work, wanted=wanted)
                with single_threaded_libraries(self.starts_threads):
                    for each in work.map(label, batches, "Labeling"):
                        found |= each
            if rest := [scene for scene in own if scene not in found]:
                found |= zip(rest, self.run(rest, work, wanted), strict=True)
        if self.warns:
            warn_of(found[scene].unfamiliar for scene in own)
        return [
            found[scene].map(
                partial(InImageOrder, axes=scene.axes, with_planes=False),
                partial(InImageOrder, axes=scene.axes, with_planes=True),
            )
            for scene in own
        ]

    def predict(self, scenes: Sequence[ImageScene], wanted: Outputs) -> list[Prediction[NDArray]]:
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
            *_, maps = self.stage_probabilities(scene, work)
            labels = Cropped(self._labels(maps, scene, work, "labels", ""), box)
            part = stored(labels, work, "labels", "Labeling the visible area")
        return InImageOrder(part, scene.axes, with_planes=False)[
            tuple(slice(length) for length in scene.axes.in_image_order(part.shape))
        ]

    def _batches(
        self, scenes: Sequence[ImageScene], work: Workspace, wanted: Outputs
    ) -> list[list[ImageScene]]:
        """Group small scenes of one shape, into up to a tile each, and evenly for the threads."""
        stack, schema = self.stack, self.schema
        is_plain = self.shifting.zooms == (1,) and not wanted.every_stage and work.folder is None
        # A user's own parts take one image, and a model without a guide goes by the whole scene.
        if not (
            is_plain
            and schema.ndim == 2
            and schema.scaling is not None
            and stack.shared.guide is not None
            and not stack.given_maps
            and all(isinstance(stage.model, TapModel) for stage in stack.stages)
            and all(isinstance(each, BuiltInContext) for each in stack.shared.contexts)
            and all(isinstance(each, BuiltInFeatures) for each in schema.features)
        ):
            return []
        alike = defaultdict(list)
        for scene in scenes:
            if not scene.lasting:
                alike[scene.shape, scene.geometry].append(scene)
        batches = []
        for (shape, _), members in alike.items():
            if (most := geometry.TILE_SAMPLES // prod(shape)) > 1:
                count = -(-len(members) // (most * work.threads)) * work.threads
                batches += [members[start::count] for start in range(count)]
        return [members for members in batches if len(members) > 1]

    def _label_batch(
        self, scenes: Sequence[ImageScene], work: Workspace, wanted: Outputs
    ) -> dict[ImageScene, Prediction[Field]]:
        with ExitStack() as cleanup:
            for scene in scenes:
                cleanup.enter_context(visiting(scene))
                cleanup.callback(scene.answers.clear)
            if members := [scene for scene in scenes if scene.nodata(work) is None]:
                *_, maps = self.stage_probabilities(_Batch(members), work)
                maps.prepare(work)
                values = maps.read(whole(maps.shape))
                for z, scene in enumerate(members):
                    scene.answers[self.stack] = ArrayField(values[:, z : z + 1])
            return {scene: self._label(scene, work, wanted) for scene in scenes}

    def _unfamiliar(self, scene: Any, work: Workspace) -> Unfamiliarity | None:
        scene.view(work)
        finding = image_unfamiliarity(self.ranges, scene, work)
        if self.refuses:
            refuse_if_mostly(finding)
        return finding

    def _labels(self, maps: Field, scene: Any, work: Workspace, name: str, task: str) -> Field:
        values = self.labels_with_nodata if scene.has_gaps else self.classes
        codes = super()._labels(maps, scene, work, name, task)
        return Pointwise(partial(np.take, values), [codes], 1, values.dtype)


class _Batch(Scene):
    """Small images of one shape and without gaps, as the slices of one lattice.

    On a small image, laying out the work takes longer than doing it. No plane of a 2-D geometry
    reads along z, so each slice gets exactly the answer that it would get alone.
    """

    def __init__(self, members: Sequence[ImageScene]) -> None:
        first = members[0]
        super().__init__(first.name, (len(members), *first.shape[1:]), first.geometry)
        self.members = members

    def _build(self, work: Workspace) -> ScenePlanes:
        box, schema = geometry.whole(self.members[0].shape), self.members[0].schema
        scaled = [each.view(work).inputs.field.read(box) for each in self.members]
        inputs = ScaleSpace(ArrayField(np.concatenate(scaled, axis=1)), self.geometry)
        return ScenePlanes(inputs, lambda: schema.planes(inputs))


class SceneCache:
    """Keeps the planes of the image that is being painted, from one fit or prediction to the next.

    It holds at most one scene, lends it to one caller at a time, and is never copied along.
    """

    def __init__(self) -> None:
        self._held: dict[Hashable, ImageScene] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SceneCache, ()

    @contextmanager
    def reusing(self, scene: ImageScene, work: Workspace, hold: bool) -> Iterator[ImageScene]:
        """Yield the held scene if it equals ``scene``; else ``scene``, which it may ``hold``."""
        key = _fingerprint(scene) if hold or self._held else None
        held = self._held.pop(key, None)
        if held is not None:
            held.source.raster = scene.source.raster  # the old array may have been changed since
            held.name, held.spacing = scene.name, scene.spacing
            scene = held
        scene.lasting = key is not None and (hold or held is not None)
        yield scene
        if scene.lasting and not work.spilled:
            self._held = {key: scene}


def _fingerprint(scene: ImageScene) -> Hashable | None:
    """Identify everything that the scene's planes depend on, if it is small enough to keep."""
    raster, schema = scene.source.raster, scene.schema
    built_in = all(type(each).__module__.startswith("vicinal.") for each in schema.features)
    if prod(raster.shape) > _MOST_VALUES or not built_in or scene.maps is not None:
        return None
    array = raster.read()
    if type(array) is not np.ndarray:
        return None
    pixels = sha1(array.tobytes(), usedforsecurity=False).digest()
    features = repr([(type(each), each.get_params()) for each in schema.features])
    return (
        pixels,
        array.dtype,
        scene.source.selection,
        scene.axes,
        scene.geometry,
        schema.color,
        features,
    )


def scratch_bytes(
    predictor: ImagePredictor, scene: ImageScene, probabilities: bool
) -> tuple[int, int]:
    """Estimate what labeling a scene stores: in passing, and until the output is written too."""
    raster, channels = scene.source.raster, scene.source.count
    stack, n_classes = predictor.stack, len(predictor.classes)
    n_zooms = len(predictor.shifting.zooms)
    maps = 1 if n_classes == 2 else n_classes
    guide = 1 if channels == 1 else 3
    textured = 1 if scene.schema.color else channels
    # These planes are also kept at every coarser scale.
    halved = channels + 3 * textured + (guide + maps) * (1 + guide) + maps + 2
    if raster.dtype.kind == "f":  # gaps are filled from such scales too
        halved += 2 * (channels + maps)
    is_cubic = scene.geometry.ndim == 3 and max(scene.geometry.aspect) < 2
    passing = n_zooms * (2 + 4 * halved / (7 if is_cubic else 3))
    if predictor.zones:  # their maps, and each block's numbers
        passing += 4 * (len(predictor.zones) + 1)
    lasting = n_zooms * 4 * (len(stack.stages) - 1) * maps + 2 * (1 + 4 * n_classes * probabilities)
    samples, copy = prod(scene.shape), prod(raster.shape) * raster.dtype.itemsize
    if scene.is_resampled:  # the last maps, and the answer once more on the image's own grid
        own = 2 * (1 + 4 * n_classes * probabilities) + 4 * bool(predictor.zones)
        lasting += 4 * n_classes
        copy += prod(scene.axes.spatial_shape) * own
    return int(samples * passing), copy + samples * lasting
