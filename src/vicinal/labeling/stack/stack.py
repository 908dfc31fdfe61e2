"""A fitted stack, and how it turns a scene into class maps."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Placement
from vicinal.kernels.probabilities import likeliest
from vicinal.labeling.stack.scene import Scene
from vicinal.labeling.stack.smoothing import Smoothing, carried_over
from vicinal.labeling.stack.stage import Stage, changed
from vicinal.labeling.stack.stage_input import SharedPlanes, StageInput
from vicinal.labeling.stack.targets import MOST_CLASSES
from vicinal.lattice.fields import Cached, Field, Local, flat
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.settings import whole_number

MOST_STAGES = 100


class Step(NamedTuple):
    """What one stage is ``given`` of a scene, the maps that it passes on, and its probabilities."""

    given: StageInput
    maps: Cached
    answer: Field


@saved_as("stack")
@dataclass(frozen=True, eq=False)
class Stack:
    """Stages that each see the scene, and the class maps of the stage before.

    With ``hard_labels``, a stage passes on its decisions in place of its probabilities. ``chosen``
    names what won its trial.

    The ``carried`` classes keep the first stage's probability. Each was labeled in just one fold,
    so later stages never saw it in a class map, and would erase it.

    The first stage learns the labels ``parts`` if there are any, and sees ``given_maps`` maps from
    an outside detector.
    """

    shared: SharedPlanes
    hard_labels: bool
    stages: tuple[Stage, ...] = ()
    smoothing: Smoothing | None = None
    carried: list[int] = field(default_factory=list)
    chosen: list[str] = field(default_factory=list)
    parts: list[int] = field(default_factory=list)
    given_maps: int = 0

    def __post_init__(self) -> None:
        whole_number("The number of maps", self.given_maps, 0, MOST_CLASSES)

    def passed_on(self, maps: Field, name: str = "") -> Cached:
        """Return what the next stage gets of a stage's class maps. Two classes need only one."""
        count = 1 if maps.count == 2 else maps.count
        if self.hard_labels:
            maps = Local(_one_hot, [maps], maps.count)
        return Cached(Local(lambda values: values[-count:], [maps], count), name=name)

    def smoothed(self, scene: Scene, maps: Field, work: Workspace) -> Field:
        assert self.smoothing is not None
        has_gaps = scene.view(work).nodata is not None
        return self.smoothing.apply(maps, self.shared.inputs(scene, work), has_gaps)

    def placed(self, where: Placement) -> "Stack":
        stages = (changed(each, mapper=each.mapper.placed(where)) for each in self.stages)
        return changed(self, stages=tuple(stages))

    def check(self, scene: Scene) -> None:
        """Raise unless each stage can be laid out on the scene."""
        if not set(self.carried) <= set(range(len(self.stages[0].decision))):
            raise ValueError("its carried classes are inconsistent")
        if any(stage.wholes is not None for stage in self.stages) and (
            self.carried or self.smoothing
        ):
            raise ValueError("its parts are inconsistent")
        with workspace(1) as work:
            self.shared.inputs(scene, work)
            for _ in self.steps(scene, work):
                pass

    def class_maps(self, stage: Stage, given: StageInput) -> Field:
        own = stage.mapper.class_maps(given)
        if given.maps is None or given.is_first or not self.carried:
            return own
        return Local(partial(carried_over, self.carried), [own, given.maps], own.count)

    def steps(self, scene: Scene, work: Workspace, zoom: float = 1) -> Iterator[Step]:
        """Lay out the stages one after the other, with contexts ``zoom`` times as wide."""
        maps = scene.maps
        for number, stage in enumerate(self.stages, 1):
            given = StageInput(scene, maps, self.shared, work, zoom)
            own = self.class_maps(stage, given)
            maps = self.passed_on(own, f"stage {number} at {zoom / scene.geometry.aspect[2]}")
            answer = stage.of_classes(own)
            if self.smoothing is not None and stage is self.stages[-1]:
                answer = self.smoothed(scene, maps, work)
            yield Step(given, maps, stage.decided(answer))

    def run(self, scene: Scene, work: Workspace, task: str, zoom: float = 1) -> Iterator[Field]:
        """Yield each stage's final probabilities, as a field that is yet to be prepared."""
        if self in scene.answers:
            yield scene.answers[self]  # of the last stage, where no other is wanted
            return
        for number, step in enumerate(self.steps(scene, work, zoom), 1):
            yield step.answer
            if number < len(self.stages):
                step.maps.prepare(work, task and f"{task}, stage {number}")


def _one_hot(probabilities: NDArray) -> NDArray:
    best = likeliest(flat(probabilities))
    hot = np.where(best < 0, np.nan, np.arange(len(probabilities))[:, None] == best)
    return hot.astype(np.float32).reshape(probabilities.shape)
