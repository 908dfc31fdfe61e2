"""The base classes of pixel features."""

from collections.abc import Sequence
from typing import Self

from numpy.typing import ArrayLike, NDArray

from vicinal.lattice.planes import Planes, all_taps, planes_from, space_of
from vicinal.lattice.scales import ScaleSpace
from vicinal.settings import Configured


class Features(Configured):
    """Base class for pixel features of your own: set ``halo`` and write `transform`.

    Attributes
    ----------
    halo : int
        The farthest, in pixels, that `transform` looks from a pixel. It is called on tiles with
        this margin, from several threads.
    """

    halo: int = 0

    def transform(self, image: NDArray) -> ArrayLike:
        """Compute features.

        Parameters
        ----------
        image : ndarray of shape (*spatial, n_channels)
            The scaled channels, or Lab over 100 for a color image.

        Returns
        -------
        ndarray of shape (*spatial, n_features)
        """
        raise NotImplementedError(f"{type(self).__name__} must define transform(image).")

    def _resolved(self, ndim: int, size: float) -> Self:
        """Return a copy with no setting left open, for images about ``size`` pixels across."""
        return self._copy()

    def _planes(self, image: ScaleSpace, color: bool) -> list[Planes]:
        """Lay out the planes that a stage taps. Saved stages find them by their names."""
        return planes_from(self, self.transform, [image.field], image.geometry)


class BuiltInFeatures(Features):
    """Features that are defined by their planes and taps."""

    def transform(self, image: ArrayLike, *, spacing: Sequence[float] | None = None) -> NDArray:
        """Compute the features of the channels as they are, for a look at them.

        Parameters
        ----------
        image : array-like of shape (*spatial, n_channels)
        spacing : sequence of float, optional
            The distance between pixels along each spatial axis.

        Returns
        -------
        ndarray of shape (*spatial, n_features)
        """
        space = space_of(image, spacing)
        shape, ndim = space.field.shape, space.geometry.ndim
        return all_taps(self._resolved(ndim, max(shape))._planes(space, False), shape, ndim)
