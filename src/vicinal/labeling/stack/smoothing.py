"""A fixed use of context, for scribbles, which are too few to learn one from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal._settings import number
from vicinal.context import Appearance, EdgeAware
from vicinal.labeling.stack.scene import View, every_class
from vicinal.lattice.fields import Field, Local
from vicinal.lattice.geometry import Box
from vicinal.lattice.scales import Filled, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Smoothing:
    """A recipe for smoothing class maps along the image.

    It mixes the share ``likeness`` of `Appearance` into them, and then averages their `EdgeAware`
    filters at ``sigmas``.
    Strokes say little about how common a class is, so each class is finally weighted by its share
    of the image, to the power ``prior``.
    """

    sigmas: tuple[float, ...]
    contrast: float
    likeness: float
    prior: float

    def __post_init__(self) -> None:
        number("likeness", self.likeness, 0, 1)
        number("prior", self.prior, 0, 1)

    def apply(self, maps: Field, view: View) -> Field:
        """Return weights of the classes, not yet normalized, from a stage's stored ``maps``."""
        geometry, share = view.inputs.geometry, np.float32(self.likeness)
        filled = Filled(maps, geometry) if view.nodata else maps
        (alike,) = Appearance()._planes(ScaleSpace(filled, geometry), view.inputs)
        mixed = Local(
            lambda own, others: own + share * (others - own), [filled, alike.field], maps.count
        )
        context = EdgeAware(self.sigmas, contrast=self.contrast)
        filtered = context._planes(ScaleSpace(mixed, geometry), view.inputs)
        return _Weighted(maps, [planes.field for planes in filtered], self.prior)


class _Weighted(Field):
    def __init__(self, maps: Field, filtered: list[Field], power: float) -> None:
        super().__init__(max(maps.count, 2), maps.shape, [maps, *filtered])
        self.power = power
        self.weights: NDArray | None = None

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.weights is None:
            totals = np.nansum(every_class(sampled(self.inputs[0], work)), axis=1)
            shares = (totals + 1) / (totals + 1).sum()
            self.weights = (shares**self.power).astype(np.float32).reshape(-1, 1, 1, 1)

    def read(self, box: Box) -> NDArray:
        maps, *filtered = (field.read(box) for field in self.inputs)
        mean = sum(filtered[1:], filtered[0]) / len(filtered)
        # A trace of the maps themselves breaks ties, and carries their NaN for no data.
        return every_class(mean + np.float32(0.01) * (maps - mean)) * self.weights
