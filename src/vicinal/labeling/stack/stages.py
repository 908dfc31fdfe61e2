"""A fitted stack, and how it labels a scene."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._settings import choice, whole_number
from vicinal.context import Context
from vicinal.context._guide import Guide, Inputs
from vicinal.kernels.probabilities import likeliest, mix, reweigh
from vicinal.labeling.stack.compression import COMPRESSIONS, compressed
from vicinal.labeling.stack.scene import Scene, every_class
from vicinal.labeling.stack.smoothing import Smoothing
from vicinal.labeling.stack.targets import MOST_CLASSES
from vicinal.lattice.fields import Field, Kept, Local, flat, pointwise
from vicinal.lattice.geometry import Box, Geometry, extent
from vicinal.lattice.planes import Planes, Taps
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.scales import Filled, ScaleSpace
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.learners._fitted import Fitted


class Reader:
    """A classifier, and the taps that it reads on each geometry met so far."""

    def __init__(self, classifier: Fitted) -> None:
        self.classifier = classifier
        self._taps: dict[Geometry, Taps] = {}

    def taps(self, layout: Sequence[Planes], geometry: Geometry) -> Taps:
        if geometry not in self._taps:
            self._taps[geometry] = Taps(layout, self.classifier.model.columns)
        return self._taps[geometry]


class Likelihoods(Field):
    """A classifier's probabilities on a scene, NaN where it has no data."""

    def __init__(
        self, scene: Scene, layout: Sequence[Planes], reader: Reader, work: Workspace
    ) -> None:
        nodata = scene.view(work).nodata
        super().__init__(len(reader.classifier.seen), scene.shape, [nodata] if nodata else [])
        self.layout, self.classifier = layout, reader.classifier
        self.taps = reader.taps(layout, scene.geometry)

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        self.taps.prepare(self.layout, work)

    def read(self, box: Box) -> NDArray:
        tile = self.taps.read(self.layout, self.shape, box)
        out = self.classifier.probabilities(tile).reshape(-1, *extent(box))
        for nodata in self.inputs:
            np.copyto(out, np.nan, where=nodata.read(box))
        return out


@dataclass(frozen=True, eq=False)
class Stage:
    """One classifier, and the ``quantizers`` of its context planes (None if it reads floats).

    ``decision`` multiplies each class's probability when this stage gives the answer. A classifier
    of parts has ``wholes`` (n_classes, n_parts): how much each part speaks for each class.
    """

    learner: str
    classifier: Fitted
    quantizers: list[Quantizer] | None
    decision: NDArray
    wholes: NDArray | None = None

    def __post_init__(self) -> None:
        weights, shape = self.decision, self.classifier.seen.shape
        if self.wholes is not None:
            if self.wholes.shape[1:] != shape or not ((self.wholes > 0) & (self.wholes <= 1)).all():
                raise ValueError("a stage's parts are inconsistent")
            shape = self.wholes.shape[:1]
        if weights.shape != shape or not ((weights > 0) & (weights <= 1)).all():
            raise ValueError("a stage's class weights are inconsistent")
        if self.classifier.model.reads_bytes and self.quantizers is None:
            raise ValueError("a stage's trees have no quantizers")

    def decided(self, likelihoods: Field) -> Field:
        """Return the probabilities, if this stage gives the answer."""
        return Local(partial(_decided, self.decision), [likelihoods], likelihoods.count)

    def of_classes(self, maps: Field) -> Field:
        """Return the classes' likelihoods from this stage's own, which may be of parts."""
        if self.wholes is None:
            return maps
        return pointwise(partial(joined, self.wholes), [maps], len(self.wholes))


def joined(wholes: NDArray | None, likelihoods: NDArray) -> NDArray:
    """Turn parts' likelihoods (n_parts, n) into the classes', by a `Stage`'s ``wholes``."""
    if wholes is None:
        return likelihoods
    return reweigh(mix(wholes, every_class(likelihoods)), np.ones(len(wholes)))


