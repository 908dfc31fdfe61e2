"""A fitted stack, and how it turns a scene into class maps."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.context import EdgeAware
from vicinal.context.base import Inputs
from vicinal.context.guided import MeanByBin, appearance_bins, means_by_bin, sums_by_bin
from vicinal.deep.backbone import Placement
from vicinal.kernels.pointwise import likeliest
from vicinal.lattice.fields import Cached, Field, Local, Pointwise
from vicinal.lattice.geometry import Box
from vicinal.lattice.scales import Filled, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace, workspace
from vicinal.settings import number, whole_number
from vicinal.stack.scene import MOST_CLASSES, Scene, every_class
from vicinal.stack.stage import SharedPlanes, Stage, StageInput, changed

_BINS = 16
MOST_STAGES = 100


class StageStep(NamedTuple):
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
    smoothing: "Smoothing | None" = None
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
            maps = Pointwise(_one_hot, [maps], maps.count)
        return Cached(Pointwise(lambda values: values[-count:], [maps], count), name=name)

    def smoothed(self, scene: Scene, maps: Field, work: Workspace) -> Field:
        assert self.smoothing is not None
        has_gaps = scene.view(work).nodata is not None
        return self.smoothing.apply(maps, self.shared.inputs(scene, work), has_gaps)

    def placed(self, where: Placement) -> "Stack":
        stages = (changed(each, model=each.model.placed(where)) for each in self.stages)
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
        own = stage.model.class_maps(given)
        if given.maps is None or given.is_first or not self.carried:
            return own
        return Pointwise(partial(restore_classes, self.carried), [own, given.maps], own.count)

    def steps(self, scene: Scene, work: Workspace, zoom: float = 1) -> Iterator[StageStep]:
        """Lay out the stages one after the other, with contexts ``zoom`` times as wide."""
        maps = scene.maps
        for turn, stage in enumerate(self.stages, 1):
            given = StageInput(scene, maps, self.shared, work, zoom)
            own = self.class_maps(stage, given)
            maps = self.passed_on(own, f"stage {turn} at {zoom / scene.geometry.aspect[2]}")
            answer = stage.of_classes(own)
            if self.smoothing is not None and stage is self.stages[-1]:
                answer = self.smoothed(scene, maps, work)
            yield StageStep(given, maps, stage.decided(answer))


def _one_hot(probabilities: NDArray) -> NDArray:
    best = likeliest(probabilities)
    hot = np.where(best < 0, np.nan, np.arange(len(probabilities))[:, None] == best)
    return hot.astype(np.float32)


@saved_as("smoothing")
@dataclass(frozen=True, eq=False)
class Smoothing:
    """Smooths class maps along the image, where strokes are too few to learn a second stage.

    It mixes in the share ``likeness`` of what the pixels of the same look were taken for, and then
    averages the maps' `EdgeAware` filters at ``sigmas``. Strokes say little about how common a
    class is, so each class is finally weighted by its share of the pixels, to the power ``prior``.

    The ``means`` by look (n_maps, n_bins) and the ``shares`` (n_classes,) are the training
    images'. A model that was saved without them takes each image's own.

    The ``spared`` classes keep their probabilities. They are lines, which it would erase.
    """

    sigmas: tuple[float, ...]
    contrast: float
    likeness: float
    prior: float
    means: NDArray | None = None
    shares: NDArray | None = None
    spared: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        number("likeness", self.likeness, 0, 1)
        number("prior", self.prior, 0, 1)

    @staticmethod
    def evidence(maps: Field, inputs: Inputs, work: Workspace) -> NDArray:
        """Return what one training image's stored ``maps`` add to the sum that is `learned`."""
        looks = appearance_bins(inputs, _BINS)
        looks.prepare(work)
        return sums_by_bin(looks, maps, _BINS, work)

    def learned(self, evidence: NDArray) -> Self:
        totals = evidence.sum(axis=1)
        shares = every_class(totals[1:] / max(totals[0], 1)).clip(1e-5, 1)
        means = means_by_bin(evidence, _BINS) if self.likeness else None
        return replace(self, means=means, shares=shares)

    def apply(self, maps: Field, inputs: Inputs, has_gaps: bool) -> Field:
        """Return weights of the classes, not yet normalized, from a stage's stored ``maps``."""
        n_classes = max(maps.count, 2)
        if (
            (self.means is not None and self.means.shape != (maps.count, _BINS**3))
            or (self.shares is not None and self.shares.shape != (n_classes,))
            or not set(self.spared) <= set(range(n_classes))
        ):
            raise ValueError("its smoothing is for another number of classes")
        geometry, share = inputs.geometry, np.float32(self.likeness)
        mixed = Filled(maps, geometry) if has_gaps else maps
        if self.likeness:
            alike = MeanByBin(appearance_bins(inputs, _BINS), mixed, _BINS, self.means)
            mixed = Local(partial(_mixed, share), [mixed, alike], maps.count)
        context = EdgeAware(self.sigmas, contrast=self.contrast)
        filtered = context._planes(ScaleSpace(mixed, geometry), inputs)
        smoothed = _Weighted(maps, [planes.field for planes in filtered], self.prior, self.shares)
        if not self.spared:
            return smoothed
        return Local(partial(restore_classes, list(self.spared)), [smoothed, maps], n_classes)


def restore_classes(classes: list[int], probabilities: NDArray, maps: NDArray) -> NDArray:
    """Give some ``classes`` what they had in the earlier ``maps``. The others share the rest."""
    before, out = every_class(maps)[classes], probabilities + np.float32(1e-9)
    out[classes] = 0
    # Python's sum adds plane by plane, in the same order for a tile of any size.
    out *= np.maximum(1 - sum(before), 0) / np.maximum(sum(out), 1e-9)
    out[classes] = before
    return out


def _mixed(share: np.float32, own: NDArray, others: NDArray) -> NDArray:
    return np.where(np.isnan(others), own, own + share * (others - own))


class _Weighted(Field):
    def __init__(
        self, maps: Field, filtered: list[Field], power: float, shares: NDArray | None
    ) -> None:
        super().__init__(max(maps.count, 2), maps.shape, [maps, *filtered])
        self.power, self.shares = power, shares

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.shares is None:
            totals = np.nansum(every_class(sampled(self.inputs[0], work)), axis=1)
            self.shares = (totals + 1) / (totals + 1).sum()

    def read(self, box: Box) -> NDArray:
        assert self.shares is not None
        maps, *filtered = (field.read(box) for field in self.inputs)
        mean = sum(filtered[1:], filtered[0]) / len(filtered)
        weights = (self.shares**self.power).astype(np.float32).reshape(-1, 1, 1, 1)
        # A trace of the maps themselves breaks ties, and carries their NaN for no data.
        return every_class(mean + np.float32(0.01) * (maps - mean)) * weights
