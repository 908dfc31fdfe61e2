"""The guide: an input's channels, reduced to one or three of a standard size."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.guidance import project
from vicinal.lattice.fields import NO_HALO, CachedAround, Field, flat
from vicinal.lattice.geometry import Box, Geometry
from vicinal.lattice.scales import ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace

GUIDE_SAMPLES = 2**13
BULK = 0.005, 0.995
_OUTLIER = 1.5  # in an image's scaled channels


@saved_as("guide")
@dataclass(frozen=True, eq=False)
class Guide:
    """The channels' leading components, scaled so that their variances add up to one.

    One that was learned in a fit also knows the ``span`` (2, n_components) of the bulk of their
    values, and the mean squared ``step`` between neighbors.
    """

    mean: NDArray
    matrix: NDArray
    span: NDArray | None = None
    step: float | None = None

    def __post_init__(self) -> None:
        count = 1 if self.mean.shape == (1,) else 3
        if (
            self.mean.ndim != 1
            or self.matrix.shape != (count, len(self.mean))
            or (self.span is not None and self.span.shape != (2, count))
            or (self.step is not None and not self.step > 0)
        ):
            raise ValueError("its guide is inconsistent")

    @classmethod
    def of(cls, values: NDArray, geometry: Geometry) -> Self:
        """Find the components of ``values`` (n_channels, n)."""
        values = values.astype(np.float64)
        known = np.isfinite(values)
        mean = np.where(known, values, 0).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
        centered = np.where(known, values - mean[:, None], 0)
        covariance = np.einsum("in,jn->ij", centered, centered) / values.shape[1]
        unit, count = np.ones(len(mean)), 1 if len(mean) == 1 else 3
        # An image's channels have been scaled to match. A table's columns have any units.
        if geometry.ndim == 1:
            unit /= np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
        variances, directions = np.linalg.eigh(covariance * np.outer(unit, unit))
        leading = directions.T[::-1][:count]
        leading = (
            leading * np.sign(leading[range(len(leading)), np.abs(leading).argmax(axis=1)])[:, None]
        )
        matrix = np.zeros((count, len(mean)), np.float32)
        matrix[: len(leading)] = leading * unit / np.sqrt(max(variances[-count:].sum(), 1e-12))
        return cls(mean.astype(np.float32), matrix)

    @classmethod
    def learn(cls, pairs: NDArray, geometry: Geometry) -> Self:
        """Learn from ``pairs`` (2, n_channels, n): samples, and the ones next to them."""
        pairs = pairs if geometry.ndim == 1 else pairs.clip(-_OUTLIER, _OUTLIER)
        guide = cls.of(pairs[0], geometry)
        here, beside = map(guide.apply, pairs)
        step = float(np.square(here - beside).sum(axis=0).mean(dtype=np.float64))
        return replace(guide, span=np.quantile(here, BULK, axis=1), step=step or 1.0)

    def apply(self, values: NDArray) -> NDArray:
        """Return the components (1 or 3, n) of ``values`` (n_channels, n)."""
        return project(np.ascontiguousarray(values), self.mean, self.matrix)


class Inputs(ScaleSpace):
    """A scene's channels as contexts get them: with the model's ``guide``, if it has one."""

    def __init__(self, field: Field, geometry: Geometry, guide: Guide | None = None) -> None:
        super().__init__(field, geometry)
        if guide is not None and len(guide.mean) != field.count:
            raise ValueError("its guide is for another number of channels")
        self.guide = guide
        self.components: Field = CachedAround(_Components(field, geometry, guide), NO_HALO)


class _Components(Field):
    """The components by a ``guide``, or else by the scene's own."""

    def __init__(self, channels: Field, geometry: Geometry, guide: Guide | None) -> None:
        super().__init__(1 if channels.count == 1 else 3, channels.shape, [channels])
        self.geometry, self.guide = geometry, guide

    def prepare(self, work: Workspace) -> None:
        super().prepare(work)
        if self.guide is None:
            self.guide = Guide.of(sampled(self.inputs[0], work, GUIDE_SAMPLES), self.geometry)

    def read(self, box: Box) -> NDArray:
        assert self.guide is not None
        values = np.ascontiguousarray(self.inputs[0].read(box))
        return self.guide.apply(flat(values)).reshape(-1, *values.shape[1:])
