"""The protocol that every context follows."""

from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike, NDArray

from vicinal.configured import Configured
from vicinal.context.guide import Inputs
from vicinal.lattice.arrays import all_taps, planes_from, space_of
from vicinal.lattice.planes import Planes
from vicinal.lattice.scales import ScaleSpace

_LONGEST_DEFAULT_REACH = {1: 256, 2: 128, 3: 32}


def default_reach(ndim: int, size: float) -> float:
    """Return how far context should look on lattices that are about ``size`` samples across."""
    return min(size / 2, _LONGEST_DEFAULT_REACH[ndim])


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

    def _planes(self, maps: ScaleSpace, inputs: Inputs) -> list[Planes]:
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
        guide = Inputs(given.field, given.geometry)
        return all_taps(
            self._resolved(ndim, default_reach(ndim, max(shape)))._planes(space, guide), shape, ndim
        )