@dataclass(eq=False)
class Stack:
    """Stages that each see the features, and the contexts of the stage before.

    ``quantizers`` belong to the feature planes. With ``hard_labels``, a stage passes on its
    decisions in place of its likelihoods. ``chosen`` names what won its trial.

    The ``carried`` classes keep the first stage's likelihood. Each was labeled in just one fold, so
    later stages never saw it in a class map, and would erase it.

    The first stage learns the labels ``parts`` if there are any, and sees the contexts of
    ``given_maps`` maps from an outside detector. Without a ``guide``, each scene makes its own.
    """

    contexts: list[Context]
    hard_labels: bool
    quantizers: list[Quantizer] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    smoothing: Smoothing | None = None
    carried: list[int] = field(default_factory=list)
    chosen: list[str] = field(default_factory=list)
    compression: str | None = None
    parts: list[int] = field(default_factory=list)
    given_maps: int = 0
    guide: Guide | None = None

    def __post_init__(self) -> None:
        if self.compression is not None:
            choice("compression", self.compression, COMPRESSIONS)
        whole_number("The number of maps", self.given_maps, 0, MOST_CLASSES)

    def maps(self, likelihoods: Field, name: str = "") -> Kept:
        """Return the class maps that a stage passes on. Two classes need only one."""
        count = 1 if likelihoods.count == 2 else likelihoods.count
        if self.hard_labels:
            likelihoods = Local(_one_hot, [likelihoods], likelihoods.count)
        return Kept(Local(lambda values: values[-count:], [likelihoods], count), name=name)

    def inputs(self, scene: Scene, work: Workspace, zoom: float = 1) -> Inputs:
        """Return what guides the contexts, which all stages share."""
        channels, geometry = scene.view(work).inputs, scene.geometry.zoomed(zoom)
        make = partial(Inputs, channels.field, geometry, self.guide)
        return channels.shared(("inputs", self.guide, zoom), make)

    def smoothed(self, scene: Scene, maps: Field, work: Workspace) -> Field:
        assert self.smoothing is not None
        has_gaps = scene.view(work).nodata is not None
        return self.smoothing.apply(maps, self.inputs(scene, work), has_gaps)

    def context_planes(
        self, scene: Scene, maps: Field | None, work: Workspace, zoom: float = 1
    ) -> list[Planes]:
        if maps is None:
            return []
        view, geometry = scene.view(work), scene.geometry.zoomed(zoom)
        maps = compressed(maps, self.compression)
        space = ScaleSpace(Filled(maps, scene.geometry) if view.nodata else maps, geometry)
        inputs = self.inputs(scene, work, zoom)
        return [planes for each in self.contexts for planes in each._planes(space, inputs)]

    def layout(
        self,
        scene: Scene,
        maps: Field | None,
        quantizers: Sequence[Quantizer] | None,
        work: Workspace,
        zoom: float = 1,
    ) -> list[Planes]:
        """Return a stage's planes: bytes if its context has ``quantizers``, and else floats."""
        context = self.context_planes(scene, maps, work, zoom)
        if quantizers is None:
            own = [planes for planes in scene.view(work).planes if not planes.trees_only]
        else:
            own = [each for each in scene.byte_planes(self.quantizers, work) if not each.recoded]
            context = [
                planes.quantized(each) for each, planes in zip(quantizers, context, strict=True)
            ]
        is_first = maps is scene.maps
        return [planes for planes in own if is_first or not planes.first_stage_only] + context

    def check(self, scene: Scene) -> None:
        """Raise unless each stage's planes can be laid out, and hold the taps that it reads."""
        if not set(self.carried) <= set(range(len(self.stages[0].decision))):
            raise ValueError("its carried classes are inconsistent")
        if any(stage.wholes is not None for stage in self.stages) and (
            self.carried or self.smoothing
        ):
            raise ValueError("its parts are inconsistent")
        with workspace(1) as work:
            self.inputs(scene, work)
            for _ in self.steps(scene, self.readers(), work):
                pass

    def readers(self) -> list[Reader]:
        return [Reader(stage.classifier) for stage in self.stages]

    def steps(
        self, scene: Scene, readers: Sequence[Reader], work: Workspace, zoom: float = 1
    ) -> Iterator["Step"]:
        """Lay out the stages one after the other, with contexts ``zoom`` times as wide."""
        maps: Field | None = scene.maps
        for number, (stage, reader) in enumerate(zip(self.stages, readers, strict=True), 1):
            layout = self.layout(scene, maps, stage.quantizers, work, zoom)
            likelihoods: Field = Likelihoods(scene, layout, reader, work)
            if maps is not None and maps is not scene.maps and self.carried:
                carry = partial(_carried, self.carried)
                likelihoods = Local(carry, [likelihoods, maps], likelihoods.count)
            maps = kept = self.maps(
                likelihoods, f"stage {number} at {zoom / scene.geometry.aspect[2]}"
            )
            answer = stage.of_classes(likelihoods)
            if self.smoothing is not None and stage is self.stages[-1]:
                answer = self.smoothed(scene, maps, work)
            yield Step(layout, kept, stage.decided(answer))

    def run(
        self,
        scene: Scene,
        readers: Sequence[Reader],
        work: Workspace,
        task: str = "",
        zoom: float = 1,
    ) -> Iterator[Field]:
        """Yield each stage's final probabilities, as a field that is yet to be prepared."""
        if self in scene.answers:
            yield scene.answers[self]  # only a stack of one stage leaves its answer there
            return
        for number, step in enumerate(self.steps(scene, readers, work, zoom), 1):
            yield step.answer
            if number < len(self.stages):
                step.maps.prepare(work, task and f"{task}, stage {number}")


class Step(NamedTuple):
    """What one stage reads on a scene, the maps that it passes on, and its probabilities."""

    layout: list[Planes]
    maps: Kept
    answer: Field


def _carried(classes: list[int], likelihoods: NDArray, maps: NDArray) -> NDArray:
    before, out = every_class(maps)[classes], likelihoods + np.float32(1e-9)
    out[classes] = 0
    # Python's sum adds plane by plane, in the same order for a tile of any size.
    out *= np.maximum(1 - sum(before), 0) / np.maximum(sum(out), 1e-9)
    out[classes] = before
    return out


def _decided(weights: NDArray, likelihoods: NDArray) -> NDArray:
    return reweigh(flat(likelihoods), weights).reshape(likelihoods.shape)


def _one_hot(likelihoods: NDArray) -> NDArray:
    best = likeliest(flat(likelihoods))
    hot = np.where(best < 0, np.nan, np.arange(len(likelihoods))[:, None] == best)
    return hot.astype(np.float32).reshape(likelihoods.shape)


def likeliest_classes(probabilities: Field) -> Field:
    """Return the field of class codes, with −1 for no data."""
    return pointwise(likeliest, [probabilities], 1, np.int32)
