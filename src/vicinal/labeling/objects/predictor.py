"""The predictor for objects: the stack's zones, cut into numbered objects block by block."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.labeling.objects.candidates import (
    BACKGROUND,
    MASK_ROUTES,
    N_TRAITS,
    ROUTES,
    ZONES,
    Candidates,
    ZoneMaps,
    nearest,
)
from vicinal.labeling.objects.kinds import KindClassifier
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.geometry import Box, Geometry, Shape
from vicinal.lattice.numbering import OBJECT, ObjectKinds, numbered, renumbered
from vicinal.lattice.planes import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners.learner import FittedClassifier
from vicinal.settings import choice, number
from vicinal.stack.scene import Scene
from vicinal.stack.stack import Stack

_MARGIN_RADII = {2: 6, 3: 3}
_WIDEST_MARGIN = {2: 192, 3: 32}


@saved_as("object judge")
@dataclass(frozen=True, eq=False)
class CandidateRater:
    """Trees that tell from a candidate's traits how well it matches a true object, from 0 to 1."""

    quantizer: Quantizer
    trees: FittedClassifier

    def __post_init__(self) -> None:
        sound = len(self.quantizer.table) == N_TRAITS and len(self.trees.seen) == 2
        if not sound or (self.trees.model.columns >= N_TRAITS).any():
            raise ValueError("its judge of objects is inconsistent")

    def merits(self, traits: NDArray) -> NDArray:
        codes = self.quantizer.codes(np.ascontiguousarray(traits))
        return self.trees.probabilities_of(codes, np.arange(codes.shape[1]))[1]


@saved_as("object cutter")
@dataclass(frozen=True, eq=False)
class ObjectCutter:
    """Takes the best of what the ``routes`` propose, if its merit is above ``least``.

    Without a ``judge``, an object's merit is its size as a share of a typical one's, whose
    ``radius`` is in steps of the finest axis. ``score`` is what it got out of fold, which strokes
    can't tell. A cutter that ``learned_from`` points puts a disk on each peak above ``least``.
    Seams are seen in the ``channel``, or else in the channels' first principal component.
    """

    radius: float
    routes: tuple[str, ...] = tuple(MASK_ROUTES)
    judge: CandidateRater | None = None
    least: float = 0
    score: float | None = 0
    learned_from: str = "masks"
    channel: int | None = None

    def __post_init__(self) -> None:
        choice("learned_from", self.learned_from, ["masks", "strokes", "points"])
        number("radius", self.radius, 0.1, 1e5)
        number("least", self.least, 0, 1)
        if not self.routes or not set(self.routes) <= set(ROUTES):
            raise ValueError("its routes to objects are unknown")

    def margin(self, geometry: Geometry) -> Shape:
        """Return how far around a block an object's neighbors can matter."""
        reach = min(_MARGIN_RADII[geometry.ndim] * self.radius + 4, _WIDEST_MARGIN[geometry.ndim])
        return tuple(int(np.ceil(each)) for each in geometry.samples(reach))

    def reader(
        self, maps: Field, zones: NDArray, stack: Stack, scene: Scene, work: Workspace
    ) -> Callable[[Box], ZoneMaps]:
        """Return what reads windows of the ``maps`` of the ``zones`` that training had."""
        brightness = stack.shared.inputs(scene, work).components
        if self.channel is not None:
            brightness = scene.view(work).inputs.field
        for field in maps, brightness:
            field.prepare(work)
        return partial(self._window, maps, zones, brightness, scene.geometry)

    def _window(
        self, maps: Field, zones: NDArray, brightness: Field, geometry: Geometry, box: Box
    ) -> ZoneMaps:
        found = maps.read(box)
        values = np.zeros((len(ZONES), *found.shape[1:]), np.float32)
        values[zones] = np.nan_to_num(found)
        values[BACKGROUND, np.isnan(found[0])] = 1  # no data
        return ZoneMaps(values, brightness.read(box)[self.channel or 0], geometry, self.radius)

    def objects(self, window: ZoneMaps) -> NDArray:
        """Number the window's objects (z, y, x)."""
        numbers = np.zeros(window.brightness.shape, np.int32)
        if self.learned_from == "points":
            places, heights = window.peaks()
            places = places[heights > self.least]
            numbers.ravel()[places] = np.arange(1, len(places) + 1)
            distances, owners = nearest(numbers, window.geometry)
            return owners * (distances <= self.radius)
        if self.learned_from == "strokes":
            window = window.at_own_size(self.radius * self.least ** (1 / window.geometry.ndim))
        candidates = Candidates.of(window, self.routes)
        if len(candidates.places):
            if self.judge is None:
                merits = window.shares(candidates.sizes)
            else:
                merits = self.judge.merits(candidates.traits(window))
            numbers.ravel()[candidates.places] = candidates.chosen(merits, self.least)[1]
        return numbers

    def numbered(
        self, read: Callable[[Box], ZoneMaps], scene: Scene, work: Workspace, task: str = ""
    ) -> Field:
        """Number the objects of a scene's whole lattice."""
        margin = self.margin(scene.geometry)
        return numbered(lambda box: self.objects(read(box)), scene.shape, margin, work, task=task)

    @property
    def zones(self) -> tuple[str, ...]:
        last = {"strokes": OBJECT, "points": "center"}.get(self.learned_from, ZONES[-1])
        return *ZONES[:-1], last


@dataclass(frozen=True, eq=False)
class ObjectPredictor(ImagePredictor):
    """Its ``classes`` are the zones that training had."""

    cutter: ObjectCutter
    kinds: KindClassifier | None

    @property
    def zones(self) -> tuple[str, ...]:
        return self.cutter.zones

    @property
    def finds_points(self) -> bool:
        return self.cutter.learned_from == "points"

    def label_type(self, may_have_gaps: bool) -> np.dtype[Any]:
        return np.dtype(np.uint32)

    def _labels(self, maps: Field, scene: Scene, work: Workspace, name: str, task: str) -> Field:
        if not isinstance(maps, Cached):
            maps = Cached(maps, name=f"zones of {name}")
            maps.prepare(work, task)
        read = self.cutter.reader(maps, self.classes, self.stack, scene, work)
        found = self.cutter.numbered(read, scene, work, task and "Cutting objects")
        return renumbered(scene.restored(found, 0), work) if scene.is_resampled else found

    def _kinds(self, labels: Field, scene: Any, work: Workspace) -> ObjectKinds | None:
        return self.kinds.of(labels, scene, self.cutter.radius, work) if self.kinds else None
