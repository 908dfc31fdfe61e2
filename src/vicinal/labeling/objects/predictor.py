"""The predictor for objects: the stack's zones, cut into numbered objects block by block."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.labeling.objects.candidates import (
    BACKGROUND,
    N_TRAITS,
    ROUTES,
    ZONES,
    Candidates,
    ZoneMaps,
)
from vicinal.labeling.pixels.predictor import ImagePredictor
from vicinal.lattice.fields import Cached, Field
from vicinal.lattice.geometry import Box, Geometry, Shape
from vicinal.lattice.numbering import numbered, renumbered
from vicinal.lattice.planes import Quantizer
from vicinal.lattice.workspace import Workspace
from vicinal.learners.learner import FittedClassifier
from vicinal.settings import number
from vicinal.stack.scene import Scene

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
    ``radius`` is in steps of the finest axis. ``score`` is what it got out of fold.
    """

    radius: float
    routes: tuple[str, ...] = tuple(ROUTES)
    judge: CandidateRater | None = None
    least: float = 0
    score: float = 0

    def __post_init__(self) -> None:
        number("radius", self.radius, 0.1, 1e5)
        number("least", self.least, 0, 1)
        if not self.routes or not set(self.routes) <= set(ROUTES):
            raise ValueError("its routes to objects are unknown")

    def margin(self, geometry: Geometry) -> Shape:
        """Return how far around a block an object's neighbors can matter."""
        reach = min(_MARGIN_RADII[geometry.ndim] * self.radius + 4, _WIDEST_MARGIN[geometry.ndim])
        return tuple(int(np.ceil(each)) for each in geometry.samples(reach))

    def window(
        self, maps: Field, zones: NDArray, brightness: Field, geometry: Geometry, box: Box
    ) -> ZoneMaps:
        """Read ``maps`` of the ``zones`` that training had. No data counts as background."""
        found = maps.read(box)
        values = np.zeros((len(ZONES), *found.shape[1:]), np.float32)
        values[zones] = np.nan_to_num(found)
        values[BACKGROUND, np.isnan(found[0])] = 1
        return ZoneMaps(values, brightness.read(box)[0], geometry, self.radius)

    def shares(self, candidates: Candidates, geometry: Geometry) -> NDArray:
        """Return each candidate's size as a share of a typical object's."""
        ball = np.pi * (4 / 3 if geometry.ndim == 3 else 1) * self.radius**geometry.ndim
        return candidates.sizes * np.prod(geometry.aspect) / ball

    def objects(self, window: ZoneMaps) -> NDArray:
        """Number the window's objects (z, y, x)."""
        candidates = Candidates.of(window, self.routes)
        numbers = np.zeros(candidates.shape, np.int32)
        if len(candidates.places):
            if self.judge is None:
                merits = self.shares(candidates, window.geometry)
            else:
                merits = self.judge.merits(candidates.traits(window))
            numbers.ravel()[candidates.places] = candidates.chosen(merits, self.least)[1]
        return numbers


@dataclass(frozen=True, eq=False)
class ObjectPredictor(ImagePredictor):
    """Its ``classes`` are the zones that training had."""

    cutter: ObjectCutter

    zones = ZONES

    def label_type(self, may_have_gaps: bool) -> np.dtype[Any]:
        return np.dtype(np.uint32)

    def _labels(self, maps: Field, scene: Scene, work: Workspace, name: str, task: str) -> Field:
        if not isinstance(maps, Cached):
            maps = Cached(maps, name=f"zones of {name}")
            maps.prepare(work, task)
        cutter, brightness = self.cutter, self.stack.shared.inputs(scene, work).components
        brightness.prepare(work)
        read = partial(cutter.window, maps, self.classes, brightness, scene.geometry)
        margin, task = cutter.margin(scene.geometry), task and "Cutting objects"
        found = numbered(
            lambda box: cutter.objects(read(box)), scene.shape, margin, work, task=task
        )
        return renumbered(scene.restored(found, 0), work) if scene.is_resampled else found
