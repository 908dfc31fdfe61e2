"""The one way from scenes to labels. The estimators, the commands, the plugin and Dask take it."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal.familiarity.findings import Finding
from vicinal.familiarity.ranges import Ranges
from vicinal.kernels.probabilities import likeliest
from vicinal.labeling.stack.graph_cut import CutCodes
from vicinal.labeling.stack.scene import Scene, each_scene
from vicinal.labeling.stack.shifting import Shifting
from vicinal.labeling.stack.stack import Stack
from vicinal.lattice.cluster import Cluster
from vicinal.lattice.fields import Cached, Field, pointwise, stored
from vicinal.lattice.workspace import Workspace, single_threaded_libraries, workspace

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Wanted:
    """What to compute: the ``labels``, also of ``every_stage``, and the final ``probabilities``."""

    labels: bool = True
    probabilities: bool = False
    every_stage: bool = False


LABELS, PROBABILITIES, BOTH = Wanted(), Wanted(False, True), Wanted(True, True)
EVERY_STAGE = Wanted(every_stage=True)


@dataclass(frozen=True)
class Answer(Generic[T]):
    """What was `Wanted`: the labels ``by_stage``, and the probabilities.

    Of an image, it also tells how ``unfamiliar`` that is.
    """

    by_stage: list[T]
    stored_probabilities: T | None
    unfamiliar: Finding | None = None

    @property
    def labels(self) -> T:
        return self.by_stage[-1]

    @property
    def probabilities(self) -> T:
        assert self.stored_probabilities is not None
        return self.stored_probabilities

    def map(self, labels: Callable[[T], R], probabilities: Callable[[T], R]) -> "Answer[R]":
        found = None if self.stored_probabilities is None else probabilities(self.probabilities)
        return Answer(list(map(labels, self.by_stage)), found, self.unfamiliar)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted ``stack``, and how to run it. Each kind of input adds its way to scenes and back.

    ``memory`` is the bytes for whole arrays. With a ``cut_weight``, a graph cut gives the labels.
    If it ``refuses``, input that lies mostly outside the training's ``ranges`` is an error.
    """

    stack: Stack
    classes: NDArray
    shifting: Shifting
    cut_weight: float
    threads: int
    memory: int | None
    _: KW_ONLY
    ranges: Ranges | None = None
    refuses: bool = False

    @property
    def starts_threads(self) -> bool:
        return any(stage.mapper.starts_threads for stage in self.stack.stages)

    def workspace(
        self, folder: Path | None = None, cluster: Cluster | None = None
    ) -> AbstractContextManager[Workspace]:
        return workspace(self.threads, self.memory, folder, cluster)

    def run(self, scenes: Sequence[Scene], work: Workspace, wanted: Wanted) -> list[Answer[Field]]:
        """Run the stack once on each scene, and store what is ``wanted``.

        What an earlier run left in the workspace's folder isn't done again.
        """
        in_turn = len(scenes) == 1 or work.folder is not None
        own_task, task = ("Labeling", "") if in_turn else ("", "Labeling")
        with single_threaded_libraries(self.starts_threads):
            return each_scene(
                lambda index: self._answer(scenes[index], work, wanted, own_task),
                scenes,
                work,
                task,
                scoped=True,
            )

    def _answer(self, scene: Any, work: Workspace, wanted: Wanted, task: str) -> Answer[Field]:
        stages: Any = enumerate(self.shifting.run(self.stack, scene, work, task), 1)
        by_stage, probabilities = [], None
        for number, field in stages if wanted.every_stage else deque(stages, 1):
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
        scene.forget()
        return Answer(by_stage, probabilities)

    def _labels(self, maps: Field, scene: Any, work: Workspace, name: str, task: str) -> Field:
        """Return each sample's class code, or −1 for no data."""
        if not self.cut_weight:
            return pointwise(likeliest, [scene.restored(maps)], 1, np.int32)
        cut = CutCodes(maps, self.stack.shared.inputs(scene, work), self.cut_weight)
        return scene.restored(Cached(cut, name=f"cut for {name}"), -1)
