"""One fitted stage: what it reads of a scene, its class maps, and its decision."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.context import Context
from vicinal.context.base import Guide, Inputs
from vicinal.deep.backbone import Placement
from vicinal.kernels.pointwise import mix, reweigh
from vicinal.lattice.fields import Field, Pointwise
from vicinal.lattice.planes import Planes, Quantizer, by_key
from vicinal.lattice.scales import Filled, ScaleSpace
from vicinal.lattice.workspace import Workspace
from vicinal.settings import choice
from vicinal.stack.scene import Scene, every_class, quantized

COMPRESSIONS = ("binary", "ternary")
T = TypeVar("T")


def compressed(maps: Field, compression: str | None) -> Field:
    """Return ⌈log₂ N⌉ maps for N. A class adds to the maps of its one bits.

    With "ternary" it also subtracts from the others, and −1 to 1 is then scaled to 0 to 1.
    """
    if compression is None or maps.count == 1:
        return maps
    bits = np.arange(maps.count) >> np.arange((maps.count - 1).bit_length())[:, None] & 1
    middle = np.float32(0.5 if compression == "ternary" else 0)
    return Pointwise(partial(_mixed, bits - float(middle), middle), [maps], len(bits))


def _mixed(matrix: NDArray, middle: np.float32, maps: NDArray) -> NDArray:
    return np.clip(mix(matrix, maps) + middle, 0, 1)


@saved_as("shared planes")
@dataclass(frozen=True, eq=False)
class SharedPlanes:
    """How all stages of a stack get their planes.

    The features' planes have ``quantizers`` by key. Without a ``guide``, each scene makes its own.
    """

    contexts: list[Context]
    compression: str | None = None
    quantizers: dict[str, Quantizer] = field(default_factory=dict)
    guide: Guide | None = None

    def __post_init__(self) -> None:
        if self.compression is not None:
            choice("compression", self.compression, COMPRESSIONS)

    def inputs(self, scene: Scene, work: Workspace, zoom: float = 1) -> Inputs:
        """Return what guides the contexts."""
        channels, geometry = scene.view(work).inputs, scene.geometry.zoomed(zoom)
        make = partial(Inputs, channels.field, geometry, self.guide)
        return channels.shared(("inputs", self.guide, zoom), make)


@dataclass(frozen=True, eq=False)
class StageInput:
    """A ``scene``, and the class ``maps`` of the stage before or of an outside detector.

    Two classes have only the second one's map. Contexts are ``zoom`` times as wide as in training.
    """

    scene: Scene
    maps: Field | None
    shared: SharedPlanes
    work: Workspace
    zoom: float = 1

    @property
    def is_first(self) -> bool:
        return self.maps is self.scene.maps

    @property
    def channels(self) -> Field:
        """An image's scaled channels, with any gaps filled; or a sequence's columns."""
        return self.scene.view(self.work).inputs.field

    def context_planes(self) -> dict[str, Planes]:
        if self.maps is None:
            return {}
        scene, maps = self.scene, compressed(self.maps, self.shared.compression)
        if scene.view(self.work).nodata:
            maps = Filled(maps, scene.geometry)
        space = ScaleSpace(maps, scene.geometry.zoomed(self.zoom))
        inputs = self.shared.inputs(scene, self.work, self.zoom)
        layout = [planes for each in self.shared.contexts for planes in each._planes(space, inputs)]
        return {f"maps: {key}": planes for key, planes in by_key(layout).items()}

    def planes(self, quantizers: Mapping[str, Quantizer] | None) -> dict[str, Planes]:
        """Return all by key: as bytes, given the context's ``quantizers``, and else as floats."""
        context = self.context_planes()
        if quantizers is None:
            own = {
                key: p for key, p in self.scene.view(self.work).keyed.items() if not p.trees_only
            }
        else:
            coded = self.scene.byte_planes(self.shared.quantizers, self.work)
            own = {key: p for key, p in coded.items() if not p.recoded}
            context = quantized(context, quantizers)
        return {
            key: p for key, p in own.items() if self.is_first or not p.first_stage_only
        } | context


class StageModel(ABC):
    """Makes class maps. Its field has whatever halo and alignment it needs; see `Local`."""

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def starts_threads(self) -> bool:
        """Whether it calls a library that would start threads of its own inside the pool's."""
        return True

    @property
    def backbone_name(self) -> str | None:
        return None

    def placed(self, where: Placement) -> "StageModel":
        """Return it as it should run here, if it needs a backbone or a device."""
        return self

    @abstractmethod
    def probabilities(self, given: StageInput) -> Field:
        """Return a plane for each class. The work is done when the field is prepared and read."""

    def class_maps(self, given: StageInput) -> Field:
        """Return the `probabilities`, with NaN where the scene has no data."""
        field, nodata = self.probabilities(given), given.scene.view(given.work).nodata
        return field if nodata is None else Pointwise(_without, [field, nodata], field.count)


def changed(value: T, **fields: Any) -> T:
    """Replace a dataclass's fields, unless they stay the same: caches know it by identity."""
    is_same = all(getattr(value, name) == new for name, new in fields.items())
    return value if is_same else replace(cast(Any, value), **fields)


def _without(values: NDArray, nodata: NDArray) -> NDArray:
    return np.where(nodata, np.float32(np.nan), values)


@saved_as("stage", mapper="model")
@dataclass(frozen=True, eq=False)
class Stage:
    """A ``model``, and the name of the ``learner`` that made it.

    ``decision`` multiplies each class's probability when this stage gives the answer. A model
    of parts has ``wholes`` (n_classes, n_parts): how much each part speaks for each class.
    """

    learner: str
    model: StageModel
    decision: NDArray
    wholes: NDArray | None = None

    def __post_init__(self) -> None:
        weights, shape = self.decision, (self.model.n_classes,)
        if self.wholes is not None:
            if self.wholes.shape[1:] != shape or not ((self.wholes > 0) & (self.wholes <= 1)).all():
                raise ValueError("a stage's parts are inconsistent")
            shape = (len(self.wholes),)
        if weights.shape != shape or not ((weights > 0) & (weights <= 1)).all():
            raise ValueError("a stage's class weights are inconsistent")

    def decided(self, maps: Field) -> Field:
        """Return the final probabilities, if this stage gives the answer."""
        return Pointwise(partial(_reweighed, self.decision), [maps], maps.count)

    def of_classes(self, maps: Field) -> Field:
        """Return the classes' maps from this stage's own, which may be of parts."""
        if self.wholes is None:
            return maps
        return Pointwise(partial(parts_to_classes, self.wholes), [maps], len(self.wholes))


def parts_to_classes(wholes: NDArray | None, probabilities: NDArray) -> NDArray:
    """Turn parts' probabilities (n_parts, n) into the classes', by a `Stage`'s ``wholes``."""
    if wholes is None:
        return probabilities
    return reweigh(mix(wholes, every_class(probabilities)), np.ones(len(wholes)))


def _reweighed(weights: NDArray, probabilities: NDArray) -> NDArray:
    return reweigh(probabilities, weights)
