"""A fitted stack, and how it labels a scene."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Context
from vicinal.kernels.probabilities import likeliest, reweigh
from vicinal.labeling.scene import Scene, every_class
from vicinal.labeling.smoothing import Smoothing
from vicinal.lattice.fields import Field, Kept, Local, flat
from vicinal.lattice.geometry import Box, Geometry, extent
from vicinal.lattice.planes import Planes, Taps
from vicinal.lattice.quantizers import Quantizer
from vicinal.lattice.scales import Filled, ScaleSpace
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.learners._fitted import Fitted
from vicinal.learners._forest import Forest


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

    ``decision`` multiplies each class's probability when this stage gives the answer.
    """

    learner: str
    classifier: Fitted
    quantizers: list[Quantizer] | None
    decision: NDArray

    def __post_init__(self) -> None:
        weights = self.decision
        if (
            weights.shape != self.classifier.seen.shape
            or not ((weights > 0) & (weights <= 1)).all()
        ):
            raise ValueError("a stage's class weights are inconsistent")
        model = self.classifier.model
        if isinstance(model, Forest) and len(model.columns) and self.quantizers is None:
            raise ValueError("a stage's trees have no quantizers")


@dataclass(eq=False)
class Stack:
    """Stages that each see the features, and the contexts of the stage before.

    ``quantizers`` belong to the feature planes. With ``hard_labels``, a stage passes on its
    decisions in place of its likelihoods. ``chosen`` names what won its trial.

    The ``carried`` classes keep the first stage's likelihood. Each was labeled in just one fold, so
    later stages never saw it in a class map, and would erase it.
    """

    contexts: list[Context]
    hard_labels: bool
    quantizers: list[Quantizer] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)
    smoothing: Smoothing | None = None
    carried: list[int] = field(default_factory=list)
    chosen: list[str] = field(default_factory=list)

    def maps(self, likelihoods: Field) -> Kept:
        """Return the class maps that a stage passes on. Two classes need only one."""
        count = 1 if likelihoods.count == 2 else likelihoods.count
        if self.hard_labels:
            likelihoods = Local(_one_hot, [likelihoods], likelihoods.count)
        return Kept(Local(lambda values: values[-count:], [likelihoods], count))

    def context_planes(self, scene: Scene, maps: Field | None, work: Workspace) -> list[Planes]:
        if maps is None:
            return []
        view = scene.view(work)
        space = ScaleSpace(Filled(maps, scene.geometry) if view.nodata else maps, scene.geometry)
        return [planes for each in self.contexts for planes in each._planes(space, view.inputs)]

    def layout(
        self,
        scene: Scene,
        maps: Field | None,
        quantizers: Sequence[Quantizer] | None,
        work: Workspace,
    ) -> list[Planes]:
        """Return a stage's planes: bytes if its context has ``quantizers``, and else floats."""
        context = self.context_planes(scene, maps, work)
        if quantizers is None:
            own = [planes for planes in scene.view(work).planes if not planes.trees_only]
        else:
            own = scene.byte_planes(self.quantizers, work)
            context = [
                planes.quantized(each) for each, planes in zip(quantizers, context, strict=True)
            ]
        return [planes for planes in own if maps is None or not planes.first_stage_only] + context

    def check(self, scene: Scene) -> None:
        """Raise unless each stage's planes can be laid out, and hold the taps that it reads."""
        if not set(self.carried) <= set(range(len(self.stages[0].decision))):
            raise ValueError("its carried classes are inconsistent")
        with workspace(1) as work:
            maps = None
            for stage in self.stages:
                layout = self.layout(scene, maps, stage.quantizers, work)
                maps = self.maps(Likelihoods(scene, layout, Reader(stage.classifier), work))
            if self.smoothing is not None and maps is not None:
                self.smoothing.apply(maps, scene.view(work))

    def readers(self) -> list[Reader]:
        return [Reader(stage.classifier) for stage in self.stages]

    def run(
        self, scene: Scene, readers: Sequence[Reader], work: Workspace, task: str = ""
    ) -> Iterator[Field]:
        """Yield each stage's final probabilities, as a field that is yet to be prepared."""
        if self in scene.answers:
            yield scene.answers[self]  # only a stack of one stage leaves its answer there
            return
        maps = None
        for index, stage in enumerate(self.stages):
            if maps is not None:
                maps.prepare(work, task and f"{task}, stage {index}")
            layout = self.layout(scene, maps, stage.quantizers, work)
            likelihoods: Field = Likelihoods(scene, layout, readers[index], work)
            if maps is not None and self.carried:
                carry = partial(_carried, self.carried)
                likelihoods = Local(carry, [likelihoods, maps], likelihoods.count)
            maps = self.maps(likelihoods)
            answer = likelihoods
            if self.smoothing is not None and stage is self.stages[-1]:
                answer = self.smoothing.apply(maps, scene.view(work))
            yield Local(partial(_decided, stage.decision), [answer], answer.count)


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


def labels_of(probabilities: Field, values: NDArray) -> Field:
    """Return the field of ``values[class]``; no data takes the last of the values."""

    def choose(tile: NDArray) -> NDArray:
        return values[likeliest(flat(tile))].reshape(1, *tile.shape[1:])

    return Local(choose, [probabilities], 1, dtype=values.dtype)
