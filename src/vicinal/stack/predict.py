"""Predicting with a fitted stack. The estimators, the commands and the plugin all do it here.

Each stage turns the features, and the context of the class maps before it, into new class maps.
Those are stored for the whole scene, since the next stage reads far around each sample. The last
stage's maps become labels, a tile at a time.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from functools import partial, reduce
from math import log
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal.context import Context, MultiScale, Pyramid
from vicinal.familiarity import Ranges, Unfamiliarity
from vicinal.kernels.pointwise import likeliest, reweigh
from vicinal.lattice.cluster import Cluster
from vicinal.lattice.fields import Cached, Field, Pointwise, stored
from vicinal.lattice.numbering import ObjectKinds
from vicinal.lattice.workspace import Workspace, single_threaded_libraries, workspace
from vicinal.settings import numbers
from vicinal.stack.graph_cut import CutCodes
from vicinal.stack.scene import Scene, must_run_serially, visiting
from vicinal.stack.stack import Stack, StageStep

POOLINGS = ("max", "mean")
_LARGEST_ZOOM = 16
T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Outputs:
    """What to compute: the ``labels``, also of ``every_stage``, and the final ``probabilities``."""

    labels: bool = True
    probabilities: bool = False
    every_stage: bool = False


LABELS, PROBABILITIES, BOTH = Outputs(), Outputs(False, True), Outputs(True, True)
EVERY_STAGE = Outputs(every_stage=True)


@dataclass(frozen=True)
class Prediction(Generic[T]):
    """The `Outputs` of one scene: the labels ``by_stage``, and the probabilities.

    Of an image, it also tells how ``unfamiliar`` that is, and the ``kinds`` of any objects.
    """

    by_stage: list[T]
    stored_probabilities: T | None
    unfamiliar: Unfamiliarity | None = None
    kinds: ObjectKinds | None = None

    @property
    def labels(self) -> T:
        return self.by_stage[-1]

    @property
    def probabilities(self) -> T:
        assert self.stored_probabilities is not None
        return self.stored_probabilities

    def map(self, labels: Callable[[T], R], probabilities: Callable[[T], R]) -> "Prediction[R]":
        found = None if self.stored_probabilities is None else probabilities(self.probabilities)
        return Prediction(list(map(labels, self.by_stage)), found, self.unfamiliar, self.kinds)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted ``stack``, and how to run it. Each kind of input adds its way to scenes and back.

    ``memory`` is the bytes for whole arrays. With a ``cut_weight``, a graph cut gives the labels.
    If it ``refuses``, input that lies mostly outside the training's ``ranges`` is an error.
    """

    stack: Stack
    classes: NDArray
    shifting: "Shifting"
    cut_weight: float
    threads: int
    memory: int | None
    _: KW_ONLY
    ranges: Ranges | None = None
    refuses: bool = False

    @property
    def starts_threads(self) -> bool:
        return any(stage.model.starts_threads for stage in self.stack.stages)

    def workspace(
        self, folder: Path | None = None, cluster: Cluster | None = None
    ) -> AbstractContextManager[Workspace]:
        return workspace(self.threads, self.memory, folder, cluster)

    def run(
        self, scenes: Sequence[Scene], work: Workspace, wanted: Outputs
    ) -> list[Prediction[Field]]:
        """Label each scene, and store what is ``wanted``.

        What an earlier run left in the workspace's folder isn't done again.
        """
        with single_threaded_libraries(self.starts_threads):
            if len(scenes) > 1 and work.folder is None:
                label = partial(self._label, work=work, wanted=wanted)
                return work.map(label, scenes, "Labeling", in_turn=must_run_serially(scenes, work))
            found = []
            for index, scene in enumerate(scenes):
                work.scope = f"scene {index}"
                found.append(self._label(scene, work, wanted, "Labeling"))
            return found

    def stage_probabilities(self, scene: Scene, work: Workspace, task: str = "") -> Iterator[Field]:
        """Yield each stage's probabilities, as a field that is yet to be prepared."""
        stack = self.stack
        if stack in scene.answers and self.shifting.zooms == (1,):
            yield scene.answers[stack]  # of the last stage, where no other is wanted
            return
        for number, steps in enumerate(self.shifting.steps(stack, scene, work), 1):
            if number < len(stack.stages) or stack.smoothing:
                for step in steps:
                    step.maps.prepare(work, task and f"{task}, stage {number}")
            yield self.shifting.pooled([step.answer for step in steps])

    def _label(
        self, scene: Scene, work: Workspace, wanted: Outputs, task: str = ""
    ) -> Prediction[Field]:
        by_stage, probabilities = [], None
        with visiting(scene):
            finding = self._unfamiliar(scene, work)
            stages = enumerate(self.stage_probabilities(scene, work, task), 1)
            for number, field in stages if wanted.every_stage else deque(stages, maxlen=1):
                is_last = not wanted.every_stage or number == len(self.stack.stages)
                if scene.is_resampled:  # Each sample is read several times on the way back.
                    field = Cached(field, name=f"resampled {number}")
                    field.prepare(work, task)
                if wanted.probabilities and is_last:
                    probabilities = stored(scene.restored(field), work, "probabilities", task)
                    field = field if scene.is_resampled else probabilities
                if wanted.labels:
                    name = f"labels {number}"
                    labels = self._labels(field, scene, work, name, task)
                    by_stage.append(stored(labels, work, name, task))
            kinds = self._kinds(by_stage[-1], scene, work) if by_stage else None
            scene.forget()
        return Prediction(by_stage, probabilities, finding, kinds)

    def _kinds(self, labels: Field, scene: Any, work: Workspace) -> ObjectKinds | None:
        """Tell the kinds of the objects that the ``labels`` number, if they do."""
        return None

    def _unfamiliar(self, scene: Any, work: Workspace) -> Unfamiliarity | None:
        """Measure how unfamiliar a scene is before it is labeled, and perhaps refuse it."""
        return None

    def _labels(self, maps: Field, scene: Any, work: Workspace, name: str, task: str) -> Field:
        """Return each sample's class code, or −1 for no data."""
        if not self.cut_weight:
            return Pointwise(likeliest, [scene.restored(maps)], 1, np.int32)
        cut = CutCodes(maps, self.stack.shared.inputs(scene, work), self.cut_weight)
        return scene.restored(Cached(cut, name=f"cut for {name}"), -1)


