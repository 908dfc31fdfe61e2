"""The base classes of contexts, and the guide by which some of them follow the input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.archive.names import saved_as
from vicinal.kernels.guidance import project
from vicinal.lattice.fields import NO_HALO, CachedAround, Field, flat
from vicinal.lattice.geometry import Box, Geometry
from vicinal.lattice.planes import Planes, all_taps, planes_from, space_of
from vicinal.lattice.scales import ScaleSpace, sampled
from vicinal.lattice.workspace import Workspace
from vicinal.settings import Configured

GUIDE_SAMPLES = 2**13
BULK = 0.005, 0.995  # the quantiles between which the bulk of the values lies
_OUTLIER = 1.5  # in an image's scaled channels
_LONGEST_DEFAULT_REACH = {1: 256, 2: 128, 3: 32}


class Context(Configured):
    """Base class for a context of your own: set ``halo`` and write `transform`.

    Attributes
    ----------
    halo : int
        The farthest, in samples, that `transform` looks from a sample. It is called on tiles with
        this margin, from several threads.

    Examples
    --------
    >>> from scipy.ndimage import maximum_filter
    >>> class Nearby(Context):
    ...     halo = 5
    ...     def transform(self, maps, inputs):
    ...         return maximum_filter(maps, 2 * self.halo + 1, axes=range(maps.ndim - 1))
    """

    halo: int = 0

    def transform(self, maps: NDArray, inputs: NDArray) -> ArrayLike:
        """Compute context features.

        Parameters
        ----------
        maps : ndarray of shape (*lattice, n_maps)
            The last stage's probabilities: one map per class, or the second class's alone if there
            are two.
        inputs : ndarray of shape (*lattice, n_channels)
            The image's scaled channels, or the sequence's columns.

        Returns
        -------
        ndarray of shape (*lattice, n_features)
        """
        raise NotImplementedError(f"{type(self).__name__} must define transform(maps, inputs).")

    def reach(self) -> float:
        """Return how many samples the context looks each way."""
        return self.halo

    def _resolved(self, ndim: int, reach: float) -> Self:
        """Return a copy with no setting left open, aiming to look ``reach`` samples each way."""
        return self._copy()

    def _planes(self, maps: ScaleSpace, inputs: "Inputs") -> list[Planes]:
        """Lay out the planes that a stage taps. Saved stages find them by their names."""
        return planes_from(self, self.transform, [maps.field, inputs.field], maps.geometry)


class BuiltInContext(Context):
    """A context that is defined by its planes and taps."""

    def transform(
        self,
        maps: ArrayLike,
        inputs: ArrayLike | None = None,
        *,
        spacing: Sequence[float] | None = None,
    ) -> NDArray:
        """Compute the features that a stage would see, for a look at them.

        Parameters
        ----------
        maps : array-like of shape (*lattice, n_maps)
        inputs : array-like of shape (*lattice, n_channels), optional
            Needed only by contexts that follow the input.
        spacing : sequence of float, optional
            The distance between samples along each axis of the lattice.

        Returns
        -------
        ndarray of shape (*lattice, n_features)
            Ordered by scale, then map, then displacement.
        """
        space = space_of(maps, spacing)
        shape, ndim = space.field.shape, space.geometry.ndim
        given = space if inputs is None else space_of(inputs, spacing)
        resolved = self._resolved(ndim, default_reach(ndim, max(shape)))
        return all_taps(resolved._planes(space, Inputs(given.field, given.geometry)), shape, ndim)


def default_reach(ndim: int, size: float) -> float:
    """Return how far context should look on lattices that are about ``size`` samples across."""
    return min(size / 2, _LONGEST_DEFAULT_REACH[ndim])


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
        signs = np.sign(leading[range(len(leading)), np.abs(leading).argmax(axis=1)])
        deviation = np.sqrt(max(variances[-count:].sum(), 1e-12))
        matrix = np.zeros((count, len(mean)), np.float32)
        matrix[: len(leading)] = leading * signs[:, None] * unit / deviation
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
    """The channels' components. An old model has no ``guide``, and takes each scene's own."""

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
