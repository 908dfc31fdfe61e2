"""A fixed use of context, for strokes, which are too few to learn one from."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.context import EdgeAware
from vicinal.context.guide import Inputs
from vicinal.context.looks import MeanByBin, looks_of, means_by_bin, sums_by_bin
from vicinal.labeling.stack.scene import every_class
from vicinal.lattice.fields import Field, Local
from vicinal.lattice.geometry import Box
from vicinal.lattice.scales import Filled, ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace
from vicinal.settings import number

_BINS = 16


@saved_as("smoothing")
@dataclass(frozen=True, eq=False)
class Smoothing:
    """A recipe for smoothing class maps along the image.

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
        looks = looks_of(inputs, _BINS)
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
            alike = MeanByBin(looks_of(inputs, _BINS), mixed, _BINS, self.means)
            mixed = Local(partial(_mixed, share), [mixed, alike], maps.count)
        context = EdgeAware(self.sigmas, contrast=self.contrast)
        filtered = context._planes(ScaleSpace(mixed, geometry), inputs)
        smoothed = _Weighted(maps, [planes.field for planes in filtered], self.prior, self.shares)
        if not self.spared:
            return smoothed
        return Local(partial(carried_over, list(self.spared)), [smoothed, maps], n_classes)


def carried_over(classes: list[int], probabilities: NDArray, maps: NDArray) -> NDArray:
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