def zooms_of(shifts: object, contexts: Sequence[Context]) -> tuple[float, ...]:
    """Return the factor γ^k of each shift k. γ is a built-in context's, or else 2."""
    gamma = next((c.gamma for c in contexts if isinstance(c, MultiScale | Pyramid)), 2)
    farthest = round(log(_LARGEST_ZOOM, gamma), 6)
    listed = numbers("shifts", () if shifts is None else shifts, -farthest, farthest)
    return tuple(float(gamma) ** shift for shift in dict.fromkeys(listed or [0]))


@dataclass(frozen=True)
class Shifting:
    """Runs a stack at each of ``zooms``, and pools the answers.

    With ``features``, those are scaled along with the contexts. Of two classes, the ``rarest`` is
    the object, whose largest probability a sample keeps.
    """

    zooms: tuple[float, ...]
    features: bool
    pooling: str
    rarest: int

    @property
    def states_size(self) -> bool:
        """Whether the zooms say that things are larger, or smaller, whatever the pixel size."""
        return not min(self.zooms) <= 1 <= max(self.zooms)

    def steps(self, stack: Stack, scene: Scene, work: Workspace) -> Iterator[tuple[StageStep, ...]]:
        """Return, stage by stage, its step at every zoom."""
        scene.view(work)  # What it finds out about the scene holds for the zoomed copies too.
        if self.features:
            return zip(*(stack.steps(scene.zoomed(z), work) for z in self.zooms), strict=True)
        return zip(*(stack.steps(scene, work, zoom) for zoom in self.zooms), strict=True)

    def pooled(self, answers: Sequence[Field]) -> Field:
        pool = _mean if self.pooling == "mean" else partial(_largest, self.rarest)
        return Pointwise(pool, answers, answers[0].count) if len(answers) > 1 else answers[0]


def _mean(*answers: NDArray) -> NDArray:
    return reduce(np.add, answers) / np.float32(len(answers))


def _largest(rarest: int, *answers: NDArray) -> NDArray:
    largest = reduce(np.maximum, answers)
    if len(largest) > 2:
        return reweigh(largest, np.ones(len(largest)))
    largest[1 - rarest] = 1 - largest[rarest]
    return largest
