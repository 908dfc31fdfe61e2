"""One fitted stage: whatever makes a class map, and how that becomes a decision."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Placement
from vicinal.kernels.probabilities import mix, reweigh
from vicinal.labeling.stack.scene import every_class
from vicinal.labeling.stack.stage_input import StageInput
from vicinal.lattice.fields import Field, Local, pointwise

T = TypeVar("T")


class Mapper(ABC):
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

    def placed(self, where: Placement) -> "Mapper":
        """Return it as it should run here, if it needs a backbone or a device."""
        return self

    @abstractmethod
    def probabilities(self, given: StageInput) -> Field:
        """Return a plane for each class. The work is done when the field is prepared and read."""

    def class_maps(self, given: StageInput) -> Field:
        """Return the `probabilities`, with NaN where the scene has no data."""
        field, nodata = self.probabilities(given), given.scene.view(given.work).nodata
        return field if nodata is None else Local(_without, [field, nodata], field.count)


def changed(value: T, **fields: Any) -> T:
    """Replace a dataclass's fields, unless they stay the same: caches know it by identity."""
    is_same = all(getattr(value, name) == new for name, new in fields.items())
    return value if is_same else replace(cast(Any, value), **fields)


def _without(values: NDArray, nodata: NDArray) -> NDArray:
    return np.where(nodata, np.float32(np.nan), values)


@saved_as("stage")
@dataclass(frozen=True, eq=False)
class Stage:
    """A ``mapper``, and the name of the ``learner`` that made it.

    ``decision`` multiplies each class's probability when this stage gives the answer. A mapper
    of parts has ``wholes`` (n_classes, n_parts): how much each part speaks for each class.
    """

    learner: str
    mapper: Mapper
    decision: NDArray
    wholes: NDArray | None = None

    def __post_init__(self) -> None:
        weights, shape = self.decision, (self.mapper.n_classes,)
        if self.wholes is not None:
            if self.wholes.shape[1:] != shape or not ((self.wholes > 0) & (self.wholes <= 1)).all():
                raise ValueError("a stage's parts are inconsistent")
            shape = (len(self.wholes),)
        if weights.shape != shape or not ((weights > 0) & (weights <= 1)).all():
            raise ValueError("a stage's class weights are inconsistent")

    def decided(self, maps: Field) -> Field:
        """Return the final probabilities, if this stage gives the answer."""
        return pointwise(partial(_reweighed, self.decision), [maps], maps.count)

    def of_classes(self, maps: Field) -> Field:
        """Return the classes' maps from this stage's own, which may be of parts."""
        if self.wholes is None:
            return maps
        return pointwise(partial(joined, self.wholes), [maps], len(self.wholes))


def joined(wholes: NDArray | None, probabilities: NDArray) -> NDArray:
    """Turn parts' probabilities (n_parts, n) into the classes', by a `Stage`'s ``wholes``."""
    if wholes is None:
        return probabilities
    return reweigh(mix(wholes, every_class(probabilities)), np.ones(len(wholes)))


def _reweighed(weights: NDArray, probabilities: NDArray) -> NDArray:
    return reweigh(probabilities, weights)
